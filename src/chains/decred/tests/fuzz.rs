//! Fuzz targets for Decred's Stratum, `getwork` and headers.

use serde_json::json;

use crate::chains::decred::header::Hash;
use crate::chains::decred::network::MAINNET;
use crate::chains::decred::stratum::Jobs;
use crate::chains::decred::{Decred, KNOWN_BLOCKS, node};
use crate::chains::tests::fuzz::{mine, refusal, result, verify};
use crate::net::pool::tests::fuzz as pool;
use crate::net::pool::tests::fuzz::{call, play_v1, reply};
use crate::net::tests::scripted::Scripted;
use crate::tests::fuzz::{Target, expect, lines, texts};

pub const TARGETS: &[Target] = &[
    Target {
        name: "decred-stratum",
        seeds: pool_sessions,
        run: |input| play_v1(Jobs { decred: Decred(None), network: MAINNET }, input),
    },
    Target { name: "decred-getwork", seeds: node_sessions, run: getwork },
    Target {
        name: "decred-header",
        seeds: || {
            let hex = KNOWN_BLOCKS.into_iter().flat_map(|block| [block.1.into(), padded(block)]);
            texts(hex.map(|hex| hex::decode(hex).unwrap()))
        },
        run: |input| verify(Decred(None), &["mainnet", "simnet"], input),
    },
];

fn padded((hash, header): (Hash, &str)) -> String {
    format!("{header}{}", hex::encode(hash.padding()))
}

fn pool_sessions() -> Vec<Vec<u8>> {
    let session = |(hash, header): (Hash, &str)| {
        let is_legacy = hash == Hash::Blake256;
        let version = &header[..8];
        let parent = &header[8..72];
        let (body, extranonce) = if is_legacy {
            (&header[72..288], "ab".repeat(12))
        } else {
            (&header[72..], "ab".repeat(4))
        };
        let job = json!(["j", parent, body, "07000000", [], version, "", "65000000", true]);
        let opening = [
            reply(1, json!([[], extranonce, 4])),
            reply(3, json!(true)),
            call("mining.set_difficulty", json!([2])),
            call("mining.notify", job),
        ];
        pool::seed(&opening, 4)
    };
    KNOWN_BLOCKS.map(session).into()
}

fn node_sessions() -> Vec<Vec<u8>> {
    let [old, new] = KNOWN_BLOCKS.map(|block| result(json!({ "data": padded(block) })));
    let yes = result(json!(true));
    let no = result(json!(false));
    let header = result(json!({ "confirmations": 1 }));
    vec![lines([new, yes, no.clone(), header]), lines([old, no, refusal(-8)])]
}

fn getwork(input: &[u8]) -> bool {
    Scripted::play(input, async |node| {
        let calls = node::Getwork::new(
            Decred(None),
            MAINNET,
            node.rpc(),
            Default::default(),
            &node.reporter,
        );
        let submitter = node::Submitter { rpc: node.rpc(), height: Default::default() };
        mine(&node, calls, submitter, node::read_saved, expect::winners).await
    })
}
