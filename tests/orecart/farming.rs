//! Farming Signum, against a mock node.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::miner::{Miner, run};
use crate::support::signum::{Node, folder, folder_with, plot, sparse_plot};
use crate::support::{free_port, wait_until};

pub const ACCOUNT: &str = "4827488958201067556";
pub const DEADLINE: u64 = 484_024_290;
const SCOOP: usize = 2875;

/// Mainnet's, which nonce 9077 of that account was mined in.
pub fn round_635539() -> Value {
    json!({
        "height": "635539", "baseTarget": "64646",
        "generationSignature": "03a17f5f6c64d4dc6500fdb98af1368cc7a749045f41298ee8ecde08d72fea8a",
    })
}

fn winning_plot(layout: &str) -> TempDir {
    folder_with(&format!("--id {ACCOUNT} --start 9072 --nonces 6 {layout}"))
}

pub fn farm(url: &str, plots: &Path, options: &str) -> Miner {
    let pace = "--poll-interval 0.02 --retry-delay 0.02";
    Miner::start(&format!(
        "mine -a signum -o {url} --json {pace} --plots {} {options}",
        plots.display()
    ))
}

#[test]
fn a_mainnet_round_is_farmed_to_its_published_deadline_from_every_layout() {
    let whole = folder_with(&format!("--id {ACCOUNT} --start 9024 --nonces 64"));
    for plots in [
        whole,
        winning_plot("--poc 1"),
        winning_plot("--poc 1 --stagger 2"),
        winning_plot("--stagger 3"),
    ] {
        let node = Node::start(round_635539());
        let output =
            farm(&node.url(), plots.path(), "--shares 1 --header X-Account:key").finish().exits(0);
        let share = output.lines().into_iter().find(|line| line["event"] == "share").unwrap();
        assert_eq!((&share["deadline"], output.counts()), (&json!(DEADLINE), [1, 0, 0]));
        let [sent] = &node.submissions()[..] else { panic!("{output:?}") };
        let names = ["accountId", "nonce", "blockheight", "deadline", "x-capacity", "x-account"];
        assert_eq!(
            names.map(|name| &sent[name]),
            [ACCOUNT, "9077", "635539", "31290234293148", "0", "key"]
        );
    }
}

#[test]
fn each_account_has_its_own_best_and_its_own_limit() {
    let plots = winning_plot("");
    let others = [1, 2].map(|id| folder_with(&format!("--id {id} --start 0 --nonces 2")));
    let others = format!("{} {}", others[0].path().display(), others[1].path().display());
    for (server_limit, options, expected) in [
        (None, "--target-deadline 2=5".to_owned(), vec!["1", ACCOUNT]),
        (
            None,
            format!("--target-deadline {} --target-deadline 2={}", DEADLINE - 1, u64::MAX),
            vec!["2"],
        ),
        (Some(DEADLINE), String::new(), vec![ACCOUNT]),
    ] {
        let node = Node::start(round_635539());
        node.state.lock().info["targetDeadline"] = json!(server_limit);
        let miner = farm(&node.url(), plots.path(), &format!("{others} {options}"));
        wait_until("they are accepted", || {
            miner.times_said("accepted  deadline") >= expected.len()
        });
        miner.signal("TERM").exits(0);
        let mut accounts =
            Vec::from_iter(node.submissions().iter().map(|sent| sent["accountId"].clone()));
        accounts.sort();
        assert_eq!(accounts, expected);
    }
}

#[test]
fn a_damaged_nonce_is_never_sent_and_hides_no_other_files_best() {
    let plots = winning_plot("");
    let node = Node::start(round_635539());
    // A file of another nonce, whose scoop has the winner's bytes.
    let winner = fs::read(plots.path().join(format!("{ACCOUNT}_9072_6"))).unwrap()
        [(SCOOP * 6 + 5) * 64..][..64]
        .repeat(4096);
    fs::write(plots.path().join(format!("{ACCOUNT}_1_1")), winner).unwrap();
    let output = farm(&node.url(), plots.path(), "--shares 1")
        .finish()
        .exits(0)
        .says("_1_1 is damaged")
        .says("plot repair");
    assert_eq!((output.counts(), node.submissions()[0]["nonce"].as_str()), ([1, 0, 1], "9077"));
}

#[test]
fn the_server_hears_the_capacity_that_could_be_read() {
    let plots = folder_with("--id 1 --start 0 --nonces 2");
    // Its zeros are not yet known when the first deadline is sent, and its limit keeps them unclaimed.
    sparse_plot(plots.path(), "3_0_8192", 8192);
    let node = Node::start(round_635539());
    let miner = farm(&node.url(), plots.path(), "--target-deadline 3=1");
    miner.wait_for("3_0_8192 is not farmed");
    miner.wait_for("accepted  deadline");
    node.begin_round(2);
    wait_until("the next round is farmed", || node.submissions().len() == 2);
    assert_eq!(node.submissions()[1]["x-capacity"], "0");
}

#[test]
fn every_round_gets_its_deadline_whatever_came_before_it() {
    let plots = winning_plot("");
    let node = Node::start(Value::Null);
    let miner = farm(&node.url(), plots.path(), "--timeout 600");
    let with = |name: &str, value: Value| {
        let mut info = round_635539();
        info[name] = value;
        info
    };
    let other = with("height", json!(635_540));
    let gets_a_deadline = |info: Value| {
        let before = miner.times_said("accepted  deadline");
        node.state.lock().info = info;
        wait_until("it is accepted", || miner.times_said("accepted  deadline") > before);
    };
    [round_635539(), other.clone(), round_635539(), with("baseTarget", json!(1000))]
        .into_iter()
        .for_each(gets_a_deadline);

    // The server fails, moves on, and returns to the round.
    let sent = node.submissions().len();
    node.state.lock().answers = vec![(503, String::new()); 100_000];
    node.state.lock().info = round_635539();
    wait_until("it is refused", || node.submissions().len() > sent);
    node.state.lock().info = other.clone();
    wait_until("it has moved on", || node.submissions().last().unwrap()["blockheight"] == "635540");
    node.state.lock().answers.clear();
    gets_a_deadline(other.clone());
    gets_a_deadline(round_635539());

    // The server raises its limit within a round.
    gets_a_deadline(other);
    let jobs = miner.times_said("scoop 2875");
    node.state.lock().info = with("targetDeadline", json!(DEADLINE - 1));
    wait_until("it has begun", || miner.times_said("scoop 2875") > jobs);
    gets_a_deadline(round_635539());
    assert_eq!(node.submissions().last().unwrap()["nonce"], "9077");
}

#[test]
fn a_proxy_is_found_at_its_own_path_and_its_word_for_success_counts() {
    let plots = winning_plot("");
    for typed in ["/burst", "/burst/burst", "/burst/burst/"] {
        let proxy = Node::start(round_635539());
        proxy.state.lock().path = "/burst/burst";
        proxy.state.lock().answers =
            vec![(200, json!({ "result": "proxy", "deadline": DEADLINE }).to_string())];
        let output = farm(&format!("{}{typed}", proxy.url()), plots.path(), "--shares 1").finish();
        assert_eq!(output.exits(0).counts(), [1, 0, 0], "{typed}");
    }
}

#[test]
fn a_farmer_sees_capacity_effective_capacity_each_rounds_best_and_the_wait_for_a_block() {
    let parent = folder();
    for (drive, start) in [("drive1", 0), ("drive2/plots", 100)] {
        fs::create_dir_all(parent.path().join(drive)).unwrap();
        plot(&format!("create --id 1 --start {start} --nonces 16"), &parent.path().join(drive))
            .exits(0);
    }
    let node = Node::start(Value::Null);
    let miner = farm(&node.url(), parent.path(), "");
    for height in 1..=60 {
        node.begin_round(height);
        wait_until("it is farmed", || miner.times_said("accepted  deadline") == height as usize);
    }
    let best = node.submissions()[0]["x-deadline"].clone();
    let output = miner
        .signal("TERM")
        .exits(0)
        .says(&format!("round 1 is over: best deadline {best} s"))
        .says(&format!("slowest disk disk0 at {}", parent.path().display()));
    let summary = output.last();
    let bytes = f64::from(32 << 18);
    assert_eq!([&summary["capacity_bytes"], &summary["devices"][0]["plots"]], [bytes, 2.0]);
    let borne_out = summary["effective_capacity_bytes"].as_f64().unwrap() / bytes;
    assert!((0.7..1.4).contains(&borne_out), "{borne_out}");
    // The spec's network size in TiB, against 32 nonces.
    let network_nonces = 18_325_193_796.0 / 1.83 / 1000.0 * f64::from(1 << 22);
    let ratio =
        summary["expected_block_seconds"].as_f64().unwrap() / (240.0 * network_nonces / 32.0);
    assert!(
        (ratio - 1.0).abs() < 1e-6 && summary["figures"].to_string().contains("average coin"),
        "{summary}"
    );
}

#[test]
fn every_shape_of_answer_is_a_verdict_or_is_tried_again() {
    let plots = winning_plot("");
    let dead = format!("http://127.0.0.1:{}", free_port());
    for (status, body, words, tries) in [
        (200, r#"{"result":"Account does not have pool as recipient"}"#, "rejected  deadline", 1),
        (400, r#"{"errorCode":"1008","errorDescription":"over the limit"}"#, "over the limit", 1),
        (200, r#"{"error":{"code":1,"message":"no thanks"}}"#, "no thanks", 1),
        (200, r#"{"result":"success","deadline":5}"#, "makes it 5 s", 1),
        (429, "limit exceeded", "accepted  deadline", 5),
        (200, "", "accepted  deadline", 5),
        (200, r#"{"result":"Cannot submit - new round starting"}"#, "accepted  deadline", 5),
    ] {
        let node = Node::start(round_635539());
        node.state.lock().answers = vec![(status, body.into()); 4];
        farm(&dead, plots.path(), &format!("-o {}/burst/", node.url())).wait_for(words);
        assert_eq!(node.submissions().len(), tries, "{body}");
    }
}

#[test]
fn a_node_that_has_been_away_is_told_the_rounds_deadline_again() {
    let plots = winning_plot("");
    let node = Node::start(round_635539());
    let miner = farm(&node.url(), plots.path(), "");
    miner.wait_for("accepted  deadline");
    node.state.lock().info = Value::Null;
    miner.wait_for("not heard from its node");
    node.state.lock().info = round_635539();
    wait_until("it is sent again", || node.submissions().len() == 2);
    assert_eq!(node.submissions()[1]["nonce"], "9077");
    assert_eq!(miner.signal("TERM").exits(0).counts(), [1, 0, 0]);
}

#[test]
fn a_deadline_for_a_server_that_is_down_leaves_its_place_in_shares_and_is_found_again() {
    for backup_info in [round_635539(), Value::Null] {
        let plots = winning_plot("");
        let first = Node::start(round_635539());
        let backup = Node::start(backup_info.clone());
        first.state.lock().answers = vec![(503, String::new()); 100_000];
        let options = format!("-o {} --shares 1 --timeout 1", backup.url());
        let miner = farm(&first.url(), plots.path(), &options);
        wait_until("it is refused", || !first.submissions().is_empty());
        first.state.lock().info = Value::Null;
        if backup_info.is_null() {
            // Longer than the deadline is held.
            std::thread::sleep(std::time::Duration::from_millis(1500));
            let mut state = first.state.lock();
            state.info = round_635539();
            state.answers = Vec::new();
        }
        assert_eq!(miner.finish().exits(0).counts(), [1, 0, 0]);
        assert_eq!(backup.submissions().is_empty(), backup_info.is_null());
    }
}

#[test]
fn a_lone_server_whose_round_never_ends_is_named_and_still_farmed() {
    let plots = winning_plot("");
    let node = Node::start(round_635539());
    let miner = farm(&node.url(), plots.path(), "--work-timeout 0.2");
    miner.wait_for("no new work in time");
    node.begin_round(2);
    wait_until("the next is farmed", || {
        node.submissions().iter().any(|sent| sent["blockheight"] == "2")
    });
}

#[test]
fn a_passphrase_goes_only_to_a_node_on_loopback_and_into_no_output() {
    let plots = winning_plot("");
    let secrets = folder();
    let file = secrets.path().join("phrases");
    fs::write(&file, format!("\u{feff}other words\r\n\r\n {ACCOUNT} = hunter two&é \r\n")).unwrap();
    let options = format!("--passphrase-file {} --protocol-dump", file.display());

    let node = Node::start(round_635539());
    node.state.lock().answers = vec![
        (200, r#"{"result":"hunter two&\u00e9"}"#.into()),
        (500, "no such page: REQUEST".into()),
    ];
    let miner = farm(&node.url(), plots.path(), &options);
    miner.wait_for("rejected");
    miner.signal("TERM").exits(0).never_says("hunter");
    assert_eq!(node.submissions()[0]["secretPhrase"], "hunter two&é");

    // The pool's software, a proxy that knows only mining, and one that passes the rest on to a node.
    let refusal = json!({ "error": { "message": "unknown request type", "code": 4 } });
    for status in [Some((404, "404 not found".into())), Some((400, refusal.to_string())), None] {
        let pool = Node::start(round_635539());
        match status {
            Some(status) => pool.state.lock().status = status,
            None => pool.state.lock().info["targetDeadline"] = json!(u64::MAX),
        }
        let miner = farm(&pool.url(), plots.path(), &format!("{options} --shares 1"));
        miner.finish().exits(0).says("may be a pool or a proxy");
        assert!(!pool.submissions()[0].contains_key("secretPhrase"));
    }

    // An HTTP proxy is how a mock on loopback stands in for a pool elsewhere.
    let pool = Node::start(round_635539());
    let by_proxy = format!("{options} --proxy {} --shares 1", pool.url());
    farm("http://pool.example", plots.path(), &by_proxy)
        .finish()
        .exits(0)
        .says("gets no passphrase");
    assert!(!pool.submissions()[0].contains_key("secretPhrase"));
    farm("http://pool.example", plots.path(), &format!("{by_proxy} --trust-node pool.example"))
        .finish()
        .exits(2)
        .says("https://");
}

#[test]
fn signum_has_a_practice_chain_and_clear_errors() {
    assert_eq!(run("mine --local -a signum --blocks 2 --json").exits(0).counts(), [2, 0, 0]);
    let empty = folder();
    let plots = folder_with("--id 1 --start 0 --nonces 2");
    let beside_empty_disk =
        format!("--plots {} {}", empty.path().display(), plots.path().display());
    run(&format!("mine --local -a signum --blocks 2 {beside_empty_disk}"))
        .exits(0)
        .never_says("no deadline");
    for (arguments, cause) in [
        ("mine -a signum -o http://127.0.0.1:1".to_owned(), "add --plots"),
        (format!("mine -a burst --local --plots {}", empty.path().display()), "no finished plot"),
        ("mine -a signum -o http://127.0.0.1:1 --plots /no/such".into(), "nothing that exists"),
        ("mine -a signum -o 127.0.0.1:1 --plots .".into(), "speak HTTP"),
        ("mine -a signum --local --plots . --header nocolon".into(), "Name: value"),
        ("mine --local --plots .".into(), "-a signum"),
        ("verify -a signum 00".into(), "plot verify"),
    ] {
        run(&arguments).exits(2).says(cause);
    }
    let line = run("bench -a signum -d cpu -t 1 --seconds 0.1 --json").exits(0).last();
    assert!(
        line["unit"] == "nonces/min" && line["rate"].as_f64() > Some(0.0) && line["checked"] == 1,
        "{line}"
    );
}
