//! Decred through the binary: solo against a stand-in for dcrd, and pooled as dcrpool does it.

use std::collections::HashSet;
use std::io::{Read, Write};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use blake_hash::{Blake256, Digest};
use rcgen::{PKCS_ECDSA_P256_SHA256 as P256, PKCS_ECDSA_P521_SHA512 as P521};
use serde_json::{Value, json};

use crate::commands::assert_real_headers;
use crate::support::dcrd::{Dcrd, State, result};
use crate::support::miner::{Miner, command, run};
use crate::support::pool::Pool;
use crate::support::reversed_hex;
use crate::support::tls::Identity;
use crate::vectors::{self, text};

const SIMNET: u32 = 0x1214_1c16;

/// BLAKE3 work that about one hash in 256 solves.
fn work(height: u32) -> Vec<u8> {
    let mut data = [vec![height as u8; 116], vec![0; 76]].concat();
    data[116..120].copy_from_slice(&0x2000_ffff_u32.to_le_bytes());
    data[128..132].copy_from_slice(&height.to_le_bytes());
    data
}

/// Answers for a simnet chain that starts at height 1.
fn simnet() -> impl Fn(&State, &Value) -> String + Send + Sync {
    let height = AtomicU32::new(1);
    move |state, request| match (text(&request["method"]), request["params"][0].as_str()) {
        ("getcurrentnet", _) => result(json!(SIMNET)),
        // It knows the parents that `work` names.
        ("getblockheader", Some(name)) => {
            let tip = height.load(Relaxed);
            match (1..=tip).find(|&child| name == hex::encode([child as u8; 32])) {
                Some(child) => result(json!({ "confirmations": tip - child + 1 })),
                None => json!({ "error": { "code": -5, "message": "not found" } }).to_string(),
            }
        }
        (_, None) => result(json!({ "data": hex::encode(work(height.load(Relaxed))) })),
        (_, Some(solved)) => {
            let solved = hex::decode(solved).unwrap();
            let given = work(height.load(Relaxed));
            let is_good = solved[..140] == given[..140]
                && solved[176..] == given[176..]
                && blake3::hash(&solved[..180]).as_bytes()[31] == 0;
            if is_good {
                // News that is already out of date comes first.
                let old = height.fetch_add(1, Relaxed);
                let push = |height| {
                    json!({ "method": "work", "params": [hex::encode(work(height)), "", "newparent"], "id": null }).to_string()
                };
                state.pushes.lock().extend([push(old), push(old + 1)]);
            }
            result(json!(is_good))
        }
    }
}

fn mine(node: &Dcrd, options: &str) -> Miner {
    let mut command = command(&format!(
        "mine -o https://rig:hunter2@127.0.0.1:{} -d cpu --json --retry-delay 0.01 {options}",
        node.port
    ));
    command.arg("--rpccert").arg(node.home.path().join(".dcrd/rpc.cert"));
    Miner::spawn(&mut command)
}

#[test]
fn work_is_pushed_over_the_websocket_behind_either_curve() {
    let mut extra_data = HashSet::new();
    for curve in [&P256, &P521] {
        let node = Dcrd::start(curve, true, simnet());
        let output = mine(&node, "-a decred --blocks 10 --protocol-dump")
            .finish()
            .exits(0)
            .never_says("hunter2");
        let (submitted, fetches) = node.getwork_calls();
        assert_eq!((output.counts(), submitted.len(), fetches), ([10, 0, 0], 10, 1));
        output.says(&format!(
            "block {}",
            reversed_hex(&Blake256::digest(&hex::decode(&submitted[9][..360]).unwrap()))
        ));
        extra_data.extend(submitted.iter().map(|data| data[288..304].to_owned()));
    }
    assert_eq!(extra_data.len(), 20);
}

#[test]
fn gominers_line_for_a_node_mines() {
    let node = Dcrd::start(&P256, true, simnet());
    let line = format!(
        "-a decred --simnet -u rig -P hunter2 -s 127.0.0.1:{} --blocks 1 --json -c",
        node.port
    );
    let miner = Miner::spawn(command(&line).arg(node.home.path().join(".dcrd/rpc.cert")));
    assert_eq!(miner.finish().exits(0).counts(), [1, 0, 0]);
}

#[test]
fn a_block_outlives_a_killed_miner() {
    let chain = simnet();
    let submissions = AtomicU32::new(0);
    let node = Dcrd::start(&P256, true, move |state, request| {
        let is_submission = request["method"] == "getwork" && request["params"][0].is_string();
        if is_submission && submissions.fetch_add(1, Relaxed) == 0 {
            return json!({ "error": { "code": -9, "message": "no peers" } }).to_string();
        }
        chain(state, request)
    });
    let start = |options: &str| {
        let mut command = command(&format!(
            "mine -a decred -o https://rig:hunter2@127.0.0.1:{} -d cpu --json {options}",
            node.port
        ));
        command.arg("--rpccert").arg(node.home.path().join(".dcrd/rpc.cert"));
        Miner::spawn(command.arg("--block-dir").arg(node.home.path()))
    };
    start("--retry-delay 1000").wait_for("it is safe in");
    let output = start("--blocks 1").finish().exits(0).says("accepted a block that an earlier run");
    let (submitted, _) = node.getwork_calls();
    assert_eq!((output.counts(), submitted.len(), &submitted[1]), ([1, 0, 0], 3, &submitted[0]));
}

#[test]
#[cfg(target_os = "linux")]
fn the_local_nodes_certificate_does_not_shut_a_remote_node_out() {
    let local = Dcrd::start(&P256, true, simnet());
    let remote = Identity::new(false);
    let proxy = Pool::new();
    // Through a proxy, any host is remote.
    let mut mine = command(&format!(
        "mine -a decred -d cpu -t 1 -o https://rig:x@localhost -x http://{}",
        proxy.address()
    ));
    let _miner = Miner::spawn(
        mine.env("HOME", local.home.path()).env("SSL_CERT_FILE", remote.authority.path()),
    );
    let mut socket = proxy.accept_socket();
    assert_ne!(socket.read(&mut [0; 4096]).unwrap(), 0);
    socket.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
    let mut method = [0; 4];
    remote.accept(socket).read_exact(&mut method).unwrap();
    assert_eq!(&method, b"POST");
}

#[test]
fn without_a_websocket_work_is_polled_and_passing_states_are_waited_out() {
    let chain = simnet();
    let calls = AtomicU32::new(0);
    let node = Dcrd::start(&P256, false, move |state, request| {
        let is_getwork = request["method"] == "getwork";
        match is_getwork.then(|| [-9, -10, -1].get(calls.fetch_add(1, Relaxed) as usize)).flatten()
        {
            Some(code) => json!({ "error": { "code": code, "message": "not yet" } }).to_string(),
            None => chain(state, request),
        }
    });
    let output = mine(&node, "-a decred-blake3 --blocks 3")
        .finish()
        .exits(0)
        .says("polling")
        .says("not yet (code -10)");
    assert_eq!(output.counts(), [3, 0, 0]);
}

#[test]
#[cfg(target_os = "linux")]
fn the_certificate_is_found_at_dcrds_usual_place_and_no_other_will_do() {
    let node = Dcrd::start(&P256, true, simnet());
    let other = Dcrd::start(&P256, true, simnet());
    let start = |home: &Dcrd, password: &str| {
        let arguments = format!(
            "mine -a decred -o wss://127.0.0.1:{}/ws -u rig -p {password} -d cpu --blocks 1",
            node.port
        );
        Miner::spawn(command(&arguments).env("HOME", home.home.path()))
    };
    start(&other, "hunter2").wait_for("certificate is not trusted");
    start(&node, "wrong").wait_for("refused the login");
    assert!(node.state.requests.lock().is_empty());
    start(&node, "hunter2").finish().exits(0);
}

#[test]
fn work_that_does_not_fit_the_settings_names_the_cause() {
    let node = Dcrd::start(&P256, true, simnet());
    mine(&node, "-a decred-blake256").finish().exits(2).says("the work is for decred-blake3");
    mine(&node, "-a decred --network testnet").finish().exits(2).says("the node is on simnet");
    mine(&node, "-a decred --network signet").finish().exits(2).says("no network \"signet\"");
    mine(&node, "-a decred --coinbase-addr Ss").finish().exits(2).says("--miningaddr");
    let short = Dcrd::start(&P256, true, |_, request| {
        result(if request["method"] == "getwork" {
            json!({ "data": "00".repeat(128) })
        } else {
            json!(SIMNET)
        })
    });
    mine(&short, "-a decred").wait_for("256 hex digits, and Decred's has 384");

    let simnet_header = hex::encode(&work(5)[..180]);
    run(&format!("verify -a decred {simnet_header}")).exits(2).says("add --network");
    run(&format!("verify -a decred {}", &simnet_header[2..])).exits(2).says("not 358");
    let too_easy =
        run(&format!("verify -a decred-blake3 --network testnet --json {simnet_header}")).exits(1);
    assert_eq!(too_easy.last()["reason"], "the bits are too easy for testnet");
}

#[test]
fn a_pool_gets_valid_shares_within_its_rate_limit() {
    let pool = Pool::new();
    let header = work(7);
    let options = "--network simnet --user-agent cpuminer/1.0.0 --shares 8 --json";
    let miner =
        Miner::start(&format!("mine -a decred -o {} -u rig -d cpu -t 1 {options}", pool.address()));
    let mut client = pool.accept();
    let subscribe = client.read().unwrap();
    assert_eq!(
        (text(&subscribe["method"]), &subscribe["params"]),
        ("mining.subscribe", &json!(["cpuminer/1.0.0"]))
    );
    client.reply(&subscribe, json!([[], "aabbccdd", 4]));
    let authorize = client.expect("mining.authorize").unwrap();
    client.reply(&authorize, json!(true));

    let began = Instant::now();
    let [version, parent, body] = [0..4, 4..36, 36..180].map(|place| hex::encode(&header[place]));
    client.call("mining.set_difficulty", json!([2048]));
    client.call("mining.notify", json!(["job", parent, body, "", [], version, "", "", true]));
    let mut hashes = HashSet::new();
    while let Some(share) = client.expect("mining.submit") {
        let [extranonce, time, nonce] =
            [2, 3, 4].map(|nth| hex::decode(text(&share["params"][nth])).unwrap());
        let solved = [
            &header[..136],
            &time,
            &nonce,
            &[0xaa, 0xbb, 0xcc, 0xdd],
            &extranonce,
            &header[152..180],
        ]
        .concat();
        let hash = reversed_hex(blake3::hash(&solved).as_bytes());
        assert!(hash.starts_with("000") && hashes.insert(hash), "{share}");
        client.reply(&share, json!(true));
    }
    assert!(began.elapsed().as_millis() >= 7 * 200);
    assert_eq!(miner.finish().exits(0).counts(), [8, 0, 0]);
}

#[test]
#[ignore = "needs ORECART_VECTORS"]
fn vectors_of_real_headers_on_the_cpu() {
    assert_real_headers("decred/headers.json", "cpu");
    for case in vectors::list("decred/headers.json") {
        let arguments = format!(
            "verify -a decred --json --network {} {}",
            text(&case["network"]),
            text(&case["header"])
        );
        let report = run(&arguments).last();
        assert_eq!(
            [&report["valid"], &report["hash"], &report["block_hash"]],
            [&case["meets_target"], &case["hash"], &case["block_hash"]]
        );
    }
}

#[test]
#[ignore = "needs an OpenCL device and ORECART_VECTORS"]
fn opencl_vectors_of_real_headers() {
    assert_real_headers("decred/headers.json", "0");
}

#[test]
#[ignore = "needs ORECART_VECTORS"]
fn vectors_of_dcrd_sessions() {
    let recording = vectors::load("decred/getwork.json");
    for network in ["simnet", "regnet"] {
        let exchanges = recording[network]["exchanges"].as_array().unwrap().clone();
        let exchange = move |note: &str| {
            exchanges.iter().find(|exchange| exchange["note"] == note).unwrap().clone()
        };
        let parse = |line: &Value| serde_json::from_str::<Value>(text(line)).unwrap();
        let offered = parse(&exchange("get work")["response"])["result"]["data"].clone();
        let pushed = parse(&exchange("pushed after the block")["received"][0])["params"][0].clone();
        let accepted = parse(&exchange("solved: accepted")["request"])["params"][0].clone();
        let tip = parse(&exchange("tip is the BLAKE-256 hash of the solved header")["response"])["result"].clone();

        // From the recorded extra data, the search finds the very submission that dcrd took.
        let header = &text(&accepted)[..360];
        let nonce = u32::from_str_radix(&text(&accepted)[280..288], 16).unwrap().swap_bytes();
        let unsolved = format!("{}00000000{}", &header[..280], &text(&accepted)[288..]);
        assert_eq!(
            run(&format!("solve -a decred -d cpu --json --start {nonce} {unsolved}"))
                .exits(0)
                .last()["header"],
            header
        );
        assert_eq!(
            run(&format!("verify -a decred --json {}", text(&accepted))).exits(0).last()["block_hash"],
            tip
        );

        let node = Dcrd::start(&P256, true, move |state, request| {
            let note = match (text(&request["method"]), request["params"].get(0)) {
                ("getcurrentnet", _) => "network magic",
                (_, None) => "get work",
                (_, Some(_)) => {
                    state
                        .pushes
                        .lock()
                        .push(text(&exchange("pushed after the block")["received"][0]).into());
                    "solved: accepted"
                }
            };
            text(&exchange(note)["response"]).into()
        });
        mine(&node, &format!("-a decred --network {network} --blocks 2")).finish().exits(0);
        let (submitted, _) = node.getwork_calls();
        assert_eq!(submitted.len(), 2);
        for (ours, theirs) in submitted.iter().zip([text(&offered), text(&pushed)]) {
            assert_eq!((&ours[..280], &ours[352..]), (&theirs[..280], &theirs[352..]));
            let header = hex::decode(&ours[..360]).unwrap();
            let hash = if network == "simnet" {
                *blake3::hash(&header).as_bytes()
            } else {
                Blake256::digest(&header).into()
            };
            assert!(reversed_hex(&hash).as_str() < "7fffff");
        }
    }
}
