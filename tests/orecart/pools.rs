//! Mining for a Stratum pool over a real socket.

use serde_json::json;

use crate::support::miner::{Miner, command};
use crate::support::pool::{EASY, Pool};

pub fn mine(pool: &Pool, options: &str) -> Miner {
    Miner::start(&format!(
        "mine -o {} -u rig -d cpu -t 1 --retry-delay 0.01 --json {options}",
        pool.address()
    ))
}

#[test]
fn shares_stops_at_exactly_that_many_even_when_every_hash_wins() {
    for difficulty in [EASY, 1e-12] {
        let pool = Pool::new();
        let miner = mine(&pool, "--shares 100");
        let mut client = pool.accept();
        client.difficulty = difficulty;
        assert_eq!(client.start().accept_all().len(), 100);
        assert_eq!(miner.finish().exits(0).counts(), [100, 0, 0]);
    }
}

#[test]
fn flags_that_do_not_suit_the_pool_are_pointed_out() {
    let pool = Pool::new();
    let miner = mine(&pool, &format!("--coinbase-addr {}", crate::support::node::ADDRESS));
    let mut client = pool.accept().start();
    for _ in 0..3 {
        let share = client.share().unwrap();
        client.reply(&share.request, json!(false));
    }
    miner.wait_for("--coinbase-addr has no effect");
    miner.wait_for("every share has been rejected; check that -a");
}

#[test]
fn extranonce_sizes_that_proxies_use_work_with_and_without_version_rolling() {
    for (size, rolls_version) in [(0, false), (2, true), (12, false)] {
        let pool = Pool::new();
        let miner = mine(&pool, "--shares 3");
        let mut client = pool.accept();
        client.extranonce.1 = size;
        client.rolls_version = rolls_version;
        assert_eq!(client.start().accept_all().len(), 3);
        miner.finish().exits(0);
    }
}

#[test]
fn difficulty_and_extranonce_changes_apply_from_the_next_job() {
    let pool = Pool::new();
    let _miner = mine(&pool, "");
    let mut client = pool.accept().start();
    client.accept_share().unwrap();
    client.call("mining.set_difficulty", json!([4096]));
    client.call("mining.set_extranonce", json!(["0badcafe", 3]));
    // More than can have been under way before the change.
    assert!((0..200).all(|_| client.accept_share().unwrap().difficulty >= EASY));
    client.extranonce = (vec![0x0b, 0xad, 0xca, 0xfe], 3);
    client.difficulty = EASY * 8.0;
    client.job("harder", false);
    client.accept_until("harder");
    client.difficulty = EASY / 8.0;
    client.job("easier", true);
    assert!((0..200).any(|_| client.accept_until("easier").difficulty < EASY));
}

#[test]
fn a_refusal_is_counted_and_shown_and_the_connection_stays_up() {
    let pool = Pool::new();
    let miner = mine(&pool, "--shares 1");
    let mut client = pool.accept().start();
    for error in [json!([21, "job not found", null]), json!({ "code": 23, "message": "too easy" })]
    {
        let share = client.share().unwrap();
        client.send(&json!({ "id": share.request["id"], "result": null, "error": error }));
    }
    client.accept_all();
    let output = miner.finish().exits(0).says("job not found").says("too easy");
    assert_eq!((output.counts(), &output.last()["stale"]), ([1, 1, 0], &json!(1)));
}

#[test]
fn a_failed_handshake_is_explained_and_tried_again() {
    let pool = Pool::new();
    let miner = mine(&pool, "--shares 1");
    for result in [json!([]), json!(null), json!([[], "08000002", 65000])] {
        let mut client = pool.accept();
        let subscribe = client.expect("mining.subscribe").unwrap();
        client.reply(&subscribe, result);
        assert_eq!(client.read(), None);
    }
    pool.accept().start().accept_all();
    miner
        .finish()
        .exits(0)
        .says("extranonce is missing")
        .says("refused the subscription")
        .says("65000");
}

#[test]
fn a_long_job_in_small_pieces_is_mined() {
    let pool = Pool::new();
    let miner = mine(&pool, "--shares 2");
    let mut client = pool.accept();
    client.log_in();
    client.coinbase_tail = vec![0xee; 30_000];
    let message = r#"{"id":null,"method":"client.show_message","params":["right behind"]}"#;
    let lines = client.job_lines("long", true) + message + "\r\n";
    assert!(lines.as_bytes().chunks(1000).all(|piece| client.write(piece)));
    client.accept_all();
    miner.finish().exits(0).says("right behind");
}

#[test]
#[cfg(target_os = "linux")]
fn an_endless_line_ends_the_connection_with_flat_memory() {
    let pool = Pool::new();
    let miner = mine(&pool, "");
    pool.accept().start().accept_share();
    let before = miner.gauge("VmHWM");
    let mut client = pool.accept();
    assert!(!(0..100).all(|_| client.write(&vec![b'a'; 1 << 20])));
    pool.accept().start().accept_share().unwrap();
    miner.wait_for("over 1 MiB");
    assert!(miner.gauge("VmHWM") < before + 10_000);
}

#[test]
fn a_redirect_to_another_port_is_followed_for_one_session() {
    let pool = Pool::new();
    let other = Pool::new();
    let _miner = mine(&pool, "");
    let mut client = pool.accept().start();
    let params = json!(["127.0.0.1", other.port().to_string()]);
    client.send(&json!({ "method": "client.reconnect", "id": 0, "error": null, "params": params }));
    let mut redirected = other.accept().start();
    redirected.accept_share().unwrap();
    redirected.call("client.reconnect", json!([]));
    other.accept().start().accept_share().unwrap();
    pool.accept().start().accept_share().unwrap();
}

#[test]
fn a_redirect_to_another_host_is_followed_only_if_allowed() {
    let pool = Pool::new();
    let stranger = Pool::new();
    let miner = mine(&pool, "");
    let mut client = pool.accept().start();
    client.call("client.reconnect", json!(["localhost", stranger.port()]));
    miner.wait_for("refused a redirect");
    client.job("after", true);
    client.accept_until("after");
    assert!(!stranger.was_called());
    drop(miner);

    let _miner = mine(&pool, "--allow-redirect LocalHost");
    let mut client = pool.accept().start();
    client.call("client.reconnect", json!(["localhost", stranger.port()]));
    stranger.accept().start().accept_share().unwrap();
}

#[test]
fn logins_reach_the_pool_byte_for_byte_and_passwords_reach_no_log() {
    let pool = Pool::new();
    let address = pool.address();
    let user = "WALLET.rig1/name@mail.example";
    let password = "c=BTC,d=0.5:a%40b";
    for (arguments, expected) in [
        (format!("-o {address} -u {user} -p {password}"), [user, password]),
        (
            format!("-o stratum+tcp://WALLET.rig1%2Fname%40mail.example:hunter2@{address}"),
            [user, "hunter2"],
        ),
        (
            format!("-o stratum+tcp://user.246891.rig1:hunter2@{address}"),
            ["user.246891.rig1", "hunter2"],
        ),
    ] {
        let miner =
            Miner::spawn(&mut command(&format!("mine -d cpu -t 1 --json --shares 1 {arguments}")));
        let mut client = pool.accept();
        assert_eq!(client.log_in(), json!(expected));
        client.call("client.show_message", json!([format!("your password is {}", expected[1])]));
        client.job("first", true);
        client.accept_all();
        miner.finish().exits(0).says("your password is ***").never_says(expected[1]);
    }
}

#[test]
fn a_pools_text_cannot_drive_the_terminal_or_forge_a_line() {
    let hostile = format!("\u{1b}[2J\u{1b}]0;x\u{7}\r\nforged{}", "!".repeat(100));
    let pool = Pool::new();
    let arguments = format!("mine -o {} -u rig -d cpu -t 1 --shares 1", pool.address());
    let miner = Miner::spawn(command(&arguments).env("CLICOLOR_FORCE", "1").env_remove("NO_COLOR"));
    let mut client = pool.accept();
    client.log_in();
    client.call("client.show_message", json!([hostile.repeat(1000)]));
    client.job(&hostile, true);
    let share = client.share().unwrap();
    client.send(&json!({ "id": share.request["id"], "error": hostile }));
    client.accept_all();
    let log = miner
        .finish()
        .exits(0)
        .says("\u{1b}[32m")
        .never_says("\u{1b}[2J")
        .never_says("\u{7}")
        .stderr;
    assert_eq!(log.lines().filter(|line| line.contains(r"\r\nforged")).count(), 3);
    assert!(log.lines().all(|line| !line.starts_with("forged") && line.len() < 1000), "{log}");
}
