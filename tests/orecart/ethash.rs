//! Ethash and Etchash: the commands, and each protocol against a mock with an independent judge.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::json;

use crate::support::ethash::{Judge, Session, WALLET, Work};
use crate::support::http::{RpcServer, error, result};
use crate::support::miner::{Miner, command, run};
use crate::support::pool::Pool;
use crate::support::wait_until;
use crate::vectors::{self, text};

const BLOCK_1: &str = "85913a3057ea8bec78cd916871ca73802e77724e014dda65add3405d02240eb7 --height 1 \
    --target 0000000040080100200400801002004008010020040080100200400801002004";
const NONCE_1: u64 = 0x539b_d497_9fef_1ec4;

fn mine(url: &str, options: &str) -> Miner {
    Miner::start(&format!(
        "mine -a ethash -d cpu -t 1 --json --retry-delay 0.01 -P {url} {options}"
    ))
}

/// Every vector must verify, and those whose hash begins with `zeros` must be found again.
pub fn assert_vectors_hold(files: &[&str], zeros: &str) {
    for case in files.iter().copied().flat_map(vectors::list) {
        let [algo, header, hash, nonce] =
            ["algo", "header", "hash", "nonce"].map(|name| text(&case[name]));
        let given =
            format!("-a {algo} {header} --height {} --target {hash} --json", case["height"]);
        let report = run(&format!("verify {given} --nonce {nonce}")).exits(0).last();
        assert_eq!(
            [&report["hash"], &report["mix_hash"], &report["epoch"]],
            [&case["hash"], &case["mix_hash"], &case["epoch"]]
        );
        if hash.starts_with(zeros) {
            let start = u64::from_str_radix(nonce, 16).unwrap() - 20;
            let found =
                run(&format!("solve {given} -d cpu --start {start} --count 40")).exits(0).last();
            assert_eq!(
                [&found["nonce_hex"], &found["mix_hash"]],
                [&case["nonce"], &case["mix_hash"]]
            );
        }
    }
}

#[test]
#[ignore = "needs ORECART_VECTORS"]
fn vectors_of_ethash_blocks_verify_and_are_found_again() {
    assert_vectors_hold(&["ethash/ethash.json", "ethash/etchash.json"], "0000");
}

#[test]
fn a_short_solve_and_a_practice_run_need_no_dag() {
    let found = run(&format!(
        "solve -a ETHASH {BLOCK_1} -d cpu --start {} --count 999 --json",
        NONCE_1 - 500
    ));
    assert_eq!(found.exits(0).never_says("DAG").last()["nonce"], NONCE_1);
    run(&format!("verify -a ethash {BLOCK_1} --nonce {:#X}", NONCE_1 + 1)).exits(1);
    assert_eq!(
        run("mine --local -a etchash -d cpu -t 1 --blocks 1 --json").exits(0).counts(),
        [1, 0, 0]
    );
}

#[test]
fn bad_ethash_arguments_name_their_fault() {
    let header = &BLOCK_1[..64];
    let target = "--target ff";
    for (arguments, cause) in [
        (format!("verify -a ethash {BLOCK_1}"), "--nonce is missing"),
        (format!("verify -a ethash {BLOCK_1} --nonce 1234"), "16 hex digits"),
        (format!("solve -a ethash {header} {target}"), "--height is missing"),
        (format!("solve -a ethash {header} --height 1"), "--target is missing"),
        (format!("solve -a ethash {header}00 --height 1 {target}"), "64 hex digits, not 66"),
        (
            format!("solve -a etchash {header} --height 18446744073709551615 {target}"),
            "the last is 2047",
        ),
        (format!("solve -a ethash {BLOCK_1} --network mordor"), "-a etchash"),
        (format!("solve -a etchash {BLOCK_1} --network kotti"), "not classic, mordor"),
        (format!("solve -a scrypt {BLOCK_1}"), "takes a whole header"),
        ("bench -a ethash -d cpu --height 61440000".into(), "epoch 2048"),
        ("mine -o stratum1+tcp://u@127.0.0.1:1".into(), "is for -a ethash"),
        ("mine -o stratum2+tcp://u@127.0.0.1:1".into(), "name that with -a"),
        ("mine -a ethash -P u@127.0.0.1:1 -P exit".into(), "leave out -P exit"),
    ] {
        run(&arguments).exits(2).says(cause);
    }
}

#[test]
#[ignore = "needs PyPI's ethash"]
fn ethash_judge_accepts_each_dialect_once_it_is_detected() {
    let mut judge = Judge::start();
    let cache = tempfile::tempdir().unwrap();
    for dialect in 0..4 {
        let pool = Pool::new();
        let start = |scheme: &str| {
            let url = format!("{scheme}://{WALLET}.rig:hunter2@{}", pool.address());
            let mut miner =
                command(&format!("mine -a ethash -d cpu -t 1 --json --protocol-dump -P {url}"));
            Miner::spawn(miner.env("ORECART_CACHE_DIR", cache.path()))
        };
        let miner = start("stratum+tcp");
        let mut session = Session::accept(&pool, dialect, "0a1");
        assert_eq!(session.misses, [3, 0, 2, 1][usize::from(dialect)]);
        for epoch in [0, 0, 1] {
            session.offer(Work::new(epoch));
            session.accept_until_current(&mut judge);
        }
        drop(session);
        assert_eq!(Session::accept(&pool, dialect, "").misses, 0);
        let output = miner.signal("TERM").exits(0).says("the pool speaks").never_says("hunter2");
        assert!(matches!(output.counts(), [(3..), 0, 0]));

        for scheme in ["stratum+tcp".into(), format!("stratum{dialect}+tcp")] {
            while pool.was_called() {}
            let _miner = start(&scheme);
            assert_eq!(Session::accept(&pool, dialect, "").misses, 0);
        }
    }
}

#[test]
#[ignore = "needs PyPI's ethash"]
fn ethash_judge_sees_current_shares_from_a_pool_that_never_pushes() {
    let pool = Pool::new();
    let mut judge = Judge::start();
    let miner =
        mine(&format!("stratum1+tcp://{WALLET}.rig@{}", pool.address()), "--poll-interval 0.02");
    let mut session = Session::accept(&pool, 1, "");
    session.pushes = false;
    for _ in 0..3 {
        session.offer(Work::new(0));
        session.accept_until_current(&mut judge);
    }
    let events = miner.signal("TERM").exits(0).lines();
    assert_eq!(events.iter().filter(|line| line["event"] == "job").count(), 3);
}

#[test]
#[ignore = "needs PyPI's ethash"]
fn ethash_judge_sees_no_share_twice_when_the_nonces_run_out() {
    let pool = Pool::new();
    let mut judge = Judge::start();
    let url = format!("stratum2+tcp://{WALLET}.rig@{}", pool.address());
    let miner = Miner::start(&format!("mine -a ethash -d cpu -t 3 --json -o {url}"));
    let mut session = Session::accept(&pool, 2, "0123456789abc");
    let work = Work::new(0);
    session.offer(work.clone());
    let judging = std::thread::spawn(move || {
        std::iter::from_fn(|| {
            session
                .share(&mut judge)
                .map(|(request, _)| session.client.reply(&request, json!(true)))
        })
        .count()
    });
    miner.wait_for("nothing more to vary");
    let output = miner.signal("TERM").exits(0);
    assert_eq!(output.stderr.matches("nothing more to vary").count(), 1);
    assert!(judging.join().unwrap() > 0 && output.counts()[1..] == [0, 0]);
}

#[test]
#[ignore = "needs PyPI's ethash"]
fn ethash_judge_is_overruled_and_the_other_algorithm_is_suggested() {
    let pool = Pool::new();
    let mut judge = Judge::start();
    let miner = mine(&format!("stratum1+tcp://{WALLET}.rig@{}", pool.address()), "");
    for _ in 0..3 {
        let mut session = Session::accept(&pool, 1, "");
        session.offer(Work::new(0));
        let (request, _) = session.share(&mut judge).unwrap();
        let rejections = miner.times_said("Invalid share");
        session.client.send(
            &json!({ "id": request["id"], "error": { "code": 23, "message": "Invalid share" } }),
        );
        wait_until("the verdict is logged", || miner.times_said("Invalid share") > rejections);
    }
    miner.wait_for("may need -a etchash");
    let mut session = Session::accept(&pool, 1, "");
    session.client.send(&json!({ "id": 0, "result": ["11".repeat(32), "22".repeat(32), "ff"] }));
    miner.wait_for("the seed is not that of any epoch");
}

#[test]
#[ignore = "needs PyPI's ethash"]
fn ethash_judge_accepts_getwork_for_a_node_and_for_a_pool() {
    for (path, limit, blocks) in [("", "--blocks", 4), ("/wallet/rig", "--shares", 0)] {
        let state = Arc::new(Mutex::new((Judge::start(), Vec::new())));
        let node = RpcServer::start(move |call| {
            let (judge, works) = &mut *state.lock();
            match call.method.as_str() {
                "eth_getWork" if works.is_empty() => {
                    works.push(Work::new(0));
                    error(-32000, "no mining work available yet")
                }
                "eth_getWork" => result(works.last().unwrap().list()),
                "eth_submitWork" => {
                    let which = judge.assert_solution(works, call.params.as_array().unwrap());
                    assert!(
                        which + 1 == works.len() || call.path != "/",
                        "two blocks at one height"
                    );
                    works.push(Work::new(0));
                    result(json!(true))
                }
                _ => error(-32601, "no such method"),
            }
        });
        let output = mine(&format!("getwork://{}{path}", node.address()), &format!("{limit} 4"))
            .finish()
            .exits(0);
        assert_eq!((output.counts(), &output.last()["blocks"]), ([4, 0, 0], &json!(blocks)));
    }
}

/// It always has the same work, which nobody can solve, and takes any solution.
fn stuck_node() -> RpcServer {
    RpcServer::start(|call| match call.method.as_str() {
        "eth_getWork" => result(json!(["11".repeat(32), "00".repeat(32), "0x1"])),
        _ => result(json!(true)),
    })
}

#[test]
fn a_saved_solution_is_sent_to_a_node_and_a_damaged_one_is_not() {
    let node = stuck_node();
    let blocks = tempfile::tempdir().unwrap();
    let folder = blocks.path().join("ethash");
    std::fs::create_dir(&folder).unwrap();
    std::fs::write(folder.join("whole.hex"), "0x01 0x02 0x03\n").unwrap();
    std::fs::write(folder.join("cut.hex"), "0x01").unwrap();
    let arguments = format!("mine -a ethash -d cpu -t 1 -o http://{} --block-dir", node.address());
    let miner = Miner::spawn(command(&arguments).arg(blocks.path()));
    miner.wait_for("11111111");
    wait_until("the whole one has its verdict", || !folder.join("whole.hex").exists());
    let sent = Vec::from_iter(node.calls("eth_submitWork").into_iter().map(|call| call.params));
    assert_eq!(sent, [json!(["0x01", "0x02", "0x03"])]);
}

#[test]
fn a_node_whose_work_never_changes_gives_way_to_a_backup() {
    let first = stuck_node();
    let backup = stuck_node();
    let options = format!("-P http://{} --work-timeout 0.1 --poll-interval 0.02", backup.address());
    let miner = mine(&format!("http://{}", first.address()), &options);
    miner.wait_for(&format!("mining for http://{}", backup.address()));
    let again = format!("mining for http://{}", first.address());
    wait_until("the first is tried again", || miner.times_said(&again) > 1);
}

#[test]
fn a_node_hears_our_rate_in_the_spelling_that_it_knows() {
    let work = json!(["11".repeat(32), "00".repeat(32), "0x1"]);
    let node = RpcServer::start(move |call| match call.method.as_str() {
        "eth_getWork" => result(work.clone()),
        "eth_submitHashRate" => result(json!(true)),
        _ => error(-32601, "no such method"),
    });
    let _miner = mine(&format!("http://{}", node.address()), "");
    wait_until("a rate is reported", || !node.calls("eth_submitHashRate").is_empty());
    let params = &node.calls("eth_submitHashRate")[0].params;
    let rate = text(&params[0]).strip_prefix("0x").unwrap();
    assert_eq!(
        (format!("{:x}", u64::from_str_radix(rate, 16).unwrap()).as_str(), text(&params[1]).len()),
        (rate, 66)
    );
}

#[test]
#[ignore = "needs an OpenCL device"]
fn opencl_a_device_too_small_for_the_dag_stops_and_the_others_go_on() {
    let miner = Miner::start("mine --local -a ethash -d 0,cpu -t 1 --gpu-mem 512M --json");
    miner.wait_for("needs 1090516800 bytes (1.02 GiB), and 536870912 bytes");
    let blocks = miner.times_said("accepted  block");
    wait_until("the CPU finds a block", || miner.times_said("accepted  block") > blocks);
    miner.signal("TERM").exits(0);
}
