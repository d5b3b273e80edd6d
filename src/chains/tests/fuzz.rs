//! Every chain's fuzz targets, and the client for those whose work is asked for.

use std::rc::Rc;
use std::sync::Arc;

use serde_json::{Value, json};

use crate::chains::common::{Algorithm, HeaderInput, Nonces};
use crate::chains::{bitcoin, decred, ethash, primecoin, progpow, signum};
use crate::engine::{Event, Verified};
use crate::net::solo::{SavedBlock, Submission, SubmitCalls, WorkCalls};
use crate::net::tests::scripted::Scripted;
use crate::tests::fuzz::{PASSWORD, Target, expect};

/// Some shares for a job, which need not meet its target.
pub type Winners<J> = fn(&Arc<J>) -> Vec<Verified<J>>;

pub fn targets() -> Vec<Target> {
    [
        bitcoin::tests::fuzz::TARGETS,
        bitcoin::node::tests::fuzz::TARGETS,
        decred::tests::fuzz::TARGETS,
        ethash::tests::fuzz::TARGETS,
        primecoin::tests::fuzz::TARGETS,
        progpow::tests::fuzz::TARGETS,
        signum::tests::fuzz::TARGETS,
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
pub async fn mine<C: WorkCalls>(
    node: &Scripted,
    calls: C,
    submitter: impl SubmitCalls,
    read_saved: impl Fn(&str) -> Option<SavedBlock>,
    winners: Winners<C::Job>,
) -> bool {
    let calls = Rc::new(calls);
    let mut update = None;
    let mut has_had_work = false;
    while node.has_answers() {
        let work = match update.take() {
            Some(update) => update.await,
            None => calls.fetch().await.map(Some),
        };
        let Some(Some(work)) = expect::ok_or_safe(work) else { continue };
        has_had_work = true;
        assert!(!work.lifetime.is_zero(), "it would be asked for in a tight loop");
        expect::safe_to_show(&Event::Job { id: work.id, difficulty: work.difficulty, clean: true });
        let mut last_hex = None;
        for winner in winners(&work.job) {
            let hex = (work.encode)(&winner);
            let is_repeat = last_hex.is_some();
            let is_read_back = read_saved(&hex).is_some_and(|saved| {
                saved.is_whole_block == work.is_whole_block
                    && saved.parent.is_none_or(|parent| parent == work.parent)
            });
            assert!(is_read_back, "a crash would lose {hex}");
            assert_ne!(last_hex.replace(hex.clone()).as_ref(), Some(&hex));
            let verdict = submitter
                .submit(Submission { hex: &hex, is_whole_block: work.is_whole_block })
                .await;
            expect::ok_or_safe(verdict).into_iter().for_each(expect::safe_verdict);
            if is_repeat {
                expect::ok_or_safe(submitter.locate("00").await);
            }
        }
        // Pushed news needs a websocket.
        update = work.update.filter(|_| C::MAX_PUSH_DELAY.is_none());
    }
    has_had_work
}

/// Gives a header to `verify` and to `solve`, on each network. True if it is a header.
pub fn verify(algorithm: impl Algorithm, networks: &[&str], header: &[u8]) -> bool {
    let mut is_header = false;
    for network in networks.iter().map(|&name| Some(name.into())).chain([None]) {
        let input = HeaderInput { header: header.into(), network, ..HeaderInput::default() };
        if let Ok((is_valid, report)) = algorithm.verify(&input) {
            assert_ne!(is_valid, report.iter().any(|(name, _)| *name == "reason"), "{report:?}");
            assert!(report.iter().all(|(_, value)| !value.is_null()), "{report:?}");
            is_header = true;
        }
        if let Ok(job) = algorithm.solve_job(&input, Nonces::default()) {
            assert_eq!(expect::ends(&job), [0, u32::MAX.into()]);
        }
    }
    is_header
}
