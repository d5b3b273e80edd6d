//! Input at and past each limit, under a cap on memory. The time that each refusal takes is printed
//! for `--show-output`, and never judged.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::time::Instant;

use serde_json::{Value, json};

use crate::solo::arguments;
use crate::support::http::{RpcServer, result, status};
use crate::support::miner::{Miner, limited, run_command};
use crate::support::node::{ADDRESS, Chain};
use crate::support::pool::Pool;
use crate::support::rig::{exchange, get};
use crate::support::signum::{Node, folder, sparse_plot};
use crate::support::{GENESIS, PATIENCE, sha256d, wait_until};

const MIB: usize = 1 << 20;
const MAX_ANSWER_MIB: usize = 64;

/// Memory is heap and stacks. A cap on the address space would count what malloc only reserves.
fn caps(memory_mib: usize, descriptors: u32) -> String {
    format!("--data={} --nofile={descriptors}", memory_mib * MIB)
}

fn capped(arguments: &str) -> Miner {
    Miner::spawn(&mut limited(&caps(384, 1024), arguments))
}

fn timed(refusal: &str, provoke: impl FnOnce()) {
    let began = Instant::now();
    provoke();
    println!("{:5} ms  {refusal}", began.elapsed().as_millis());
}

/// Does something to a running miner, and waits until its log has the refusal once more.
fn provokes(miner: &Miner, refusal: &str, provoke: impl FnOnce()) {
    let before = miner.times_said(refusal);
    timed(refusal, || {
        provoke();
        wait_until(refusal, || miner.times_said(refusal) > before);
    });
}

fn nested(depth: usize) -> String {
    "[".repeat(depth) + &"]".repeat(depth)
}

/// An array of the smallest values, which take the most memory for their text.
fn dense(bytes: usize) -> String {
    format!("[{}0]", "0,".repeat(bytes / 2 - 2))
}

#[test]
fn a_setting_past_its_limit_is_refused() {
    let folder = folder();
    let huge = u64::MAX;
    let folder = folder.path().display();
    let solo = "mine -o http://127.0.0.1:1 -d cpu --coinbase-addr";
    let farm = format!("mine -a signum -o http://127.0.0.1:1 --plots {folder}");
    for (arguments, refusal) in [
        ("config check /dev/zero".into(), "over 1048576 bytes"),
        ("mine -o u@127.0.0.1:1 --pass-file /dev/zero".into(), "over 1048576 bytes"),
        ("mine -o ssl://u@127.0.0.1:1 --tls-cert /dev/zero".into(), "over 1048576 bytes"),
        (format!("{farm} --passphrase-file /dev/zero"), "over 1048576 bytes"),
        ("mine --local -d cpu -t 1025".into(), "from 1 to 1024"),
        ("mine --local --launch-ms 2001".into(), "from 1 to 2000"),
        ("mine --local --intensity 32".into(), "from 8 to 31"),
        ("mine --local --time-limit 1e300".into(), "to 100000000 seconds"),
        (format!("solve {GENESIS} --count {huge}0"), "below 2^64"),
        (format!("bench -a ethash -d cpu --height {huge}"), "the last is 2047"),
        (format!("{solo} {ADDRESS} --coinbase-sig {}", "x".repeat(76)), "may have 75"),
        (format!("{solo} {}", "1".repeat(100_000)), "too long"),
        (
            format!("plot create --id 1 --size 1000T --file-size 256K -d cpu {folder}"),
            "over 100000 files",
        ),
        (
            format!("plot create --id 1 --start {huge} --nonces 2 -d cpu {folder}"),
            "past the last nonce",
        ),
    ] {
        timed(refusal, || drop(capped(&arguments).finish().exits(2).says(refusal)));
    }
}

#[test]
fn an_endless_cookie_is_refused() {
    let node = RpcServer::start(|_| status(401, ""));
    let miner = capped(&arguments(&node, "--cookie /dev/zero"));
    timed("a cookie", || miner.wait_for("cookie /dev/zero: it has over 65536 bytes"));
}

#[test]
fn the_largest_multiplier_that_fits_an_argument_is_refused_before_any_test_of_it() {
    let header = format!("{}{}{}", "00".repeat(72), "00000006", "00".repeat(4));
    // Half of all headers have a hash that is large enough.
    let is_usable = |header: &String| sha256d(&hex::decode(header).unwrap())[31] >= 0x80;
    let mut headers = (0..=255).map(|first| format!("{first:02x}{}", &header[2..]));
    let header = headers.find(is_usable).unwrap();
    let multiplier = "11".repeat(65_000);
    timed("a multiplier of 65,000 bytes", || {
        let verify = capped(&format!("verify -a primecoin --json {header}fde8fd{multiplier}"));
        let report = verify.finish().exits(1).last();
        assert!(report["reason"].as_str().unwrap().contains("too big"), "{report}");
    });
}

#[test]
fn a_pool_that_passes_each_limit_is_refused_and_then_mined_for_again() {
    let pool = Pool::new();
    let options = "-u rig -d cpu -t 1 --retry-delay 0.01 --timeout 600";
    let miner = capped(&format!("mine -o {} {options}", pool.address()));
    let call = |method: &str, params: &str| {
        format!("{{\"id\":null,\"method\":\"mining.{method}\",\"params\":{params}}}\n")
    };
    let notify = |id: &str, levels: usize| {
        let hash = "11".repeat(32);
        let word = "1a00ffff";
        let params = json!([id, hash, "01", "02", vec![&hash; levels], word, word, word, true]);
        call("notify", &params.to_string())
    };

    let mut client = pool.accept().start();
    for (line, refusal) in [
        (call("notify", &nested(500_000)), "recursion limit exceeded"),
        (call("notify", &dense(MIB - 100)), "bad message from the pool: mining.notify"),
        (notify(&"j".repeat(257), 0), "the job id has over 256 bytes"),
        (notify("deep", 33), "the merkle branch has 33 levels"),
    ] {
        provokes(&miner, refusal, || assert!(client.write(line.as_bytes())));
    }
    let longest_id = "j".repeat(256);
    client.coinbase_tail = vec![0xee; MIB / 2 - 1000];
    client.job(&longest_id, true);
    client.accept_until(&longest_id);
    drop(client);

    for (lines, refusal) in [
        ("a".repeat(MIB + 1), "over 1 MiB"),
        (call("set_extranonce", r#"["00",33]"#), "must be from 0 to 32"),
        (call("set_extranonce", r#"["00",1e18]"#), "must be from 0 to 32"),
        (call("set_difficulty", "[0]").repeat(20), "must be above zero"),
    ] {
        let mut client = pool.accept().start();
        provokes(&miner, refusal, || {
            client.write(lines.as_bytes());
            while client.share().is_some() {}
        });
    }
    pool.accept().start().accept_share().unwrap();
    miner.signal("TERM").exits(0);
}

/// Reads a request, since a socket that is closed with some of it unread loses its answer.
fn next_request(server: &Pool) -> TcpStream {
    let socket = server.accept_socket();
    let mut reader = BufReader::new(&socket);
    let mut length = 0;
    for line in (&mut reader).lines().map(Result::unwrap).take_while(|line| !line.is_empty()) {
        let value = line.to_lowercase().strip_prefix("content-length: ").map(str::parse);
        length = value.map_or(length, Result::unwrap);
    }
    reader.read_exact(&mut vec![0; length]).unwrap();
    socket
}

#[test]
fn an_answer_past_its_limit_is_cut_off_whether_or_not_it_gives_its_length() {
    let plots = folder();
    sparse_plots(&plots, 1);
    for (options, mib) in [
        (format!("--coinbase-addr {ADDRESS} -d cpu -t 1"), MAX_ANSWER_MIB),
        (format!("-a signum --plots {}", plots.path().display()), 1),
    ] {
        let server = Pool::new();
        let pace = "--retry-delay 0.01 --timeout 600";
        let miner = capped(&format!("mine -o http://{} {options} {pace}", server.address()));
        let refusal = format!("the answer is over {mib} MiB");
        for length in ["Content-Length: 1000000000000\r\n", ""] {
            let mut socket = next_request(&server);
            let spaces = vec![b' '; MIB];
            provokes(&miner, &refusal, || {
                write!(socket, "HTTP/1.1 200 OK\r\n{length}\r\n").unwrap();
                assert!((0..1000).any(|_| socket.write_all(&spaces).is_err()));
            });
        }
        next_request(&server);
        miner.signal("TERM").exits(0);
    }
}

#[test]
fn an_answer_that_is_deep_or_dense_is_refused_without_being_built() {
    let solo = format!("--coinbase-addr {ADDRESS}");
    let largest = MAX_ANSWER_MIB * MIB - 100;
    for (options, answer, refusal) in [
        (solo.as_str(), nested(largest / 2), "malformed"),
        (solo.as_str(), dense(largest), "malformed"),
        ("-a ethash", dense(largest), "the answer is over 1 MiB"),
        ("-a ethash", nested(500_000), "recursion limit exceeded"),
    ] {
        let answer = format!("{{\"error\":null,\"result\":{answer}}}");
        let node = RpcServer::start(move |call| match call.method.as_str() {
            "getblockchaininfo" => result(json!({ "chain": "regtest" })),
            _ => status(200, &answer),
        });
        let pace = "-d cpu -t 1 --retry-delay 600 --timeout 600";
        let miner = capped(&format!("mine -o http://{} {options} {pace}", node.address()));
        timed(refusal, || miner.wait_for(refusal));
        miner.signal("TERM").exits(0);
    }
}

#[test]
fn the_largest_template_is_mined_with_every_transaction() {
    const COUNT: usize = 30_000;
    let data =
        |nth: usize| format!("{nth:08x}{}", "ab".repeat((MAX_ANSWER_MIB * MIB / COUNT - 100) / 2));
    let transaction = |nth| json!({ "data": data(nth), "txid": format!("{nth:064x}") });
    let transactions = Vec::from_iter((0..COUNT).map(transaction));
    let chain =
        Chain::new(json!({ "transactions": transactions, "capabilities": [], "longpollid": null }));
    let node = chain.serve();
    // On a slow machine, the next template is fetched while the block is being made.
    let mut mine = limited(&caps(1024, 1024), &arguments(&node, "--blocks 1 --timeout 600"));
    Miner::spawn(&mut mine).finish().exits(0);
    let block = node.calls("submitblock").remove(0).params;
    assert!(block[0].as_str().unwrap().ends_with(&String::from_iter((0..COUNT).map(data))));
    assert_eq!(chain.height(), 1);
}

#[test]
fn each_listener_outlasts_deep_requests_and_more_clients_than_it_has_descriptors_for() {
    let listeners =
        ["api-bind", "cgminer-api", "claymore-api"].map(|flag| format!("--{flag} 127.0.0.1:0"));
    let mine = format!("mine --local -d cpu -t 1 {}", listeners.join(" "));
    let miner = Miner::spawn(&mut limited(&caps(256, 256), &mine));
    let ports @ [web, cgminer, claymore] =
        ["web page is at", "cgminer API is at", "Claymore API is at"]
            .map(|words| miner.port_after(words));
    let deep = format!("{{\"command\":{}}}", nested(8000));
    for (port, refusal) in [(cgminer, "Invalid JSON"), (claymore, "Invalid request")] {
        timed(refusal, || wait_until(refusal, || exchange(port, &[&deep], true).contains(refusal)));
    }

    // The last to come is turned away while Claymore's first clients may still idle.
    let connect = |port| TcpStream::connect(("127.0.0.1", port)).unwrap();
    let clients = Vec::from_iter(ports.iter().flat_map(|&port| [port; 100]).map(connect));
    let last = clients.last().unwrap();
    last.set_read_timeout(Some(PATIENCE / 4)).unwrap();
    assert_eq!(last.peek(&mut [0]).unwrap(), 0);
    drop(clients);
    wait_until("the page answers", || get(web, "/api/v1/status", "").0 == 200);
    let answers = |port, request, answer| exchange(port, &[request], true).contains(answer);
    wait_until("cgminer's answers", || answers(cgminer, "version", "VERSION"));
    wait_until("Claymore's answers", || answers(claymore, r#"{"method":"miner_ping"}"#, "pong"));
    miner.signal("TERM").exits(0);
}

/// They hold nothing but zeros.
fn sparse_plots(folder: &tempfile::TempDir, count: usize) {
    for nth in 0..count {
        sparse_plot(folder.path(), &format!("1_{nth}_1"), 1);
    }
}

#[test]
fn ten_thousand_plots_are_listed_and_farmed_with_a_thousand_descriptors() {
    let folder = folder();
    let node = Node::start(Value::Null);
    sparse_plots(&folder, 10_000);
    let folder = folder.path().display();
    let lines = capped(&format!("plot list --json {folder}")).finish().exits(0).lines();
    assert_eq!(lines.iter().filter(|line| line["state"] == "finished").count(), 10_000);

    node.begin_round(1);
    // No deadline is this short, so the zeros are not taken for damage.
    let options = "--target-deadline 1 --poll-interval 0.02 --timeout 600";
    let miner = capped(&format!("mine -a signum -o {} --plots {folder} {options}", node.url()));
    for round in 1..=2 {
        wait_until("all are read", || miner.times_said("scanned 2.441 GiB") == round);
        node.begin_round(2);
    }
    miner.signal("TERM").exits(0).says("plots: 10000").never_says("could not read");
}

#[test]
#[ignore = "needs Python"]
fn the_scale_benchmark_measures_every_row_that_the_manual_states() {
    let mut script =
        Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/scale_benchmark.py"));
    let report = run_command(script.arg(env!("CARGO_BIN_EXE_orecart"))).exits(0).stdout;
    let counts = ["s of CPU", "too large"].map(|words| report.matches(words).count());
    assert_eq!(counts, [9, 1], "{report}");
}
