//! Fuzz targets for this family's Stratum, addresses and headers.

use serde_json::json;

use crate::chains;
use crate::chains::bitcoin::address::Address;
use crate::chains::bitcoin::merkle::sha256d;
use crate::chains::bitcoin::network::{BITCOIN, LITECOIN};
use crate::chains::bitcoin::stratum::Jobs;
use crate::chains::bitcoin::{Bitcoin, ProofOfWork, Scrypt, Sha256d};
use crate::net::pool::tests::fuzz as pool;
use crate::net::pool::tests::fuzz::{call, play_v1, reply};
use crate::net::pool::v2::tests::fuzz as v2;
use crate::tests::fuzz::{Target, texts};

pub const TARGETS: &[Target] = &[
    Target { name: "bitcoin-stratum", seeds: sessions, run: |input| play_v1(Jobs(Sha256d), input) },
    Target { name: "scrypt-stratum", seeds: sessions, run: |input| play_v1(Jobs(Scrypt), input) },
    Target { name: "stratum-v2", seeds: v2::seeds, run: |input| v2::play(Jobs(Sha256d), input) },
    Target { name: "stratum-v2-frames", seeds: v2::seeds, run: v2::framing },
    Target { name: "bitcoin-address", seeds: addresses, run: address },
    Target {
        name: "bitcoin-header",
        seeds: || vec![hex::decode(Sha256d::GENESIS).unwrap()],
        run: |input| chains::tests::fuzz::verify(Bitcoin(Sha256d), &["regtest"], input),
    },
];

fn sessions() -> Vec<Vec<u8>> {
    let parent = "12".repeat(32);
    let branch = ["34".repeat(32)];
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

fn base58(prefix: &[u8], hash: &[u8]) -> String {
    bs58::encode([prefix, hash, &sha256d(&[prefix, hash])[..4]].concat()).into_string()
}

fn segwit(prefix: &str, version: u8, program: &[u8]) -> Option<String> {
    bech32::segwit::encode(bech32::Hrp::parse(prefix).ok()?, version.try_into().ok()?, program).ok()
}

fn addresses() -> Vec<Vec<u8>> {
    let newer = [segwit("bc", 0, &[1; 20]), segwit("tltc", 1, &[2; 32])].map(Option::unwrap);
    let cash = "bitcoincash:qpm2qsznhks23z7629mms6s4cwef74vcwvy22gdx6a".into();
    texts([cash, base58(&[0], &[3; 20]), base58(&[50], &[4; 20])].into_iter().chain(newer))
}

fn address(input: &[u8]) -> bool {
    // No mutation gets past a checksum, so the input is also the content of whole addresses.
    if let [first, payload @ ..] = &input[..input.len().min(42)] {
        assert_eq!(pays_as_written(&base58(&[*first], payload)), [20, 21].contains(&payload.len()));
        assert!(segwit("bc", first % 32, payload).is_none_or(|text| pays_as_written(&text)));
    }
    pays_as_written(&String::from_utf8_lossy(input))
}

/// False if it is refused. No other text is read as the same address, but for case and spaces.
fn pays_as_written(text: &str) -> bool {
    let Ok(address) = Address::parse(text) else { return false };
    let payload = &address.hash[..];
    let is_cash = address.text.rsplit(':').next().is_some_and(|text| text.len() >= 42);
    let written =
        match (bech32::segwit::decode(&address.text), bs58::decode(&address.text).into_vec()) {
            (Ok((prefix, version, _)), _) => {
                segwit(prefix.as_str(), version.to_u8(), payload).unwrap()
            }
            _ if is_cash => return true,
            (_, Ok(bytes)) => base58(&bytes[..bytes.len() - 24], payload),
            _ => panic!("{text}"),
        };
    assert!(written == text.trim() || written == text.trim().to_lowercase(), "{text}");
    let push = [&[payload.len() as u8], payload].concat();
    let networks = BITCOIN.networks.iter().chain(LITECOIN.networks);
    for script in networks.filter_map(|network| address.script(network)) {
        assert!(script.windows(push.len()).any(|part| part == push), "{text}");
    }
    true
}
