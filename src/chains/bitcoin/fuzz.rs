//! Fuzz targets for this family's Stratum, addresses and headers.

use serde_json::json;

use super::address::Address;
use super::merkle::sha256d;
use super::network::{BITCOIN, LITECOIN};
use super::stratum::Jobs;
use super::{Bitcoin, ProofOfWork, Scrypt, Sha256d};
use crate::chains;
use crate::fuzz::{Target, texts};
use crate::net::stratum::fuzz::{self as pool, call, play_v1, reply};

pub const TARGETS: &[Target] = &[
    Target { name: "bitcoin-stratum", seeds: sessions, run: |input| play_v1(Jobs(Sha256d), input) },
    Target { name: "scrypt-stratum", seeds: sessions, run: |input| play_v1(Jobs(Scrypt), input) },
    Target { name: "bitcoin-address", seeds: addresses, run: address },
    Target {
        name: "bitcoin-header",
        seeds: || vec![hex::decode(Sha256d::GENESIS).unwrap()],
        run: |input| chains::fuzz::verify(Bitcoin(Sha256d), &["regtest"], input),
    },
];

fn sessions() -> Vec<Vec<u8>> {
    let (parent, branch) = ("12".repeat(32), ["34".repeat(32)]);
    let job =
        json!(["j", parent, "0100", "ffff", branch, "20000000", "1d00ffff", "65000000", true]);
    let greeting = [
        reply(1, json!({ "version-rolling": true, "version-rolling.mask": "1fffe000" })),
        reply(2, json!([[["mining.notify", "s"]], "abcd", 4])),
    ];
    let in_order = [
        reply(4, json!(true)),
        call("mining.set_difficulty", json!([0.5])),
        call("mining.notify", job.clone()),
    ];
    let job_first = [
        call("mining.notify", job),
        call("mining.set_extranonce", json!(["ef", "0"])),
        reply(4, json!(true)),
        call("mining.set_version_mask", json!(["00006000"])),
        call("mining.ping", json!([])),
    ];
    [&in_order[..], &job_first].map(|rest| pool::seed(&[&greeting, rest].concat(), 5)).into()
}

fn base58(prefix: u8, hash: &[u8]) -> String {
    bs58::encode([&[prefix], hash, &sha256d(&[&[prefix], hash])[..4]].concat()).into_string()
}

fn segwit(prefix: &str, version: u8, program: &[u8]) -> Option<String> {
    bech32::segwit::encode(bech32::Hrp::parse(prefix).ok()?, version.try_into().ok()?, program).ok()
}

fn addresses() -> Vec<Vec<u8>> {
    let newer = [segwit("bc", 0, &[1; 20]), segwit("tltc", 1, &[2; 32])].map(Option::unwrap);
    texts([base58(0, &[3; 20]), base58(50, &[4; 20])].into_iter().chain(newer))
}

fn address(input: &[u8]) -> bool {
    // No mutation gets past a checksum, so the input is also the content of whole addresses.
    if let [first, payload @ ..] = &input[..input.len().min(42)] {
        assert_eq!(pays_as_written(&base58(*first, payload)), payload.len() == 20);
        assert!(segwit("bc", first % 32, payload).is_none_or(|text| pays_as_written(&text)));
    }
    pays_as_written(&String::from_utf8_lossy(input))
}

/// False if it is refused. No other text is read as the same address, but for case and spaces.
fn pays_as_written(text: &str) -> bool {
    let Ok(address) = Address::parse(text) else { return false };
    let payload = match &address {
        Address::Base58 { prefix, hash } => {
            assert_eq!(base58(*prefix, hash), text.trim());
            &hash[..]
        }
        Address::Segwit { prefix, version, program } => {
            assert_eq!(segwit(prefix, *version, program).unwrap(), text.trim().to_lowercase());
            program
        }
    };
    let push = [&[payload.len() as u8], payload].concat();
    let networks = BITCOIN.networks.iter().chain(LITECOIN.networks);
    for script in networks.filter_map(|network| address.script(network)) {
        assert!(script.windows(push.len()).any(|part| part == push), "{text}");
    }
    true
}
