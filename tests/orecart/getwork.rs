//! The legacy getwork call, against a mock: no current node has it.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use serde_json::json;

use crate::support::http::{Answer, Call, RpcServer, error, header, result};
use crate::support::miner::{Miner, run};
use crate::support::{GENESIS, reversed_hex, sha256d, wait_until};

const EASY: &str = "0003ffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff";
const IMPOSSIBLE: &str = "0000000000000000000000000000000000000000000000000000000000000001";

fn swap_words(bytes: &[u8]) -> Vec<u8> {
    bytes.chunks(4).flat_map(|word| word.iter().rev()).copied().collect()
}

/// The genesis header, on another parent.
fn work(parent: u8, target: &str) -> Answer {
    let mut data = hex::decode(format!("{GENESIS}80{}0280", "00".repeat(45))).unwrap();
    data[4] = parent;
    let target = reversed_hex(&hex::decode(target).unwrap());
    result(json!({ "data": hex::encode(swap_words(&data)), "target": target }))
}

fn server(answer: impl Fn(&Call) -> Answer + Send + Sync + 'static) -> RpcServer {
    RpcServer::start(move |call| {
        if call.method == "getwork" { answer(call) } else { error(-32601, "Method not found") }
    })
}

fn mine(server: &RpcServer, options: &str) -> String {
    format!(
        "mine -o http://rig:x@{} -d cpu -t 2 --retry-delay 0.01 --json {options}",
        server.address()
    )
}

/// The submitted headers, which must be well formed, distinct and good enough.
fn headers(server: &RpcServer) -> Vec<Vec<u8>> {
    let submissions = server
        .calls("getwork")
        .into_iter()
        .filter_map(|call| call.params[0].as_str().map(String::from));
    let headers = Vec::from_iter(submissions.map(|data| {
        assert_eq!((data.len(), &data[160..168], &data[248..]), (256, "00000080", "80020000"));
        swap_words(&hex::decode(&data[..160]).unwrap())
    }));
    assert!(headers.iter().all(|header| reversed_hex(&sha256d(header)).as_str() <= EASY));
    assert_eq!(HashSet::<_>::from_iter(&headers).len(), headers.len());
    headers
}

#[test]
fn getwork_is_chosen_when_there_are_no_templates_and_shows_reject_reasons() {
    let submissions = AtomicU8::new(0);
    let server =
        server(move |call| match call.params.get(0).map(|_| submissions.fetch_add(1, Relaxed)) {
            None => work(0, EASY),
            Some(0) => result(json!(false)).with_header(header("X-Reject-Reason", "pool is full")),
            Some(1) => result(json!(null)),
            Some(_) => result(json!(true)),
        });
    assert_eq!(
        run(&mine(&server, "--shares 30")).exits(0).says("pool is full").counts(),
        [30, 2, 0]
    );
    assert_eq!(headers(&server).len(), 32);
    assert!(
        server.calls("getwork")[0].header("X-Mining-Extensions").unwrap().contains("rollntime")
    );
}

#[test]
fn a_long_poll_replaces_the_work() {
    let is_news = Arc::new(AtomicU8::new(0));
    let news = is_news.clone();
    let server = server(move |call| match (call.params.get(0), call.path.as_str()) {
        (Some(_), _) => result(json!(true)),
        (None, "/poll") => {
            wait_until("there is news", || news.swap(0, Relaxed) == 1);
            work(7, EASY)
        }
        (None, _) => work(0, IMPOSSIBLE).with_header(header("X-Long-Polling", "/poll")),
    });
    let miner = Miner::start(&mine(&server, "--shares 2"));
    miner.wait_for("job");
    is_news.store(1, Relaxed);
    miner.finish().exits(0);
    assert!(headers(&server).iter().all(|header| header[4] == 7));
}

#[test]
fn the_login_is_never_sent_to_another_hosts_long_poll() {
    let stranger = server(|_| work(7, EASY));
    let elsewhere = format!("http://{}/poll", stranger.address().replace("127.0.0.1", "localhost"));
    let server =
        server(move |_| work(0, IMPOSSIBLE).with_header(header("X-Long-Polling", &elsewhere)));
    let _miner = Miner::start(&mine(&server, ""));
    wait_until("the miner polls instead", || server.calls("getwork").len() > 2);
    assert!(stranger.calls("getwork").is_empty());
}
