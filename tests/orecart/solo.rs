//! Solo mining against mock nodes, which can misbehave as real ones seldom do.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::support::http::{Call, RpcServer, error, result, status};
use crate::support::miner::{Miner, command, run};
use crate::support::node::{ADDRESS, Chain, SCRIPT};
use crate::support::wait_until;

pub fn arguments(node: &RpcServer, options: &str) -> String {
    let address = node.address();
    format!(
        "mine -o http://{address} --coinbase-addr {ADDRESS} -d cpu -t 3 --retry-delay 0.01 --json {options}"
    )
}

pub fn mine(node: &RpcServer, options: &str) -> Miner {
    Miner::start(&arguments(node, options))
}

pub fn submitted(node: &RpcServer) -> Vec<String> {
    node.calls("submitblock").iter().map(|call| call.params[0].as_str().unwrap().into()).collect()
}

pub fn is_submission(call: &Call) -> bool {
    call.method == "submitblock"
}

#[test]
fn blocks_stops_at_exactly_that_many_with_no_orphans() {
    for changes in [json!({}), json!({ "longpollid": null, "capabilities": [] })] {
        let chain = Chain::new(changes);
        let node = chain.serve();
        let output = mine(&node, "--blocks 40 --coinbase-sig /orecart/").finish().exits(0);
        assert_eq!((output.counts(), chain.height(), submitted(&node).len()), ([40, 0, 0], 40, 40));
        assert!(
            submitted(&node)
                .iter()
                .all(|block| block.contains(SCRIPT) && block.contains(&hex::encode("/orecart/")))
        );
    }
}

#[test]
fn two_rigs_never_build_the_same_block() {
    let blocks = [(); 2].map(|()| {
        let node = Chain::new(json!({})).serve();
        mine(&node, "--blocks 1").finish().exits(0);
        submitted(&node).remove(0)
    });
    assert_ne!(blocks[0][72..136], blocks[1][72..136]);
}

#[test]
fn block_interval_is_the_least_time_between_blocks() {
    let times = Arc::new(Mutex::new(Vec::new()));
    let record = times.clone();
    let node = Chain::new(json!({})).serve_with(move |call| {
        record.lock().extend(is_submission(call).then(Instant::now));
        None
    });
    mine(&node, "--blocks 3 --block-interval 0.3").finish().exits(0);
    let times = times.lock();
    assert!(
        times.len() == 3 && times.windows(2).all(|pair| (pair[1] - pair[0]).as_millis() >= 300)
    );
}

#[test]
fn a_node_is_asked_for_its_tip_and_never_held_in_a_long_poll() {
    let chain = Chain::new(json!({ "bits": "1700ffff" }));
    let node = chain.serve();
    let miner = mine(&node, "--blocks 1");
    wait_until("the tip is polled", || node.calls("getbestblockhash").len() > 3);
    *chain.changes.lock() = json!({});
    chain.extend("ab".repeat(32));
    miner.finish().exits(0).says("height 2");
    let requests = node.calls("getblocktemplate");
    assert!(requests.iter().all(|call| call.params[0]["longpollid"].is_null()));
    // One for each tip, and the proposal. None follows the last block.
    assert_eq!(requests.len(), 3);
}

#[test]
fn a_node_whose_queue_is_full_is_asked_again_and_not_left() {
    let calls = AtomicUsize::new(0);
    let node = Chain::new(json!({})).serve_with(move |_| {
        (calls.fetch_add(1, Relaxed) % 3 < 2).then(|| status(503, "Work queue depth exceeded"))
    });
    let output = mine(&node, "--blocks 2").finish().exits(0).never_says("trying again");
    assert_eq!(output.counts(), [2, 0, 0]);
}

#[test]
fn a_proxy_that_has_only_templates_is_long_polled() {
    let chain = Chain::new(json!({ "bits": "1700ffff" }));
    // Only a long poll is answered after the first template.
    let plain_requests = AtomicUsize::new(0);
    let node = chain.serve_with(move |call| {
        let is_plain =
            call.method == "getblocktemplate" && call.params[0].as_object().unwrap().len() == 2;
        if call.method == "getbestblockhash" {
            return Some(error(-32601, "Method not found"));
        }
        (is_plain && plain_requests.fetch_add(1, Relaxed) > 0).then(|| status(503, "busy"))
    });
    let miner = mine(&node, "--blocks 1");
    miner.wait_for("height 1");
    *chain.changes.lock() = json!({});
    chain.extend("ab".repeat(32));
    miner.finish().exits(0).says("height 2");
    assert_eq!(&submitted(&node)[0][8..72], "ab".repeat(32));
}

#[test]
fn a_block_does_not_wait_for_a_slow_template() {
    // 70 million hashes: as a rule, more than are done in the second before the renewal.
    let chain = Chain::new(json!({ "longpollid": null, "capabilities": [], "bits": "1d3fffff" }));
    let requests = AtomicUsize::new(0);
    let node = chain.serve_with(move |call| {
        if call.method == "getblocktemplate" && requests.fetch_add(1, Relaxed) > 0 {
            std::thread::sleep(crate::support::PATIENCE);
        }
        (call.method == "getbestblockhash").then(|| status(403, ""))
    });
    mine(&node, "--blocks 1 --timeout 1000").finish().exits(0);
    assert_eq!(chain.height(), 1);
}

#[test]
fn any_answer_to_a_block_is_a_verdict_and_a_stale_one_is_not_solved_again_at_once() {
    let times = Arc::new(Mutex::new(Vec::new()));
    let record = times.clone();
    let node = Chain::new(json!({})).serve_with(move |call| {
        let mut times = is_submission(call).then(|| record.lock())?;
        times.push(Instant::now());
        Some(result([json!("inconclusive"), json!(false), json!(true)][times.len() - 1].clone()))
    });
    assert_eq!(mine(&node, "--blocks 1").finish().exits(0).counts(), [1, 1, 0]);
    assert!(times.lock().windows(2).all(|pair| (pair[1] - pair[0]).as_secs() >= 1));
}

#[test]
fn nothing_is_mined_while_the_node_would_refuse_it_or_is_not_ready() {
    let requests = AtomicUsize::new(0);
    let proposals = AtomicUsize::new(0);
    let node = Chain::new(json!({})).serve_with(move |call| match call.method.as_str() {
        "getblocktemplate" if call.params[0]["mode"] == "proposal" => {
            (proposals.fetch_add(1, Relaxed) == 0).then(|| result(json!("bad-cb-height")))
        }
        "getblocktemplate" => match requests.fetch_add(1, Relaxed) {
            0 => Some(error(-10, "Bitcoin Core is in initial sync")),
            1 => Some(result(json!({ "height": 1 }))),
            _ => None,
        },
        _ => None,
    });
    let output = mine(&node, "--blocks 1")
        .finish()
        .exits(0)
        .says("in initial sync (code -10)")
        .says("missing field");
    let (before, _) = output.stderr.split_once("would refuse our blocks: bad-cb-height").unwrap();
    assert!(!before.contains("height 1"), "{before}");
}

#[test]
fn an_unsigned_signet_is_mined_and_a_signed_one_is_explained() {
    const TEST_ADDRESS: &str = "tb1qw508d6qejxtdg4y5r3zarvary0c5xw7kxpjzsx";
    let mine_signet = |changes: Value| {
        let chain = Chain::new(changes);
        *chain.addresses.lock() = json!({ TEST_ADDRESS: SCRIPT });
        let node = chain.serve_with(|call| {
            let rules = call.params[0]["rules"].to_string();
            match call.method.as_str() {
                "getblockchaininfo" => Some(result(json!({ "chain": "signet" }))),
                "getblocktemplate" if !(rules.contains("segwit") && rules.contains("signet")) => {
                    Some(error(-8, "rules"))
                }
                _ => None,
            }
        });
        let arguments = arguments(&node, "--blocks 1").replace(ADDRESS, TEST_ADDRESS);
        (run(&arguments), submitted(&node).len())
    };
    let (output, blocks) =
        mine_signet(json!({ "rules": ["!segwit", "!signet"], "signet_challenge": "51" }));
    assert_eq!((output.exits(0).counts()[0], blocks), (1, 1));
    let signed = json!({ "signet_challenge": format!("5121{}51ae", "02".repeat(33)) });
    for (changes, cause) in
        [(signed, "need a signature"), (json!({ "rules": ["!novel"] }), "\"novel\"")]
    {
        let (output, blocks) = mine_signet(changes);
        output.exits(2).says(cause);
        assert_eq!(blocks, 0);
    }
}

#[test]
fn a_node_that_demands_the_consensus_cleanup_rule_is_mined() {
    let node =
        Chain::new(json!({ "rules": ["!segwit", "!consensuscleanup"] })).serve_with(|call| {
            let is_declared = call.params[0]["rules"].to_string().contains("consensuscleanup");
            (call.method == "getblocktemplate" && !is_declared)
                .then(|| error(-8, "a rule is missing"))
        });
    mine(&node, "--blocks 2").finish().exits(0);
    // The coinbase's sequence is not final, and its lock time is the height less one.
    let second = &submitted(&node)[1];
    assert!(second.contains("feffffff02") && second.ends_with("01000000"), "{second}");
}

#[test]
fn a_rig_that_the_node_does_not_admit_is_told_of_rpcallowip() {
    let node = RpcServer::start(|_| status(403, ""));
    for algorithm in ["sha256d", "primecoin"] {
        let miner = mine(&node, &format!("-a {algorithm}"));
        miner.wait_for("add the rig's address to its -rpcallowip");
        assert_eq!(miner.times_said("getwork"), 0);
    }
}

#[test]
fn a_time_limit_that_ends_a_run_short_of_its_blocks_or_shares_is_status_1() {
    let dead = format!(
        "mine -d cpu -t 1 -o http://127.0.0.1:{} --time-limit 0.5",
        crate::support::free_port()
    );
    run(&format!("{dead} --blocks 5")).exits(1).says("ended the run at 0 of 5 blocks");
    run(&format!("{dead} --shares 2")).exits(1).says("ended the run at 0 of 2 shares");
    run(&dead).exits(0);
    run("mine --local -d cpu -t 1 --blocks 1 --shares 1000 --time-limit 200").exits(0);
}

#[test]
fn a_password_comes_from_a_file_or_the_environment_and_is_never_shown() {
    let node = Chain::new(json!({})).serve_with(|call| {
        // rig:hunter2
        (call.header("Authorization") != Some("Basic cmlnOmh1bnRlcjI=")).then(|| status(401, ""))
    });
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "\u{feff}hunter2 \r\n").unwrap();
    let mine = |options| {
        command(&arguments(&node, &format!("-u rig --blocks 1 --protocol-dump {options}")))
    };
    for command in [mine("--pass-file").arg(file.path()), mine("").env("ORECART_PASS", "hunter2")] {
        Miner::spawn(command)
            .finish()
            .exits(0)
            .says("submitblock")
            .never_says("hunter2")
            .never_says("cmlnOmh1");
    }
    Miner::spawn(mine("-o 127.0.0.1:1 -u wallet").env("ORECART_PASS", "hunter2"))
        .finish()
        .exits(2)
        .says("could be the password for");
    Miner::spawn(&mut mine("-p wrong")).wait_for("refused the login");
    Miner::start(&arguments(&node, "--cookie /no/such/cookie"))
        .wait_for("could not read the cookie");
}

#[test]
#[cfg(target_os = "linux")]
fn a_template_may_be_ten_times_the_usual_and_one_past_the_limit_costs_no_more_memory() {
    use std::io::Write;

    let transaction = json!({ "data": "00".repeat(5000), "txid": "11".repeat(32) });
    let node = Chain::new(json!({ "transactions": vec![transaction; 4000] })).serve();
    mine(&node, "--blocks 1 --timeout 600").finish().exits(0);
    assert!(submitted(&node)[0].len() > 40_000_000);

    let flood = crate::support::pool::Pool::new();
    let miner =
        Miner::start(&format!("mine -d cpu -t 1 --retry-delay 0.01 -o http://{}", flood.address()));
    for length in ["Content-Length: 1000000000\r\n", "", "", ""] {
        let mut socket = flood.accept_socket();
        std::io::Read::read(&mut socket, &mut [0; 4096]).map(drop).unwrap();
        write!(socket, "HTTP/1.1 200 OK\r\n{length}\r\n").unwrap();
        assert!((0..1000).any(|_| socket.write_all(&vec![b' '; 1 << 20]).is_err()));
    }
    miner.wait_for("over 64 MiB");
    assert!(miner.gauge("VmHWM") < 200_000, "{} KiB", miner.gauge("VmHWM"));
}
