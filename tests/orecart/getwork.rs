//! The legacy getwork call, against a mock: no current node has it.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use serde_json::json;

use crate::support::http::{Answer, Call, RpcServer, error, header, result, status};
use crate::support::miner::{Miner, command, run};
use crate::support::{GENESIS, reversed_hex, sha256d, wait_until};

const EASY: &str = "0003ffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff";
const IMPOSSIBLE: &str = "0000000000000000000000000000000000000000000000000000000000000001";

fn swap_words(bytes: &[u8]) -> Vec<u8> {
    bytes.chunks(4).flat_map(|word| word.iter().rev()).copied().collect()
}

/// The genesis header, on another parent.
fn work(parent: u8, target: &str) -> Answer {
    work_with(|header| header[4] = parent, target)
}

fn work_with(change: impl FnOnce(&mut [u8]), target: &str) -> Answer {
    let mut data = hex::decode(format!("{GENESIS}80{}0280", "00".repeat(45))).unwrap();
    change(&mut data);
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

#[test]
fn a_saved_block_goes_to_each_server_on_its_parent_until_one_takes_it_or_it_is_old() {
    let folder = tempfile::tempdir().unwrap();
    let start = |server| Miner::spawn(command(&mine(server, "--block-dir")).arg(folder.path()));
    let deaf = server(|call| {
        if call.params.get(0).is_some() {
            return status(503, "");
        }
        // At these bits every share is a block.
        work_with(|header| header[72..76].copy_from_slice(&0x207f_ffff_u32.to_le_bytes()), EASY)
    });
    start(&deaf).wait_for("it is safe in");
    let mut files = std::fs::read_dir(folder.path().join("sha256d")).unwrap();
    let file = files.next().unwrap().unwrap().path();
    let block = std::fs::read_to_string(&file).unwrap();

    let judge = |parent, verdict: bool| {
        server(move |call| match call.params.get(0) {
            Some(_) => result(json!(verdict)),
            None => work(parent, IMPOSSIBLE),
        })
    };
    let [ahead, stranger, maker] = [judge(1, true), judge(0, false), judge(0, true)];
    let times_sent = |server| {
        start(server).wait_for("job");
        let calls = RpcServer::calls(server, "getwork");
        calls.iter().filter(|call| call.params[0] == block.trim()).count()
    };
    assert_eq!([&ahead, &stranger, &maker].map(times_sent), [0, 1, 1]);
    assert!(!file.exists());

    std::fs::write(&file, &block).unwrap();
    let long_ago = std::time::SystemTime::now() - std::time::Duration::from_secs(601);
    std::fs::File::options().write(true).open(&file).unwrap().set_modified(long_ago).unwrap();
    assert_eq!(times_sent(&stranger), 2);
    assert!(file.with_extension("refused").exists());
}
