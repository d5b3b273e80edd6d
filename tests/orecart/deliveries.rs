//! A found block's way to a verdict, past nodes and disks that fail.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use parking_lot::Mutex;
use serde_json::json;

use crate::solo::{arguments, is_submission, mine, submitted};
use crate::support::http::{RpcServer, error, result, status};
use crate::support::miner::{Miner, command, run};
use crate::support::node::Chain;
use crate::support::rig::get;
use crate::support::{free_port, wait_until};

/// No rig finds a block at these bits.
const TOO_HARD: &str = "1700ffff";

fn files_in(folder: &tempfile::TempDir) -> Vec<std::path::PathBuf> {
    let entries = fs::read_dir(folder.path().join("sha256d")).into_iter().flatten();
    entries.map(|entry| entry.unwrap().path()).collect()
}

fn saving_in(folder: &tempfile::TempDir, node: &RpcServer, options: &str) -> Miner {
    Miner::spawn(command(&arguments(node, &format!("{options} --block-dir"))).arg(folder.path()))
}

#[test]
fn a_block_is_sent_until_it_has_a_verdict_and_is_a_fault_meanwhile() {
    let chain = Chain::new(json!({}));
    let folder = tempfile::tempdir().unwrap();
    let attempts = AtomicUsize::new(0);
    let is_mended = Arc::new(AtomicBool::new(false));
    let judge = chain.clone();
    let mended = is_mended.clone();
    let node = chain.serve_with(move |call| {
        if !is_submission(call) {
            return None;
        }
        // So that no rival is found, however slow the test is.
        *judge.changes.lock() = json!({ "bits": TOO_HARD });
        Some(match attempts.fetch_add(1, Relaxed) {
            0 => error(-28, "Loading block index..."),
            _ if !mended.load(Relaxed) => status(200, "{}"),
            // The block arrives, and the answer is lost.
            _ => (judge.answer(call), status(502, "Bad Gateway")).1,
        })
    });
    let port = free_port();
    let miner = saving_in(&folder, &node, &format!("--blocks 1 --api-bind {port}"));
    miner.wait_for("it is safe in");
    assert_eq!(fs::read_to_string(&files_in(&folder)[0]).unwrap().trim(), submitted(&node)[0]);
    let (code, faults) = get(port, "/healthz", "");
    assert!(code == 503 && faults.contains("no verdict yet"), "{faults}");
    is_mended.store(true, Relaxed);
    let output = miner.finish().exits(0).says("Loading block index");
    assert_eq!((output.counts(), chain.height(), files_in(&folder).len()), ([1, 0, 0], 1, 0));
    assert!(submitted(&node).iter().all(|block| *block == submitted(&node)[0]));
}

#[test]
fn a_backup_that_lags_cannot_make_a_block_be_given_up() {
    for has_headers in [true, false] {
        let chain = Chain::new(json!({}));
        chain.extend("ab".repeat(32));
        let lagging = Chain::new(json!({ "bits": TOO_HARD }));
        let backup = Arc::new(lagging.serve_with(move |call| {
            (!has_headers && call.method == "getblockheader")
                .then(|| error(-32601, "Method not found"))
        }));
        let asked = backup.clone();
        let first = chain.serve_with(move |call| {
            let has_answered =
                asked.calls(if has_headers { "getblockheader" } else { "submitblock" }).len() > 2;
            (is_submission(call) && !has_answered).then(|| status(503, ""))
        });
        let output =
            mine(&first, &format!("-o http://{} --blocks 1", backup.address())).finish().exits(0);
        assert_eq!(
            (output.counts(), chain.height(), &output.last()["stale"]),
            ([1, 0, 0], 2, &json!(0))
        );
    }
}

#[test]
fn a_block_that_one_node_rejects_still_goes_to_another_that_takes_it() {
    let chain = Chain::new(json!({}));
    let strict = chain.serve_with(|call| is_submission(call).then(|| result(json!("bad-version"))));
    let backup = chain.serve();
    let output =
        mine(&strict, &format!("-o http://{} --blocks 1", backup.address())).finish().exits(0);
    assert_eq!((output.counts(), submitted(&backup)), ([1, 0, 0], submitted(&strict)));
}

#[test]
fn a_saved_block_is_sent_once_a_lagging_node_has_its_parent() {
    let folder = tempfile::tempdir().unwrap();
    let parent = "ab".repeat(32);
    let ahead = Chain::new(json!({}));
    ahead.extend(parent.clone());
    let deaf = ahead.serve_with(|call| is_submission(call).then(|| status(503, "")));
    saving_in(&folder, &deaf, "").wait_for("it is safe in");

    let behind = Chain::new(json!({ "bits": TOO_HARD }));
    let node = behind.serve();
    let miner = saving_in(&folder, &node, "");
    wait_until("the node is asked again", || node.calls("getblockheader").len() > 4);
    assert!(submitted(&node).is_empty());
    behind.extend(parent);
    miner.wait_for("accepted a block that an earlier run had saved");
    assert!(behind.height() == 2 && submitted(&deaf).contains(&submitted(&node)[0]));
}

#[test]
fn a_block_that_always_gets_an_error_holds_up_no_work_and_is_left_behind() {
    for blocks in [1, 12] {
        let chain = Chain::new(json!({}));
        let cursed = Mutex::new(None);
        let node = chain.serve_with(move |call| {
            let block = call.params[0].as_str().filter(|_| is_submission(call))?;
            (cursed.lock().get_or_insert(block.to_owned()) == block).then(|| error(-1, "refused"))
        });
        let output =
            mine(&node, &format!("--blocks {blocks} --block-interval 0.2")).finish().exits(0);
        assert_eq!((output.counts(), chain.height()), ([blocks, 0, 0], blocks as usize));
        assert_eq!(output.stderr.contains("the chain has left it behind"), blocks > 7);
    }
}

#[test]
fn a_node_that_is_stuck_behind_its_backup_is_left_until_it_has_caught_up() {
    let [stuck, ahead] = [(); 2].map(|()| Chain::new(json!({ "bits": TOO_HARD })));
    ahead.extend("ab".repeat(32));
    let first = stuck.serve();
    let backup = ahead.serve();
    let miner = mine(&first, &format!("-o http://{}", backup.address()));
    miner.wait_for(&format!("mining for http://{}", backup.address()));
    wait_until("it is tried again", || miner.times_said("the node lags") > 2);
    assert_eq!(miner.times_said("height 1"), 1);
    stuck.extend("ab".repeat(32));
    miner.wait_for("is on standby");
}

#[test]
fn a_node_that_was_on_a_shorter_fork_from_the_start_is_left() {
    let [forked, ahead] = [(); 2].map(|()| Chain::new(json!({ "bits": TOO_HARD })));
    forked.extend("ff".repeat(32));
    ["a1", "a2", "a3"].into_iter().for_each(|byte| ahead.extend(byte.repeat(32)));
    let first = forked.serve();
    let backup = ahead.serve();
    let miner = mine(&first, &format!("-o http://{}", backup.address()));
    miner.wait_for("is longer by 2");
    miner.wait_for(&format!("mining for http://{}", backup.address()));
}

#[test]
fn a_block_folder_that_cannot_be_written_is_refused_at_the_start() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let node = Chain::new(json!({})).serve();
    let folder = format!("--block-dir {}", file.path().display());
    run(&arguments(&node, &folder)).exits(2).says("could not be saved").says("--block-dir");
    assert!(node.calls("getblocktemplate").is_empty());
    for algorithm in ["decred", "ethash"] {
        run(&format!("mine -a {algorithm} -d cpu -o http://{} {folder}", node.address()))
            .exits(2)
            .says("could not be saved");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn sending_a_block_never_waits_for_the_disk() {
    for calls in ["s", "n"] {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().display();
        let faults = crate::support::faults::DiskFaults::new(&format!("{calls} {path} 0 block 0"));
        let chain = Chain::new(json!({}));
        let node = chain.serve();
        let miner = faults.start(&arguments(&node, &format!("--blocks 3 --block-dir {path}")));
        wait_until("all have arrived", || chain.height() == 3);
        faults.set("");
        miner.finish().exits(0);
        assert!(files_in(&folder).is_empty());
    }
}

#[test]
fn a_block_outlives_a_killed_miner() {
    let chain = Chain::new(json!({}));
    let folder = tempfile::tempdir().unwrap();
    let start = |node| saving_in(&folder, node, "");
    let deaf = chain.serve_with(|call| is_submission(call).then(|| status(503, "")));
    start(&deaf).wait_for("it is safe in");

    *chain.changes.lock() = json!({ "bits": TOO_HARD });
    let node = chain.serve();
    start(&node).wait_for("accepted a block that an earlier run had saved");
    assert_eq!((chain.height(), &submitted(&node)[0]), (1, &submitted(&deaf)[0]));
}

#[test]
fn a_block_that_its_node_cannot_take_goes_to_the_next_node() {
    let chain = Chain::new(json!({}));
    let failing = chain.serve_with(|call| is_submission(call).then(|| status(503, "")));
    let backup = chain.serve();
    let output =
        mine(&failing, &format!("-o http://{} --blocks 1", backup.address())).finish().exits(0);
    assert_eq!((output.counts(), submitted(&backup)), ([1, 0, 0], submitted(&failing)[..1].into()));
}

#[test]
fn a_refused_block_is_kept_and_the_nodes_reason_shown() {
    let folder = tempfile::tempdir().unwrap();
    let has_refused = AtomicBool::new(false);
    let node = Chain::new(json!({})).serve_with(move |call| {
        (is_submission(call) && !has_refused.swap(true, Relaxed))
            .then(|| result(json!("bad-cb-amount")))
    });
    let miner = saving_in(&folder, &node, "--blocks 1");
    assert_eq!(miner.finish().exits(0).says("bad-cb-amount").counts(), [1, 1, 0]);
    assert_eq!(fs::read_to_string(&files_in(&folder)[0]).unwrap().trim(), submitted(&node)[0]);
}
