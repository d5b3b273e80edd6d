//! The commands that need no server.

use serde_json::json;

use crate::support::miner::{Miner, command, run, run_command};
use crate::support::{GENESIS, GENESIS_HASH, GENESIS_NONCE, reversed_hex, sha256d};
use crate::vectors::{self, text};

fn with_bits(bits: u32) -> String {
    format!("{}{}00000000", &GENESIS[..144], hex::encode(bits.to_le_bytes()))
}

fn hash_of(nonce: u32) -> String {
    reversed_hex(&sha256d(
        &[&hex::decode(&GENESIS[..152]).unwrap()[..], &nonce.to_le_bytes()].concat(),
    ))
}

#[test]
fn verify_reads_a_header_however_it_is_pasted() {
    let pasted = format!(" 0x{}\r\n{} \r\n", GENESIS[..80].to_uppercase(), &GENESIS[80..]);
    let output = run_command(command("verify -a SHA256D --json").arg(pasted)).exits(0);
    assert_eq!(
        (&output.last()["valid"], &output.last()["hash"]),
        (&json!(true), &json!(GENESIS_HASH))
    );
    assert!(
        run(&format!("verify {} {}", &GENESIS[..8], &GENESIS[8..]))
            .exits(0)
            .stdout
            .contains(GENESIS_HASH)
    );
}

#[test]
fn verify_says_no_with_the_reason() {
    for (bits, reason) in [
        (0x1d00_ffff, "above the target"),
        (0, "zero"),
        (0x1d80_ffff, "negative"),
        (0xff12_3456, "256 bits"),
    ] {
        let report = run(&format!("verify --json {}", with_bits(bits))).exits(1).last();
        assert!(report["valid"] == false && text(&report["reason"]).contains(reason), "{report}");
    }
}

#[test]
fn bad_arguments_exit_with_2_and_name_the_cause() {
    for (arguments, cause) in [
        (format!("verify {}", &GENESIS[2..]), "not 158"),
        (format!("verify {GENESIS}0"), "odd number"),
        (format!("verify g{}", &GENESIS[1..]), "'g'"),
        (format!("verify -a x11 {GENESIS}"), "sha256d"),
        (format!("solve {GENESIS} --start 0x100000000"), "past the last nonce"),
        (format!("solve {GENESIS} --count 0"), "at least 1"),
        (format!("solve {}", with_bits(0)), "zero"),
        ("bench -d 99".into(), "no device 99"),
        ("bench -d ff:1f.7".into(), "no device ff:1f.7"),
        ("bench -d cpu,banana".into(), "\"banana\" is not"),
        ("bench -d cpu,CPU".into(), "twice"),
        ("bench -d ,".into(), "empty"),
        ("bench -d cpu -t 0".into(), "--threads"),
        ("bench --kernel-dir /no/such/folder".into(), "not a folder"),
        ("mine".into(), "--url"),
        ("mine -o 127.0.0.1:1".into(), "add -u"),
        ("mine -o u:hunter2@127.0.0.1".into(), "port is missing"),
    ] {
        run(&arguments).exits(2).says(cause).never_says("hunter2");
    }
}

/// The edges at which other miners lose winners.
pub fn assert_solves(device: &str) {
    let solve = |options: &str| run(&format!("solve --json -d {device} {GENESIS} {options}"));
    let found =
        solve(&format!("--start {} --count 0x10000", GENESIS_NONCE - 40_000)).exits(0).last();
    assert_eq!(found, json!({ "nonce": GENESIS_NONCE, "hash": GENESIS_HASH, "header": GENESIS }));
    solve(&format!("--start {} --count 77", GENESIS_NONCE - 77)).exits(1).says("no nonce");

    for nonce in [0, u32::MAX] {
        let found =
            solve(&format!("--start {nonce} --count 1 --target {}", hash_of(nonce))).exits(0);
        assert_eq!(found.last()["nonce"], nonce);
    }
    let just_under = GENESIS_HASH.replace("e26f", "e26e");
    solve(&format!("--start {GENESIS_NONCE} --count 1 --target {just_under}")).exits(1);

    for target in [format!("7f{}", "f".repeat(62)), format!("0001{}", "0".repeat(60))] {
        let lowest = (5..).find(|&nonce| hash_of(nonce) <= target).unwrap();
        assert_eq!(solve(&format!("--start 5 --target {target}")).exits(0).last()["nonce"], lowest);
    }
}

#[test]
fn solve_finds_the_lowest_winner_at_every_edge() {
    assert_solves("cpu -t 3");
}

/// Every real header verifies, and its nonce is found again.
pub fn assert_real_headers(file: &str, device: &str) {
    for case in vectors::list(file) {
        let algo = text(&case["algo"]);
        let header = text(&case["header"]);
        let nonce = case["nonce"].as_u64().unwrap();
        let hash = case.get("pow_hash").unwrap_or(&case["hash"]);
        // Decred's genesis block was never mined.
        let status = i32::from(case["meets_target"] == false);
        assert_eq!(
            &run(&format!("verify --json -a {algo} {header}")).exits(status).last()["hash"],
            hash
        );
        // Below an easy block's nonce there may be another that wins.
        let start = if text(hash).starts_with("0000") { nonce.saturating_sub(100) } else { nonce };
        let range = format!("--start {start} --count 200 --target {}", text(hash));
        let found =
            run(&format!("solve --json -a {algo} -d {device} {header} {range}")).exits(0).last();
        assert_eq!((&found["header"], &found["hash"]), (&case["header"], hash));
    }
}

#[test]
#[ignore = "needs ORECART_VECTORS"]
fn vectors_of_real_headers_on_the_cpu() {
    assert_real_headers("bitcoin/headers.json", "cpu");
}

#[test]
fn grind_changes_only_the_nonce_and_prints_only_the_header() {
    let header = with_bits(0x1e3e_a75f);
    let output = run(&format!("grind {header}")).exits(0);
    let solved = output.stdout.strip_suffix('\n').unwrap();
    assert_eq!((&solved[..152], solved.len(), output.stderr.as_str()), (&header[..152], 160, ""));
    assert!(reversed_hex(&sha256d(&hex::decode(solved).unwrap())).as_str() < "00003ea75f");
}

#[test]
fn grind_fails_as_bitcoin_util_does() {
    for (header, message) in [
        (String::new(), "Must specify block header to grind\n"),
        ("00".into(), "Could not decode block header\n"),
        (with_bits(0), "Could not satisfy difficulty target\n"),
    ] {
        let output = run(&format!("grind {header}")).exits(1);
        assert_eq!((output.stdout.as_str(), output.stderr.as_str()), ("", message));
    }
}

#[test]
fn bench_reports_a_checked_rate() {
    let line = run("bench -a sha256d -d cpu -t 1 --simd SCALAR --seconds 0.5 --json")
        .exits(0)
        .says("scalar")
        .last();
    assert_eq!([&line["algo"], &line["device"], &line["unit"]], ["sha256d", "cpu", "H/s"]);
    assert!(
        ["rate", "checked", "expected"].iter().all(|name| line[name].as_f64().unwrap() > 0.0),
        "{line}"
    );
}

#[test]
#[cfg(target_os = "linux")]
fn without_a_gpu_one_line_of_advice_is_given_and_the_cpu_mines() {
    let no_drivers = tempfile::tempdir().unwrap();
    let without_drivers = |arguments| {
        run_command(
            command(arguments)
                .env("OCL_ICD_VENDORS", no_drivers.path())
                .env_remove("OCL_ICD_FILENAMES"),
        )
    };
    let output = without_drivers("mine --local --blocks 2 --json").exits(0).says("install");
    assert_eq!(output.stderr.matches("no GPU found").count(), 1);
    assert_eq!((output.counts(), &output.last()["blocks"]), ([2, 0, 0], &json!(2)));
    assert_eq!(without_drivers("devices --json").exits(0).last()["device"], "cpu");
    without_drivers("bench -d gpu").exits(2).says("no GPU found");
}

#[test]
#[cfg(unix)]
fn a_signal_ends_mining_with_a_summary_and_status_0() {
    for signal in ["INT", "TERM"] {
        let miner = Miner::start("mine --local -d cpu -t 1 --status-interval 0.1");
        miner.wait_for("H/s");
        let output = miner.signal(signal).exits(0).never_says("\u{1b}");
        assert!(output.stdout.contains("Average rate"), "{output:?}");
    }
}
