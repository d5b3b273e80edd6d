//! KawPoW and its relatives: the commands, a real pool server, and nodes whose seals are judged.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use serde_json::{Value, json};

use crate::counterparts::start_foundation_stratum;
use crate::ethash::assert_vectors_hold;
use crate::support::http::{RpcServer, error, result, status};
use crate::support::miner::{Miner, command, run, run_command};
use crate::support::pool::Pool;
use crate::support::progpow::{ADDRESS, Chain, JUDGE};
use crate::support::wait_until;
use crate::vectors::text;

const FILES: [&str; 6] = [
    "ethash/kawpow.json",
    "kawpow/ravencoin.json",
    "kawpow/firopow.json",
    "kawpow/evrprogpow.json",
    "kawpow/meowpow.json",
    "kawpow/progpowz.json",
];
const ZEROS: &str = "0000000000000000000000000000000000000000000000000000000000000000";

fn solo(chain: &Chain, node: &RpcServer) -> String {
    let address = if chain.algorithm == "firopow" {
        format!("--coinbase-addr {ADDRESS}")
    } else {
        String::new()
    };
    format!(
        "mine -a {} -d cpu -t 1 --json --retry-delay 0.05 -o http://u:p@{} {address}",
        chain.algorithm,
        node.address()
    )
}

#[test]
#[ignore = "needs ORECART_VECTORS"]
fn vectors_of_progpow_blocks_verify_and_are_found_again() {
    assert_vectors_hold(&FILES, "00000000");
}

#[test]
fn each_coin_mines_a_practice_chain_under_its_own_name() {
    for coin in ["Ravencoin", "firo", "evrmore", "meowcoin", "ZANO"] {
        let output = run(&format!("mine --local -a {coin} -d cpu -t 1 --blocks 1 --json"));
        assert_eq!(output.exits(0).counts(), [1, 0, 0]);
    }
}

#[test]
fn bad_progpow_arguments_name_their_fault() {
    let header = format!("{ZEROS} --target ff");
    let node = "-o http://u:p@127.0.0.1:1";
    for (arguments, cause) in [
        (format!("solve -a kawpow {header}"), "--height is missing"),
        (format!("solve -a kawpow {header} --height 15360000"), "the last is 2047"),
        (format!("solve -a firopow {header} --height 4294967296"), "does not fit"),
        (format!("solve -a firopow {header} --height 1 --network mordor"), "not mainnet"),
        ("bench -a meowpow -d cpu --height 3840000".into(), "epoch 2048"),
        (format!("mine -a meowcoin {node}"), "only for a pool"),
        (format!("mine -a zano {node}"), "--stratum"),
        (format!("mine -a firo {node}"), "add --coinbase-addr"),
        (format!("mine -a kawpow {node} --coinbase-addr {ADDRESS}"), "-miningaddress"),
    ] {
        run(&arguments).exits(2).says(cause);
    }
}

#[test]
fn a_node_that_gives_no_work_for_this_variant_names_the_cause() {
    let template = json!({ "height": 1_320_000, "previousblockhash": ZEROS, "bits": "207fffff" });
    let mut of_firo = template.clone();
    (of_firo["pprpcheader"], of_firo["pprpcepoch"]) = (json!(ZEROS), json!(650));
    for (template, cause) in
        [(template, "-miningaddress"), (of_firo, "try -a firopow"), (Value::Null, "Quai")]
    {
        let node = RpcServer::start(move |_| match &template {
            Value::Null => {
                error(-32601, "the method getblocktemplate does not exist/is not available")
            }
            template => result(template.clone()),
        });
        run(&format!("mine -a kawpow -d cpu -o http://u:p@{}", node.address()))
            .exits(2)
            .says(cause);
    }
}

#[test]
#[ignore = "needs Node.js, foundation-stratum and a C++ compiler"]
fn foundation_stratum_accepts_kawpow_and_firopow_shares_across_an_epoch() {
    // kawpowminer's form, and that of pools' help pages.
    for (algorithm, login) in [
        ("kawpow", "-P stratum+tcp://WALLET.rig:x@POOL"),
        ("firopow", "-o POOL -u WALLET.rig -p x"),
    ] {
        let chain = Chain::new(algorithm);
        let node = chain.serve();
        let node_port = node.address().replace("127.0.0.1:", "");
        let (_pool, port) = start_foundation_stratum(&[
            &node_port,
            "u",
            "p",
            ADDRESS,
            algorithm,
            JUDGE.to_str().unwrap(),
        ]);
        let login = login.replace("WALLET", ADDRESS).replace("POOL", &format!("127.0.0.1:{port}"));
        // One at a time, since the pool's check takes a second here.
        while chain.blocks_mined() < 4 {
            let output = run(&format!("mine -a {algorithm} -d cpu -t 1 {login} --shares 1 --json"));
            assert_eq!(output.exits(0).counts(), [1, 0, 0]);
        }
    }
}

#[test]
#[ignore = "needs foundation-stratum's hash code and a C++ compiler"]
fn foundation_stratums_hash_code_accepts_solo_blocks_across_an_epoch() {
    for chain in ["kawpow", "firopow"].map(Chain::new) {
        let node = chain.serve();
        assert_eq!(
            run(&format!("{} --blocks 4", solo(&chain, &node))).exits(0).counts(),
            [4, 0, 0]
        );
        assert_eq!(chain.blocks_mined(), 4);
    }
}

#[test]
#[ignore = "needs foundation-stratum's hash code and a C++ compiler"]
fn foundation_stratums_hash_code_accepts_a_block_that_outlived_its_miner() {
    static IS_BUSY: AtomicBool = AtomicBool::new(true);
    let chain = Chain::new("kawpow");
    let served = chain.clone();
    let node =
        RpcServer::start(move |call| match call.method == "pprpcsb" && IS_BUSY.load(Relaxed) {
            true => status(503, "Work queue depth exceeded"),
            false => served.answer(call),
        });
    let folder = tempfile::tempdir().unwrap();
    let mine = || {
        let mut miner = command(&format!("{} --blocks 1", solo(&chain, &node)));
        miner.env("ORECART_BLOCK_DIR", folder.path());
        miner
    };
    let miner = Miner::spawn(&mut mine());
    wait_until("the block is offered again", || node.calls("pprpcsb").len() > 1);
    drop(miner);
    IS_BUSY.store(false, Relaxed);
    let sent = node.calls("pprpcsb");
    run_command(&mut mine()).exits(0);
    assert_eq!(node.calls("pprpcsb")[sent.len()].params, sent[0].params);
    assert!(chain.blocks_mined() >= 1);
}

#[test]
fn zano_is_mined_over_eth_proxy_with_the_height_in_the_job() {
    let pool = Pool::new();
    let miner = Miner::start(&format!(
        "mine -a zano -d cpu -t 1 --json --shares 1 -o {} -u miner",
        pool.address()
    ));
    let mut client = pool.accept();
    let login = client.read().unwrap();
    assert_eq!([&login["method"], &login["params"][0]], ["eth_submitLogin", "miner"]);
    client.reply(&login, json!(true));
    // The node has not synchronised, and then pushes work with no id.
    let request = client.expect("eth_getWork").unwrap();
    client.reply(&request, json!([]));
    let [header, target] = ["5a".repeat(32), format!("{:0<64}", "0f")];
    let work = [&header, ZEROS, &target, "00000000000000c8"].map(|digits| format!("0x{digits}"));
    client.send(&json!({ "jsonrpc": "2.0", "result": work }));
    let share = client.expect("eth_submitWork").unwrap();
    let nonce = u64::from_str_radix(&text(&share["params"][0])[2..], 16).unwrap();
    let cache = orecart::ProgPowCache::new(orecart::ProgPow::ProgPowZ, 200).unwrap();
    let proof = cache.hash(200, &[0x5a; 32], nonce).unwrap();
    assert!(
        hex::encode(proof.hash) <= target
            && share["params"][2] == format!("0x{}", hex::encode(proof.mix_hash))
    );
    client.reply(&share, json!(true));
    assert_eq!(miner.finish().exits(0).counts(), [1, 0, 0]);
}

/// KawPoW and MeowPoW have the same seeds, so only the refusals can tell.
#[test]
fn a_pool_that_refuses_every_share_suggests_another_variant() {
    let pool = Pool::new();
    let miner =
        Miner::start(&format!("mine -a kawpow -d cpu -t 1 -o {} -u wallet", pool.address()));
    let mut client = pool.accept();
    for (method, answer) in
        [("mining.subscribe", json!([null, "00c0"])), ("mining.authorize", json!(true))]
    {
        let request = client.expect(method).unwrap();
        client.reply(&request, answer);
    }
    client.call(
        "mining.notify",
        json!(["1", ZEROS, ZEROS, format!("{:0<64}", "0f"), true, 1, "1b00c7e9"]),
    );
    while let Some(share) = client.expect("mining.submit") {
        client.send(
            &json!({ "id": share["id"], "result": null, "error": [20, "submission is not valid"] }),
        );
    }
    miner.wait_for("-a meowpow");
}
