//! Primecoin: the commands, and solo mining against a mock node.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::support::http::{RpcServer, error, result};
use crate::support::miner::run;
use crate::support::{reversed_hex, sha256d};

const HEADER: &str = "020000000000000000000000000000000000000000000000000000000000000000000000\
    ffc9050e834e51d2eb40ecda5308714f55743d3c74aed01294bbff1db60ea3aced4cd751000000067f010000";
const TESTNET_ADDRESS: &str = "mfWxJ45yp2SFn7UciZyNpvDKrzbhyfKrY8";

fn with_bits(bits: u32) -> String {
    HEADER.replace("00000006", &hex::encode(bits.to_le_bytes()))
}

#[test]
fn verify_names_the_chain_or_the_first_rule_broken() {
    let verify = |header: &str, multiplier: &str| {
        run(&format!("verify -a primecoin --json {header}{multiplier}"))
    };
    let report = verify(HEADER, "06ee7f64b30d6c").exits(0).last();
    assert_eq!(report["chain"], "TWN06.e0d80e");
    assert_eq!(verify(HEADER, "08ee7f64b30d6c0000").exits(0).last(), report);
    for (header, multiplier, reason) in [
        (HEADER.into(), "06ee7f64b30dec".into(), "negative"),
        (HEADER.into(), format!("fd0080{}", "11".repeat(0x8000)), "too big"),
        (with_bits(0x0500_0000), "0102".into(), "--network testnet"),
        (with_bits(0x6400_0000), "0102".into(), "6 to 99"),
    ] {
        assert!(
            verify(&header, &multiplier).exits(1).last()["reason"]
                .as_str()
                .unwrap()
                .contains(reason),
            "{reason}"
        );
    }
    for (multiplier, cause) in
        [("", "missing"), ("06ee7f", "should have 6 bytes"), ("fd01", "cut short"), ("ff", "65535")]
    {
        verify(HEADER, multiplier).exits(2).says(cause);
    }
    run(&format!("solve -a primecoin {}", with_bits(0x0100_0000))).exits(2).says("6 to 99");
    run("mine -a primecoin -o u@127.0.0.1:1").exits(2).says("no Stratum pools");
}

fn assert_solves(device: &str) {
    for bits in [0x0200_0000, 0x02ff_0000, 0x0480_0000] {
        let header = with_bits(bits);
        let flags = "-a primecoin --network testnet --json";
        let solved = run(&format!("solve {flags} -d {device} {header}")).exits(0).last();
        let sealed = solved["header"].as_str().unwrap();
        assert_eq!(sealed[..152], header[..152]);
        assert_eq!(
            run(&format!("verify {flags} {sealed}")).exits(0).last()["chain"],
            solved["chain"]
        );
    }
}

#[test]
fn the_cpu_solves_practises_and_measures() {
    assert_solves("cpu");
    assert_eq!(
        run("mine --local -a primecoin -d cpu --blocks 3 --json").exits(0).counts(),
        [3, 0, 0]
    );
    let line = run("bench -a primecoin -d cpu -t 1 --seconds 0.5 --json").exits(0).last();
    let figures = ["rate", "candidates_per_second", "fermat_320_bits_per_thread_second"];
    assert!(
        line["unit"] == "chains/day" && figures.iter().all(|name| line[name].as_f64() > Some(0.0)),
        "{line}"
    );
}

#[test]
#[ignore = "needs an OpenCL device"]
fn opencl_solves_primecoin() {
    assert_solves("0");
}

#[test]
fn solo_blocks_follow_the_target_and_pay_what_either_rule_allows() {
    let targets = ["02000000", "04000000", "03800000"];
    let tips = Arc::new(Mutex::new(vec!["ab".repeat(32)]));
    let node = RpcServer::start(move |call| {
        let mut tips = tips.lock();
        match call.method.as_str() {
            "getblockchaininfo" => result(json!({ "chain": "test" })),
            "getblocktemplate" => result(json!({
                "version": 0x2000_0000, "rules": [], "previousblockhash": tips.last(), "transactions": [],
                "coinbaseaux": { "flags": "" }, "coinbasevalue": 1, "curtime": 1_798_199_917,
                "bits": targets[(tips.len() - 1) % 3], "height": tips.len(),
            })),
            "submitblock" => {
                let block = hex::decode(call.params[0].as_str().unwrap()).unwrap();
                tips.push(reversed_hex(&sha256d(&block[..81 + usize::from(block[80])])));
                result(Value::Null)
            }
            _ => error(-32601, "Method not found"),
        }
    });
    let mine = format!(
        "mine -a primecoin -d cpu -o http://u:p@{} --blocks 3 --json --coinbase-addr",
        node.address()
    );
    run(&format!("{mine} 1111111111111111111114oLvT2")).exits(2).says("not for Primecoin testnet");
    assert_eq!(run(&format!("{mine} {TESTNET_ADDRESS}")).exits(0).counts(), [3, 0, 0]);

    for (call, subsidy) in
        node.calls("submitblock").iter().zip([24_975_000_000_u64, 6_243_000_000, 8_155_000_000])
    {
        let block = hex::decode(call.params[0].as_str().unwrap()).unwrap();
        let (sealed, rest) = block.split_at(81 + usize::from(block[80]));
        run(&format!("verify -a primecoin --network test {}", hex::encode(sealed))).exits(0);
        let coinbase = &rest[1..];
        assert_eq!(sha256d(coinbase), sealed[36..68]);
        let value = u64::from_le_bytes(*coinbase[..coinbase.len() - 30].last_chunk().unwrap());
        assert_eq!(value, subsidy - 100_000 * coinbase.len() as u64);
    }
}
