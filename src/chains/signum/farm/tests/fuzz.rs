//! Fuzzes what a node or a pool says of the round, and of a deadline.

use std::sync::Arc;

use serde_json::json;

use crate::chains::signum::SCOOPS;
use crate::chains::signum::farm::api::Api;
use crate::chains::signum::farm::round::{Claim, FarmedPlot, PerAccount, Round};
use crate::chains::signum::plot::{Layout, Plot};
use crate::net::tests::scripted::Scripted;
use crate::tests::fuzz::{PASSWORD, expect, lines};

const HIT: u64 = 1_000_000;

pub fn sessions() -> Vec<Vec<u8>> {
    let signature = "12".repeat(32);
    let node =
        json!({ "generationSignature": signature, "height": "500000", "baseTarget": "1000" });
    let pool = json!({ "generationSignature": signature, "height": 1, "baseTarget": 1, "targetDeadline": 60 });
    let no = json!({ "errorCode": 5, "errorDescription": format!("not {PASSWORD}") });
    vec![
        lines([&node, &json!({ "result": "success", "deadline": HIT / 1000 }), &no]),
        lines([&pool, &json!({ "error": { "message": "limit exceeded" } }), &pool, &no]),
        lines([node.to_string(), format!("503\t/burst?secretPhrase={PASSWORD}")]),
    ]
}

pub fn farm(input: &[u8]) -> bool {
    Scripted::play(input, async |node| {
        // Here the secret is the passphrase, and there is no login.
        let server = crate::net::Server { login: Default::default(), ..node.server.clone() };
        let passphrases = PerAccount::from_iter([(None, PASSWORD.to_owned().into())]);
        let mut api =
            Api::new(node.script.clone(), &server, &Arc::default(), &node.reporter).unwrap();
        api.sign_with(passphrases);
        let plot = Plot::new("".as_ref(), Layout::parse("7_0_1").unwrap().unwrap());

        let claim = Claim { hit: HIT, index: 0, nonce: 0, farmed: FarmedPlot::new(plot) };

        let mut has_had_round = false;
        while node.has_answers() {
            let Some(info) = expect::ok_or_safe(api.mining_info().await) else { continue };
            has_had_round = true;
            let round = Round::new(info, PerAccount::from_iter([]));
            assert!(round.scoop < SCOOPS && round.wants(claim.account(), 0));
            expect::safe_to_show(&round.event());
            let verdict = api.submit(&claim, info.height, round.deadline(HIT)).await;
            expect::ok_or_safe(verdict).into_iter().for_each(expect::safe_verdict);
        }
        has_had_round
    })
}
