//! Solo mining against mock nodes, which can misbehave as real ones seldom do.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::support::http::{Call, RpcServer, error, result, status};
use crate::support::miner::{Miner, command, run};
use crate::support::node::{ADDRESS, Chain, SCRIPT};

pub fn arguments(node: &RpcServer, options: &str) -> String {
    let address = node.address();
    format!(
        "mine -o http://{address} --coinbase-addr {ADDRESS} -d cpu -t 3 --retry-delay 0.01 --json {options}"
    )
}

fn mine(node: &RpcServer, options: &str) -> Miner {
    Miner::start(&arguments(node, options))
}

fn submitted(node: &RpcServer) -> Vec<String> {
    node.calls("submitblock").iter().map(|call| call.params[0].as_str().unwrap().into()).collect()
}

fn files_in(folder: &tempfile::TempDir) -> Vec<std::path::PathBuf> {
    let entries = fs::read_dir(folder.path().join("sha256d")).into_iter().flatten();
    entries.map(|entry| entry.unwrap().path()).collect()
}

fn is_submission(call: &Call) -> bool {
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
fn a_long_poll_moves_the_devices_to_a_new_tip() {
    let chain = Chain::new(json!({ "bits": "1700ffff" }));
    // Only a long poll is answered after the first template.
    let plain_requests = AtomicUsize::new(0);
    let node = chain.serve_with(move |call| {
        let is_plain =
            call.method == "getblocktemplate" && call.params[0].as_object().unwrap().len() == 2;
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
fn a_block_is_on_disk_before_it_is_sent_and_is_sent_until_it_has_a_verdict() {
    let (chain, folder) = (Chain::new(json!({})), Arc::new(tempfile::tempdir().unwrap()));
    let (attempts, on_disk, judge) = (AtomicUsize::new(0), folder.clone(), chain.clone());
    let node = chain.serve_with(move |call| {
        let block = call.params[0].as_str().filter(|_| is_submission(call))?;
        assert_eq!(fs::read_to_string(&files_in(&on_disk)[0]).unwrap().trim(), block);
        match attempts.fetch_add(1, Relaxed) {
            0 => Some(error(-28, "Loading block index...")),
            1 => Some(status(200, "{}")),
            // The block arrives, and the answer is lost.
            2 => Some((judge.answer(call), status(502, "Bad Gateway")).1),
            _ => None,
        }
    });
    let miner =
        Miner::spawn(command(&arguments(&node, "--blocks 1 --block-dir")).arg(folder.path()));
    let output = miner.finish().exits(0).says("Loading block index").says("it is safe in");
    assert_eq!((output.counts(), chain.height(), files_in(&folder).len()), ([1, 0, 0], 1, 0));
    assert_eq!(submitted(&node), vec![submitted(&node)[0].clone(); 4]);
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
        None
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
fn a_block_outlives_a_killed_miner() {
    let (chain, folder) = (Chain::new(json!({})), tempfile::tempdir().unwrap());
    let start = |node| Miner::spawn(command(&arguments(node, "--block-dir")).arg(folder.path()));
    let deaf = chain.serve_with(|call| is_submission(call).then(|| status(503, "")));
    start(&deaf).wait_for("it is safe in");

    *chain.changes.lock() = json!({ "bits": "1700ffff" });
    let node = chain.serve();
    start(&node).wait_for("accepted a block that an earlier run had saved");
    assert_eq!((chain.height(), &submitted(&node)[0]), (1, &submitted(&deaf)[0]));
}

#[test]
fn a_block_that_its_node_cannot_take_goes_to_the_next_node() {
    let chain = Chain::new(json!({}));
    let (failing, backup) =
        (chain.serve_with(|call| is_submission(call).then(|| status(503, ""))), chain.serve());
    let output =
        mine(&failing, &format!("-o http://{} --blocks 1", backup.address())).finish().exits(0);
    assert_eq!((output.counts(), submitted(&backup)), ([1, 0, 0], submitted(&failing)[..1].into()));
}

#[test]
fn a_refused_block_is_kept_and_the_nodes_reason_shown() {
    let (folder, has_refused) = (tempfile::tempdir().unwrap(), AtomicBool::new(false));
    let node = Chain::new(json!({})).serve_with(move |call| {
        (is_submission(call) && !has_refused.swap(true, Relaxed))
            .then(|| result(json!("bad-cb-amount")))
    });
    let miner =
        Miner::spawn(command(&arguments(&node, "--blocks 1 --block-dir")).arg(folder.path()));
    assert_eq!(miner.finish().exits(0).says("bad-cb-amount").counts(), [1, 1, 0]);
    assert_eq!(fs::read_to_string(&files_in(&folder)[0]).unwrap().trim(), submitted(&node)[0]);
}

#[test]
fn nothing_is_mined_while_the_node_would_refuse_it_or_is_not_ready() {
    let (requests, proposals) = (AtomicUsize::new(0), AtomicUsize::new(0));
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
    let mine_signet = |changes: Value| {
        let node = Chain::new(changes).serve_with(|call| {
            let rules = call.params[0]["rules"].to_string();
            match call.method.as_str() {
                "getblockchaininfo" => Some(result(json!({ "chain": "signet" }))),
                "getblocktemplate" if !(rules.contains("segwit") && rules.contains("signet")) => {
                    Some(error(-8, "rules"))
                }
                _ => None,
            }
        });
        let arguments = arguments(&node, "--blocks 1")
            .replace(ADDRESS, "tb1qw508d6qejxtdg4y5r3zarvary0c5xw7kxpjzsx");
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
fn an_address_that_cannot_be_paid_is_refused_before_any_work() {
    let node = Chain::new(json!({})).serve();
    for (address, cause) in [
        ("bcrt1qw508d6qejxtdg4y5r3zarvary0c5xw7kygt081", "mistyped"),
        ("mipcBbFg9gMiCh81Kj8tqqdgoZub1ZJRfm", "checksum"),
        ("bc1qw508d6qejxtdg4y5r3zarvary0c5xw7kv8f3t4", "not for Bitcoin regtest"),
        ("rltc1q98zhyghknp9620j8hyxyu3mtqsn63anggf2yzj", "not a Bitcoin address"),
        ("tmweb1qqfapgry5h22jmdw8rmnn90mga953vq2s4 -a scrypt", "MWEB"),
        ("mipcBbFg9gMiCh81Kj8tqqdgoZub1ZJRfn --network Signet", "the node is on regtest"),
    ] {
        run(&arguments(&node, "").replace(ADDRESS, address)).exits(2).says(cause);
    }
    assert!(node.calls("getblocktemplate").is_empty());
    run(&format!("mine -d cpu -o http://{}", node.address())).exits(2).says("add --coinbase-addr");
}

#[test]
fn a_node_that_does_not_name_its_chain_needs_network() {
    let node = Chain::new(json!({}))
        .serve_with(|call| (call.method == "getblockchaininfo").then(|| status(403, "")));
    mine(&node, "").finish().exits(2).says("add --network");
    mine(&node, "--network regtest --blocks 1").finish().exits(0);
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
        .says("pool's password or the node's");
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
