//! Servers that give work and pay nothing for it.

use serde_json::json;

use crate::farming::farm;
use crate::pools::mine;
use crate::support::pool::{Client, EASY, OpenPool, Pool};
use crate::support::rig::get;
use crate::support::signum::{Node, folder_with};
use crate::support::{free_port, wait_until};

/// Until the miner hangs up.
fn refuse_all(mut client: Client, code: u32) {
    while let Some(share) = client.share() {
        client.send(&json!({ "id": share.request["id"], "error": [code, "no"] }));
    }
}

fn accept(pool: &Pool) -> Client {
    let mut client = pool.accept();
    client.difficulty = 10.0 * EASY;
    client.start()
}

#[test]
fn a_pool_that_turns_to_refusing_all_is_reconnected_to_and_then_left_for_the_backup() {
    for code in [21, 23] {
        let pool = Pool::new();
        let backup = OpenPool::start();
        let port = free_port();
        let miner = mine(&pool, &format!("-o {} --api-bind {port}", backup.address));
        let mut client = accept(&pool);
        (0..3).for_each(|_| drop(client.accept_share()));
        refuse_all(client, code);

        let client = accept(&pool);
        wait_until("it is unhealthy", || {
            get(port, "/healthz", "").1.contains("accepts none of our work (no)")
        });
        assert!(
            get(port, "/metrics", "")
                .1
                .lines()
                .any(|line| line.starts_with("orecart_server_fault") && line.ends_with(" 1"))
        );
        refuse_all(client, code);

        miner.wait_for("trying again in 1 min");
        backup.wait_for_shares();
        assert_eq!(get(port, "/healthz", "").0, 200);
        assert!(!pool.was_called());
    }
}

#[test]
fn a_lone_pool_that_takes_no_share_is_a_fault_until_it_takes_one() {
    let pool = Pool::new();
    let port = free_port();
    let miner = mine(&pool, &format!("--timeout 2 --api-bind {port}"));
    while miner.times_said("accepts none of our work") == 0 {
        let mut client = accept(&pool);
        while client.share().is_some() {}
    }
    assert_eq!(get(port, "/healthz", "").0, 503);
    std::thread::spawn(move || {
        std::iter::repeat_with(|| pool.accept()).find_map(Client::try_to_mine).unwrap().accept_all()
    });
    miner.wait_for("accepts our work again");
    assert_eq!(get(port, "/healthz", "").0, 200);
}

#[test]
fn a_pool_with_bursts_of_stale_shares_is_kept() {
    let pool = Pool::new();
    let backup = Pool::new();
    let miner = mine(&pool, &format!("-o {} --shares 20", backup.address()));
    let mut client = pool.accept().start();
    for nth in 1.. {
        let Some(share) = client.share() else { break };
        match nth % 20 {
            0 => client.reply(&share.request, json!(true)),
            _ => client.send(&json!({ "id": share.request["id"], "error": [21, "stale"] })),
        }
    }
    miner.finish().exits(0);
    assert!(!backup.was_called());
}

#[test]
fn a_signum_pool_that_is_not_the_reward_recipient_is_left_within_the_round() {
    let plots = folder_with("--id 1 --start 0 --nonces 2");
    let [pool, backup] = [(); 2].map(|()| Node::start(json!(null)));
    pool.begin_round(5);
    backup.begin_round(5);
    let refusal = json!({ "result": "Reward recipient does not match pool" }).to_string();
    pool.state.lock().answers = vec![(200, refusal); 100];
    let output =
        farm(&pool.url(), plots.path(), &format!("-o {} --shares 1", backup.url())).finish();
    output.exits(0).says("set the account's reward recipient");
    assert_eq!(backup.submissions()[0]["blockheight"], "5");
}

#[test]
fn a_signum_node_that_is_still_syncing_is_left() {
    let plots = folder_with("--id 1 --start 0 --nonces 2");
    let [syncing, backup] = [(); 2].map(|()| Node::start(json!(null)));
    backup.begin_round(900_000);
    let refusal =
        json!({ "result": "Given block height does not match current blockchain height" });
    syncing.state.lock().answers = vec![(200, refusal.to_string()); 10_000];
    syncing.begin_round(1);
    let miner = farm(&syncing.url(), plots.path(), &format!("-o {}", backup.url()));
    wait_until("the node is left", || {
        syncing.begin_round(1 + syncing.submissions().len() as u64);
        miner.times_said("trying again in 1 min") > 0
    });
    miner.wait_for("check that its node has synced");
    wait_until("the backup has a deadline", || !backup.submissions().is_empty());
}
