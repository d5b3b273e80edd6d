//! Fuzz targets for Ethash's dialects, their detection, `eth_getWork` and `--network`.

use serde_json::{Value, json};

use crate::chains::dag::epoch::{self, Epoch};
use crate::chains::dag::light::Light;
use crate::chains::ethash::offers::Offers;
use crate::chains::ethash::rules::{Rules, rules_named};
use crate::chains::ethash::{getwork, stratum};
use crate::chains::tests::fuzz::{mine, refusal, result};
use crate::net::Server;
use crate::net::pool::tests::fuzz as pool;
use crate::net::pool::tests::fuzz::{call, reply};
use crate::net::tests::scripted::Scripted;
use crate::tests::fuzz::{Target, expect, lines, texts};

pub const TARGETS: &[Target] = &[
    Target { name: "ethash-plain", seeds: || vec![plain()], run: |input| play("0", input) },
    Target { name: "ethash-proxy", seeds: || vec![proxy()], run: |input| play("1", input) },
    Target { name: "ethash-nicehash", seeds: || vec![nicehash()], run: |input| play("2", input) },
    Target { name: "ethash-eip1571", seeds: || vec![eip_1571()], run: |input| play("3", input) },
    Target { name: "ethash-detection", seeds: detections, run: |input| play("", input) },
    Target { name: "ethash-getwork", seeds: node_sessions, run: getwork },
    Target { name: "ethash-network", seeds: || texts(["mordor", "ecip1099=120000"]), run: network },
];

/// Their caches are tiny, so that a share can be checked at once.
fn offers() -> Offers {
    let tiny = |Epoch { number, seed_number, .. }| {
        Light::unsaved(Epoch { number, seed_number, parents: 1, ..epoch::TINY })
    };
    Offers::with_lights(Rules::CLASSIC, Box::new(tiny))
}

/// `digit` is the scheme's.
fn play(digit: &str, input: &[u8]) -> bool {
    let server = pool::url(&format!("stratum{digit}+tcp"), &format!("0x{:040}.rig", 0));
    let server = Server::with_scheme(&server, crate::chains::dag::settings::read_scheme);
    let start = stratum::sessions(&server, Box::new(offers()), None);
    pool::play(input, |attempt| start(&server, attempt))
}

/// A header hash, a seed, a target and the height.
fn work(height: u64) -> [Value; 4] {
    let header = format!("0x{height:064x}");
    let seed = Rules::CLASSIC.at_height(height).unwrap().seed();
    [json!(header), json!(hex::encode(seed)), json!("0xffff00"), json!(format!("{height:#x}"))]
}

fn plain() -> Vec<u8> {
    let [header, seed, target, height] = work(30_000);
    let job = call("mining.notify", json!(["j", header, seed, target, true, height]));
    pool::seed(&[reply(1, json!(true)), reply(2, json!(true)), job], 3)
}

fn proxy() -> Vec<u8> {
    let [asked, pushed] = [11_699_999, 11_700_000].map(|height| json!(work(height)));
    pool::seed(&[reply(1, json!(true)), reply(2, asked), reply(0, pushed)], 3)
}

fn nicehash() -> Vec<u8> {
    let [header, seed, ..] = work(1);
    let opening = [
        reply(1, json!([["mining.notify", "s", "EthereumStratum/1.0.0"], "00c0"])),
        call("mining.set_difficulty", json!([0.25])),
        call("mining.set_extranonce", json!(["abc"])),
        call("mining.notify", json!(["j", seed, header, false])),
        reply(3, json!(true)),
    ];
    pool::seed(&opening, 4)
}

fn eip_1571() -> Vec<u8> {
    let opening = [
        reply(1, json!({ "proto": "EthereumStratum/2.0.0", "encoding": "plain", "timeout": "8" })),
        reply(2, json!("session")),
        reply(3, json!("token")),
        call("mining.set", json!({ "epoch": "1", "target": "ffff00", "extranonce": "a" })),
        call("mining.notify", json!(["j", "7530", work(1)[0], "1"])),
        json!({ "id": 5, "error": { "code": 202, "message": "stale" } }).to_string(),
        call("mining.reconnect", json!({ "host": "pool.example", "port": "d80" })),
    ];
    pool::seed(&opening, 4)
}

/// Pools that refuse every greeting before their own.
fn detections() -> Vec<Vec<u8>> {
    let refusal = b"{\"id\":1,\"error\":\"unknown method\"}\n";
    let sessions = [proxy(), eip_1571(), nicehash(), plain()].into_iter().enumerate();
    sessions.map(|(nth, session)| [refusal.repeat(nth), session].concat()).collect()
}

fn node_sessions() -> Vec<Vec<u8>> {
    let [first, second] = [1, 12_000_000].map(|height| result(json!(work(height))));
    vec![lines([first, result(json!(false)), refusal(-1), second, result(json!(true))])]
}

fn getwork(input: &[u8]) -> bool {
    Scripted::play(input, async |node| {
        let memory = getwork::Memory::new(offers());
        let calls = || getwork::Getwork::new(node.rpc(), memory.clone(), &node.reporter);
        mine(&node, calls(), calls(), getwork::read_saved, expect::winners).await
    })
}

fn network(input: &[u8]) -> bool {
    let Ok(rules) = rules_named(&String::from_utf8_lossy(input)) else { return false };
    for height in [0, 119_999, 120_000, 11_700_000, 122_879_999, u64::MAX] {
        if let Ok(epoch) = rules.at_height(height) {
            assert_eq!(rules.with_seed(epoch.seed_number), Some(epoch));
        }
    }
    true
}
