//! Several profiles in one process, which fail and change apart.

use std::fs;

use serde_json::{Value, json};

use crate::support::miner::run;
use crate::support::node::{ADDRESS, Chain};
use crate::support::pool::OpenPool;
use crate::support::rig::Controlled;
use crate::support::signum::{folder, folder_with};
use crate::support::{saved, wait_until};

/// With the profile `pool`, and the profile `other` that has these settings.
fn config(pool: &OpenPool, other: &str) -> String {
    format!(
        "devices = 'cpu'\nthreads = 1\nretry-delay = 0.01\nmine = ['pool', 'other']\n\
         [profile.pool]\nurl = 'rig@{}'\n[profile.other]\n{other}",
        pool.address
    )
}

fn wait_for_fault(rig: &Controlled, words: &str) {
    wait_until("the fault shows", || {
        let (status, faults) = rig.health();
        status == 503
            && faults.contains(words)
            && faults.lines().all(|line| line.starts_with("other: "))
    });
}

#[test]
fn a_profile_whose_disk_is_unmounted_is_tried_again_while_the_others_mine() {
    let pool = OpenPool::start();
    let disk = folder();
    let plots = disk.path().join("plots");
    let rig = Controlled::start(
        &config(&pool, &format!("algo = 'signum'\nlocal = true\nplots = {plots:?}")),
        "",
    );
    pool.wait_for_shares();
    wait_for_fault(&rig, "nothing that exists");
    rig.command("pause", json!({ "profile": "other" }), 200);

    fs::rename(folder_with("--id 1 --start 0 --nonces 2").path(), &plots).unwrap();
    wait_until("its disk is back, and paused", || {
        rig.miners()[1]["devices"][0]["state"] == "paused"
    });
    rig.command("resume", json!({}), 200);
    rig.miner.wait_for("accepted  block");
    wait_until("it is healthy", || rig.health().0 == 200);
    assert_eq!(pool.logins.lock().len(), 1);
    rig.miner.signal("TERM").exits(0).says("other      orecart warning   it cannot mine");
}

#[test]
fn a_node_that_announces_an_unknown_rule_is_tried_again_at_the_start_and_in_mid_run() {
    let unknown = json!({ "rules": ["!future"] });
    let pool = OpenPool::start();
    let chain = Chain::new(unknown.clone());
    let node = chain.serve();
    let solo = format!(
        "url = 'http://{}'\ncoinbase-addr = '{ADDRESS}'\nblock-interval = 0.05",
        node.address()
    );
    let rig = Controlled::start(&config(&pool, &solo), "");
    for fault in ["future", "no server is giving work"] {
        *chain.changes.lock() = unknown.clone();
        wait_for_fault(&rig, fault);
        pool.wait_for_shares();
        let height = chain.height();
        *chain.changes.lock() = json!({});
        wait_until("it mines again", || chain.height() > height && rig.health().0 == 200);
    }

    // By itself too, since a service that ends with status 2 is not started again.
    let alone = Controlled::start(&config(&pool, &solo), "--profile other");
    drop(rig);
    alone.miner.wait_for("accepted  block");
    *chain.changes.lock() = unknown;
    wait_until("it has tried again", || alone.miner.times_said("trying again") > 2);
    alone.miner.signal("TERM").exits(0);
}

#[test]
fn the_run_ends_when_no_profile_can_mine() {
    let (_folder, path) = saved(
        "local = true\nmine = ['a', 'b']\n[profile.a]\ndevices = 'banana'\n[profile.b]\nalgo = 'signum'\nplots = 'nowhere'",
    );
    run(&format!("mine -c {path}")).exits(2).says("a: the device list").says("b: --plots");
}

#[test]
fn a_reload_starts_stops_and_replaces_profiles_and_leaves_the_rest_alone() {
    let pool = OpenPool::start();
    let rig = Controlled::start(&config(&pool, "local = true"), "");
    pool.wait_for_shares();
    let shown = |field: &str| {
        Value::from_iter(rig.miners().as_array().unwrap().iter().map(|miner| miner[field].clone()))
    };
    assert!(rig.command("server", json!({}), 409).contains("name the profile"));
    rig.command("pause", json!({ "profile": "other" }), 200);

    rig.save(&config(&pool, "local = true\nalgo = 'scrypt'"));
    assert!(
        rig.command("reload", json!({ "profile": "pool" }), 200).contains("no profile has changed")
    );
    assert!(rig.command("reload", json!({}), 200).contains("other started again"));
    wait_until("it is still paused", || shown("paused") == json!([false, true]));
    assert_eq!(shown("algo"), json!(["sha256d", "scrypt"]));

    rig.save(&config(&pool, "local = true\nalgo = 'decred'").replace("other", "third"));
    assert!(rig.command("reload", json!({}), 200).contains("other stopped, third started"));
    assert_eq!(shown("name"), json!(["pool", "third"]));
    pool.wait_for_shares();
    assert_eq!(pool.logins.lock().len(), 1);
}

#[test]
fn an_unrelated_change_leaves_a_finished_profile_a_farm_and_one_in_trouble_as_they_are() {
    let pool = OpenPool::start();
    for (other, sign, outcome) in [
        ("local = true\nblocks = 1", "accepted  block", "other has finished"),
        ("local = true\nalgo = 'signum'", "accepted  block", "other changed"),
        (
            "local = true\ndevices = 'banana'",
            "cannot mine",
            "other started again (it is not mining)",
        ),
    ] {
        let rig = Controlled::start(&config(&pool, other), "");
        rig.miner.wait_for(sign);
        pool.wait_for_shares();
        rig.save(&format!("launch-ms = 7\n{}", config(&pool, other)));
        let answer = rig.command("reload", json!({}), 200);
        assert!(answer.contains("pool changed") && answer.contains(outcome), "{answer}");
    }
}

#[test]
fn a_profile_that_is_started_again_goes_on_towards_its_limit() {
    let config = |algo| {
        format!(
            "local = true\ndevices = 'cpu'\nthreads = 1\nblock-interval = 1000\nalgo = '{algo}'\n[profile.a]"
        )
    };
    let rig = Controlled::start(&config("sha256d"), "--profile a --blocks 2 --json");
    rig.miner.wait_for("accepted  block");
    rig.save(&config("scrypt"));
    rig.command("reload", json!({}), 200);
    let summaries =
        rig.miner.finish().exits(0).lines().into_iter().filter(|line| line["event"] == "summary");
    assert_eq!(Vec::from_iter(summaries.map(|line| line["blocks"].clone())), [1, 1]);
}
