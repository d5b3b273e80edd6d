//! Farming Signum, against a mock node.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::miner::{Miner, run};
use crate::support::signum::{Node, edit, folder, folder_with};
use crate::support::{free_port, wait_until};

const ACCOUNT: &str = "4827488958201067556";
const DEADLINE: u64 = 484_024_290;
const SCOOP: usize = 2875;

/// Mainnet's, which nonce 9077 of that account was mined in.
fn round_635539() -> Value {
    json!({
        "height": "635539", "baseTarget": "64646",
        "generationSignature": "03a17f5f6c64d4dc6500fdb98af1368cc7a749045f41298ee8ecde08d72fea8a",
    })
}

fn winning_plot(layout: &str) -> TempDir {
    folder_with(&format!("--id {ACCOUNT} --start 9072 --nonces 6 {layout}"))
}

fn farm(url: &str, plots: &Path, options: &str) -> Miner {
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
        let output = farm(&node.url(), plots.path(), "--shares 1 --header X-Account:key")
            .finish()
            .exits(0)
            .says("scanned");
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
    let (plots, others) = (
        winning_plot(""),
        [1, 2].map(|id| folder_with(&format!("--id {id} --start 0 --nonces 2"))),
    );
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
    let (plots, node) = (winning_plot(""), Node::start(round_635539()));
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
fn a_folder_that_drops_out_is_named_and_read_again_when_it_returns() {
    let (steady, moving, elsewhere) = (
        folder_with("--id 1 --start 0 --nonces 2"),
        folder_with("--id 2 --start 0 --nonces 1"),
        folder(),
    );
    // It is all zeros, which its limit keeps from being claimed.
    fs::File::create(moving.path().join("3_0_8192")).unwrap().set_len(2 << 30).unwrap();
    edit(&steady.path().join("1_0_2"), |bytes| {
        fs::write(steady.path().join("1_9_9"), bytes).unwrap()
    });
    let node = Node::start(Value::Null);
    let miner = farm(
        &node.url(),
        steady.path(),
        &format!("{} --target-deadline 3=1", moving.path().display()),
    );
    miner.wait_for("not heard from its node");
    let round = |height: u64, accounts: usize| {
        let sent = || {
            Vec::from_iter(
                node.submissions()
                    .into_iter()
                    .filter(|sent| sent["blockheight"] == height.to_string()),
            )
        };
        node.begin_round(height);
        wait_until("the round is farmed", || sent().len() == accounts);
        sent()[0]["x-capacity"].clone()
    };
    assert_eq!(round(1, 2), "2");
    fs::rename(moving.path(), elsewhere.path().join("away")).unwrap();
    assert_eq!(round(2, 1), "0");
    fs::rename(elsewhere.path().join("away"), moving.path()).unwrap();
    assert_eq!(round(3, 2), "2");
    let output =
        miner.signal("TERM").exits(0).says(&format!("could not read {}", moving.path().display()));
    assert_eq!(output.stderr.matches("its name says").count(), 1);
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
    ] {
        let node = Node::start(round_635539());
        node.state.lock().answers = vec![(status, body.into()); 4];
        farm(&dead, plots.path(), &format!("-o {}/burst/", node.url())).wait_for(words);
        assert_eq!(node.submissions().len(), tries, "{body}");
    }
}

#[test]
fn a_node_that_has_been_away_is_told_the_rounds_deadline_again() {
    let (plots, node) = (winning_plot(""), Node::start(round_635539()));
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
        let (plots, first) = (winning_plot(""), Node::start(round_635539()));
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
            (state.info, state.answers) = (round_635539(), Vec::new());
        }
        assert_eq!(miner.finish().exits(0).counts(), [1, 0, 0]);
        assert_eq!(backup.submissions().is_empty(), backup_info.is_null());
    }
}

#[test]
fn a_lone_server_whose_round_never_ends_is_named_and_still_farmed() {
    let (plots, node) = (winning_plot(""), Node::start(round_635539()));
    let miner = farm(&node.url(), plots.path(), "--work-timeout 0.2");
    miner.wait_for("no new work in time");
    node.begin_round(2);
    wait_until("the next is farmed", || {
        node.submissions().iter().any(|sent| sent["blockheight"] == "2")
    });
}

#[test]
fn a_passphrase_goes_only_to_loopback_and_into_no_output() {
    let (plots, secrets) = (winning_plot(""), folder());
    let file = secrets.path().join("phrases");
    fs::write(&file, format!("\u{feff}other words\r\n\r\n {ACCOUNT} = hunter two&é \r\n")).unwrap();
    let options = format!("--passphrase-file {} --protocol-dump", file.display());

    let node = Node::start(round_635539());
    node.state.lock().answers =
        vec![(200, r#"{"result":"hunter two&\u00e9"}"#.into()), (500, "no such page: URL".into())];
    let miner = farm(&node.url(), plots.path(), &options);
    miner.wait_for("rejected");
    miner.signal("TERM").exits(0).never_says("hunter");
    assert_eq!(node.submissions()[0]["secretPhrase"], "hunter two&é");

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
    for (arguments, cause) in [
        ("mine -a signum -o http://127.0.0.1:1".to_owned(), "add --plots"),
        (format!("mine -a burst --local --plots {}", empty.path().display()), "no finished plot"),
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
