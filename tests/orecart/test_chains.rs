//! A real litecoind as test chains use it: shared by many rigs, scripted, and with rules of its own.

use std::process::Command;

use serde_json::json;

use crate::counterparts::{assert_pays, mine_solo};
use crate::support::litecoin::Litecoin;
use crate::support::miner::run_command;
use crate::support::rig::{BEARER, post};
use crate::support::{free_port, wait_until};

#[test]
#[ignore = "needs litecoind"]
fn litecoind_stays_usable_under_rigs_that_come_and_go_and_all_hear_of_its_tip() {
    let chain = Litecoin::start(true);
    let address = chain.new_address("bech32");
    // Paused, a rig waits on one tip as it would on a hard chain.
    let start = || {
        let port = free_port();
        let control = format!("--api-bind {port} --api-token s3cret --api-control");
        let rig = mine_solo(&chain, &address, &format!("-t 1 --block-interval 1 {control}"));
        wait_until("it is paused", || post(port, "pause", BEARER, "{}").0 == 200);
        rig.wait_for("height");
        rig
    };
    (0..5).for_each(|_| drop(start()));
    let rigs = Vec::from_iter((0..8).map(|_| start()));
    std::thread::sleep(std::time::Duration::from_secs(2));
    wait_until("no call but this one is held", || {
        chain.call("getrpcinfo")["active_commands"].as_array().unwrap().len() == 1
    });
    chain.call(&format!("generatetoaddress 1 {address}"));
    let next = format!("height {}", chain.height() + 1);
    rigs.iter().for_each(|rig| rig.wait_for(&next));
}

#[test]
#[ignore = "needs litecoind"]
fn litecoind_gets_each_payment_into_the_next_block_whoever_has_asked_for_a_template() {
    let chain = Litecoin::start(true);
    let address = chain.new_address("bech32");
    chain.call(&format!("generatetoaddress 120 {address}"));
    for round in 0..12 {
        if round % 6 == 5 {
            chain.call(r#"getblocktemplate {"rules":["mweb","segwit"]}"#);
        }
        let payment = chain.call(&format!("sendtoaddress {address} 1"));
        mine_solo(&chain, &address, "--blocks 1").finish().exits(0);
        assert_eq!(chain.block(chain.height())["tx"][1]["txid"], payment, "round {round}");
    }
}

#[test]
#[ignore = "needs litecoind"]
fn litecoind_accepts_blocks_before_and_after_segwit_starts() {
    let chain = Litecoin::with_options(true, "-segwitheight=100");
    let [legacy, bech32] = ["legacy", "bech32"].map(|kind| chain.new_address(kind));
    mine_solo(&chain, &bech32, "--blocks 1").finish().exits(2).says("segwit is not active");
    assert_eq!(mine_solo(&chain, &legacy, "--blocks 105").finish().exits(0).counts(), [105, 0, 0]);
    let outputs =
        |height| assert_pays(&chain, height, &legacy)["tx"][0]["vout"].as_array().unwrap().len();
    assert_eq!([99, 100].map(outputs), [1, 2]);
    mine_solo(&chain, &bech32, "--blocks 1").finish().exits(0);
    assert_eq!(chain.call("getblockcount"), json!(106));
}

#[test]
#[ignore = "needs litecoind"]
#[cfg(unix)]
fn litecoind_runs_the_manuals_recipe_and_is_stopped_by_it() {
    let manual = include_str!("../../docs/solo.md");
    let recipe = manual.split("```").find(|block| block.contains("litecoind $private")).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let programs = std::path::Path::new(env!("CARGO_BIN_EXE_orecart")).parent().unwrap();
    let path = format!("{}:{}", programs.display(), std::env::var("PATH").unwrap());
    let mut shell = Command::new("sh");
    shell.args(["-ec", recipe.trim_start_matches("sh")]).current_dir(&folder).env("PATH", path);
    run_command(shell.env("HOME", folder.path()).env_remove("XDG_DATA_HOME"))
        .exits(0)
        .says("height 101");
    for name in ["node", "peer"] {
        let log = folder.path().join(name).join("regtest/debug.log");
        wait_until("the node has stopped", || {
            std::fs::read_to_string(&log).unwrap().contains("Shutdown: done")
        });
    }
}
