//! Fuzz targets for templates and for `getwork`.

use std::rc::Rc;

use serde_json::{Value, json};

use super::block::Payout;
use super::getwork::Getwork;
use super::{Chain, Templates, chain_name};
use crate::chains::bitcoin::{Bitcoin, ProofOfWork, Scrypt, Sha256d};
use crate::chains::fuzz::{Winners, mine, refusal, result};
use crate::fuzz::{PASSWORD, Target, expect, lines};
use crate::net::Scripted;

pub const TARGETS: &[Target] = &[
    Target {
        name: "bitcoin-template",
        seeds: || {
            let signet = json!({ "rules": ["!signet", "!segwit"], "signet_challenge": "020100" });
            vec![session("main", json!({ "rules": ["csv", "!segwit"] })), session("signet", signet)]
        },
        run: |input| templates::<Bitcoin<Sha256d>>(input, expect::winners),
    },
    Target {
        name: "litecoin-template",
        seeds: || vec![session("regtest", json!({ "rules": ["!mweb"], "mweb": "0102" }))],
        run: |input| templates::<Bitcoin<Scrypt>>(input, expect::winners),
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
    let (template, yes) = (result(template), result(Value::Null));
    let (info, late) = (result(json!({ "chain": chain })), result(json!("inconclusive")));
    lines([&info, &template, &yes, &yes, &late, &template, &refusal(-22)])
}

pub fn templates<C: Chain>(input: &[u8], winners: Winners<C::Job>) -> bool {
    Scripted::play(input, async |node| {
        let rpc = Rc::new(node.rpc());
        if let Some(Some(name)) = expect::ok_or_safe(chain_name(&rpc).await) {
            expect::ok_or_safe(C::COIN.network(&name));
        }
        let payout = Payout { script: vec![0x51], text: b"text".into() };
        mine(&node, Templates::<C>::new(rpc, payout), winners).await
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
        mine(&node, Getwork::<Sha256d>::new(node.rpc().into()), expect::winners).await
    })
}
