//! Every chain's fuzz targets, and the client for those whose work is asked for.

use std::rc::Rc;
use std::sync::Arc;

use serde_json::{Value, json};

use super::{Algorithm, Given, Nonces, bitcoin, decred, ethash, primecoin, signum};
use crate::engine::{Event, Verified};
use crate::fuzz::{PASSWORD, Target, expect};
use crate::net::Scripted;
use crate::net::solo::{Submission, WorkCalls};

/// Some shares for a job, which need not meet its target.
pub type Winners<J> = fn(&Arc<J>) -> Vec<Verified<J>>;

pub fn targets() -> Vec<Target> {
    [
        bitcoin::fuzz::TARGETS,
        bitcoin::node::fuzz::TARGETS,
        decred::fuzz::TARGETS,
        ethash::fuzz::TARGETS,
        primecoin::fuzz::TARGETS,
        signum::fuzz::TARGETS,
    ]
    .concat()
}

pub fn result(value: Value) -> String {
    json!({ "id": 1, "result": value, "error": null }).to_string()
}

pub fn refusal(code: i64) -> String {
    format!("500\t{}", json!({ "error": { "code": code, "message": format!("no, {PASSWORD}") } }))
}

/// Gets work and submits its `winners`, until the script ends. True if there was work.
pub async fn mine<C: WorkCalls>(node: &Scripted, calls: C, winners: Winners<C::Job>) -> bool {
    let (calls, mut news, mut has_had_work) = (Rc::new(calls), None, false);
    while node.has_answers() {
        let work = match news.take() {
            Some(news) => news.await,
            None => calls.fetch().await.map(Some),
        };
        let Some(Some(work)) = expect::ok_or_safe(work) else { continue };
        has_had_work = true;
        assert!(!work.lifetime.is_zero(), "it would be asked for in a tight loop");
        expect::safe_to_show(&Event::Job { id: work.id, difficulty: work.difficulty, clean: true });
        let mut last_hex = None;
        for winner in winners(&work.job) {
            let (hex, is_repeat) = ((work.encode)(&winner), last_hex.is_some());
            assert!(calls.may_resend(&hex, &work.parent), "a crash would lose {hex}");
            assert_ne!(last_hex.replace(hex.clone()).as_ref(), Some(&hex));
            let block = winner.score().block.as_deref();
            let verdict = calls.submit(Submission { hex: &hex, block, is_repeat }).await;
            expect::ok_or_safe(verdict).into_iter().for_each(expect::safe_verdict);
        }
        // Pushed news needs a websocket.
        news = work.news.filter(|_| !C::IS_PUSHED);
    }
    has_had_work
}

/// Gives a header to `verify` and to `solve`, on each network. True if it is a header.
pub fn verify(algorithm: impl Algorithm, networks: &[&str], header: &[u8]) -> bool {
    let mut is_header = false;
    for network in networks.iter().map(|&name| Some(name.into())).chain([None]) {
        let given = Given { header: header.into(), network, ..Given::default() };
        if let Ok((is_valid, report)) = algorithm.verify(&given) {
            assert_ne!(is_valid, report.iter().any(|(name, _)| *name == "reason"), "{report:?}");
            assert!(report.iter().all(|(_, value)| !value.is_null()), "{report:?}");
            is_header = true;
        }
        if let Ok(job) = algorithm.solve_job(&given, Nonces::default()) {
            assert_eq!(expect::ends(&job), [0, u32::MAX.into()]);
        }
    }
    is_header
}
