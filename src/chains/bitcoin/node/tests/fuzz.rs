//! Fuzz targets for templates and for `getwork`.

use std::rc::Rc;

use serde_json::{Value, json};

use crate::chains::bitcoin::address::Address;
use crate::chains::bitcoin::node::block::Payout;
use crate::chains::bitcoin::node::getwork::Getwork;
use crate::chains::bitcoin::node::{
    Chain, Submitter, Templates, TipWatch, chain_name, payout, submit,
};
use crate::chains::bitcoin::{ProofOfWork, Scrypt, Sha256d, script};
use crate::chains::tests::fuzz::{Winners, mine, refusal, result};
use crate::net::tests::scripted::Scripted;
use crate::tests::fuzz::{PASSWORD, Target, expect, lines};

const ADDRESS: &str = "mipcBbFg9gMiCh81Kj8tqqdgoZub1ZJRfn";

pub const TARGETS: &[Target] = &[
    Target {
        name: "bitcoin-template",
        seeds: || {
            let signet = json!({ "rules": ["!signet", "!segwit"], "signet_challenge": "020100" });
            vec![session("main", json!({ "rules": ["csv", "!segwit"] })), session("signet", signet)]
        },
        run: |input| templates::<Sha256d>(input, expect::winners),
    },
    Target {
        name: "litecoin-template",
        seeds: || vec![session("regtest", json!({ "rules": ["!mweb"], "mweb": "0102" }))],
        run: |input| templates::<Scrypt>(input, expect::winners),
    },
    Target { name: "bitcoin-getwork", seeds: getwork_sessions, run: getwork },
];

/// A seed whose templates have these `members` of their own.
pub fn session(chain: &str, members: Value) -> Vec<u8> {
    let mut template = json!({
        "version": 536_870_912, "height": 200, "previousblockhash": "12".repeat(32),
        "bits": "207fffff", "curtime": 1_700_000_000, "mintime": 1, "coinbasevalue": 5000,
        "coinbaseaux": { "flags": "0101" }, "default_witness_commitment": "6a00",
        "transactions": [{ "data": "0102", "txid": "34".repeat(32) }, { "data": "03" }],
        "capabilities": ["proposal"], "longpollid": "tip",
    });
    members.as_object().unwrap().iter().for_each(|(name, value)| template[name] = value.clone());
    let template = result(template);
    let yes = result(Value::Null);
    let info = result(json!({ "chain": chain }));
    let late = result(json!("inconclusive"));
    let script = "76a914243f1394f44554f4ce3fd68649c19adc483ce92488ac";
    let valid = result(json!({ "isvalid": true, "scriptPubKey": script }));
    let header = result(json!({ "confirmations": 2 }));
    lines([&info, &valid, &template, &yes, &yes, &late, &header, &template, &refusal(-22)])
}

pub fn templates<C: Chain>(input: &[u8], winners: Winners<C::Job>) -> bool {
    Scripted::play(input, async |node| {
        let rpc = Rc::new(node.rpc());
        let chain = expect::ok_or_safe(chain_name(&rpc).await).flatten();
        let address = Address::parse(ADDRESS).unwrap();
        let validation = expect::ok_or_safe(payout::validate(&rpc, &address).await).flatten();
        let script = payout::script(&C::COIN, &address, validation, chain.as_deref(), None);
        assert!(expect::ok_or_safe(script).is_none_or(|script| address.is_paid_by(&script)));
        let payout = Payout { script: script::to_key_hash(&address.hash), text: b"text".into() };
        let calls = Templates::<C>::new(rpc, payout, TipWatch::LongPoll, Rc::default());
        let read_saved = |hex: &str| submit::read_saved(hex, Some(&address.hash));
        mine(&node, calls, Submitter(node.rpc()), read_saved, winners).await
    })
}

fn getwork_sessions() -> Vec<Vec<u8>> {
    let mut data = hex::decode(format!("{:0<256}", Sha256d::GENESIS)).unwrap();
    data.chunks_exact_mut(4).for_each(<[u8]>::reverse);
    let work = |target: &str| {
        result(json!({ "data": hex::encode(&data), "target": format!("{target:0<64}") }))
    };
    let pool = [
        format!("x-long-polling:/poll\tx-roll-ntime:expire=120\t{}", work(&"f".repeat(60))),
        result(json!(true)),
        format!("x-reject-reason:stale {PASSWORD}\t{}", result(json!(false))),
        format!("x-long-polling:http://127.0.0.1:2/poll?a=b\tx-roll-ntime:Y\t{}", work("ff")),
    ];
    vec![lines(pool), lines([work("ffff"), refusal(-1), refusal(-9), "404\t<html>".into()])]
}

fn getwork(input: &[u8]) -> bool {
    Scripted::play(input, async |node| {
        let calls = Getwork::<Sha256d>::new(node.rpc().into());
        mine(
            &node,
            calls,
            Submitter(node.rpc()),
            |hex| submit::read_saved(hex, None),
            expect::winners,
        )
        .await
    })
}
