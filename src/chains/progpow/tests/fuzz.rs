//! Fuzz targets for KawPoW's Stratum, Zano's eth-proxy and the nodes' RPC.

use std::cell::RefCell;
use std::rc::Rc;

use serde_json::{Value, json};

use crate::chains::dag::epoch::{Epoch, TINY};
use crate::chains::dag::light::Light;
use crate::chains::dag::settings::read_scheme;
use crate::chains::ethash::stratum as eth_proxy;
use crate::chains::progpow::node::{Submitter, Templates, read_saved};
use crate::chains::progpow::offers::Offers;
use crate::chains::progpow::stratum;
use crate::chains::progpow::variants::{Coin, FIRO, RAVENCOIN, ZANO};
use crate::chains::tests::fuzz::{mine, refusal, result};
use crate::net::Server;
use crate::net::pool::tests::fuzz as pool;
use crate::net::pool::tests::fuzz::{call, reply};
use crate::net::tests::scripted::Scripted;
use crate::tests::fuzz::{Target, expect, lines};

pub const TARGETS: &[Target] = &[
    Target { name: "kawpow-stratum", seeds: || vec![stratum_session()], run: play_stratum },
    Target { name: "zano-proxy", seeds: || vec![proxy_session()], run: play_proxy },
    Target { name: "kawpow-node", seeds: || vec![node_session()], run: play_node },
];

/// Their caches are tiny, so that a share can be checked at once.
pub fn offers(coin: &'static Coin) -> Offers {
    Offers::new(coin, coin.variant, |Epoch { number, seed_number, .. }| {
        Light::unsaved(Epoch { number, seed_number, pages: 263, parents: 1, ..TINY })
    })
}

fn play_stratum(input: &[u8]) -> bool {
    let server = Server::with_scheme(&pool::url("stratum+tcp", "wallet.rig"), read_scheme);
    let start = stratum::sessions(offers(&RAVENCOIN));
    pool::play(input, |attempt| start(&server, attempt))
}

fn play_proxy(input: &[u8]) -> bool {
    let server = Server::with_scheme(&pool::url("stratum1+tcp", "wallet.rig"), read_scheme);
    let start = eth_proxy::sessions(&server, Box::new(offers(&ZANO)), None);
    pool::play(input, |attempt| start(&server, attempt))
}

fn play_node(input: &[u8]) -> bool {
    Scripted::play(input, async |node| {
        let offers = Rc::new(RefCell::new(offers(&FIRO)));
        let templates = Templates::new(node.rpc(), offers, Some("address".into()), &node.reporter);
        mine(&node, templates, Submitter(node.rpc()), read_saved, expect::winners).await
    })
}

/// The parameters of a `mining.notify`, whose job is named for its height.
pub fn notice(coin: &Coin, height: u64) -> Value {
    let seed = hex::encode(coin.variant.epoch_at(height).unwrap().seed());
    let target = format!("{:0<64}", "000000ff");
    json!([format!("{height:x}"), format!("{height:064x}"), seed, target, true, height, "1b00c7e9"])
}

fn stratum_session() -> Vec<u8> {
    let opening = [
        reply(1, json!([null, "00c0"])),
        call("mining.set_target", json!(["ffff00"])),
        call("mining.set_extranonce", json!(["abcdef"])),
        call("mining.notify", notice(&RAVENCOIN, 7501)),
        reply(3, json!(true)),
    ];
    pool::seed(&opening, 4)
}

fn proxy_session() -> Vec<u8> {
    let notice = notice(&ZANO, 30_000);
    let work = json!([notice[1], notice[2], notice[3], "0x7530"]);
    pool::seed(&[reply(1, json!(true)), reply(2, work)], 3)
}

fn node_session() -> Vec<u8> {
    let hash = format!("{:064x}", 7);
    let template = json!({
        "height": 1300, "previousblockhash": hash, "bits": "207fffff", "pprpcheader": hash, "pprpcepoch": 1,
    });
    let duplicate = [json!("duplicate"), json!(hash), json!("00".repeat(120))].map(result);
    let verdicts = [&duplicate[..], &[refusal(-22), refusal(-8)]].concat();
    lines([result(template)].into_iter().chain(verdicts))
}
