//! Real nodes, a real pool, and Bitcoin Core's consensus rules, all on private chains.

use std::net::TcpStream;
use std::process::Command;

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::support::bitcoin_core::BitcoinCore;
use crate::support::http::result;
use crate::support::litecoin::{Litecoin, PASSWORD, USER};
use crate::support::miner::{Miner, command, run};
use crate::support::node::Chain;
use crate::support::{Process, free_port, wait_until};

const COUNTERPARTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/counterparts");

pub fn mine_solo(chain: &Litecoin, address: &str, options: &str) -> Miner {
    let url = format!("http://127.0.0.1:{}", chain.rpc_port);
    let arguments = format!(
        "mine -a scrypt -d cpu -o {url} --coinbase-addr {address} --json --retry-delay 0.05 {options}"
    );
    Miner::spawn(command(&arguments).arg("--cookie").arg(chain.cookie()))
}

/// Takes the arguments of pool.js that follow its port, which it returns.
pub fn start_foundation_stratum(arguments: &[&str]) -> (Process, u16) {
    let port = free_port();
    let mut node = Command::new("node");
    node.arg(format!("{COUNTERPARTS}/pool.js")).arg(port.to_string()).args(arguments);
    let mut pool = Process(node.spawn().unwrap());
    wait_until("the pool listens", || {
        assert_eq!(pool.0.try_wait().unwrap(), None, "the pool has ended");
        TcpStream::connect(("127.0.0.1", port)).is_ok()
    });
    (pool, port)
}

pub fn assert_pays(chain: &Litecoin, height: u64, address: &str) -> Value {
    let block = chain.block(height);
    let script = chain.call(&format!("validateaddress {address}"))["scriptPubKey"].clone();
    assert_eq!(block["tx"][0]["vout"][0]["scriptPubKey"]["hex"], script, "{address}");
    block
}

#[test]
#[ignore = "needs litecoind"]
fn litecoind_accepts_a_solo_run_through_mweb_and_a_restart() {
    let mut chain = Litecoin::start(true);
    let address = chain.new_address("bech32");
    let mine_to = |chain: &Litecoin, height: u64| {
        let blocks = height - chain.height();
        let output = mine_solo(chain, &address, &format!("--blocks {blocks}")).finish().exits(0);
        assert_eq!((output.counts(), chain.height()), ([blocks, 0, 0], height));
    };
    let pay = |chain: &Litecoin, kind| {
        chain.call(&format!("sendtoaddress {} 1", chain.new_address(kind)))
    };

    mine_to(&chain, 127);
    ["legacy", "p2sh-segwit", "bech32", "bech32"]
        .into_iter()
        .for_each(|kind| drop(pay(&chain, kind)));
    mine_to(&chain, 128);
    assert_eq!(assert_pays(&chain, 128, &address)["tx"].as_array().unwrap().len(), 1 + 4);

    // The first MWEB block cannot be made without a peg-in.
    mine_to(&chain, 431);
    pay(&chain, "mweb");
    mine_to(&chain, 440);
    assert!(assert_pays(&chain, 432, &address)["mweb"].is_object());

    pay(&chain, "mweb");
    let miner = mine_solo(&chain, &address, "--blocks 80 --block-interval 0.05");
    miner.wait_for("accepted");
    chain.stop_node();
    miner.wait_for("trying again");
    chain.start_node();
    assert_eq!((miner.finish().exits(0).counts(), chain.height()), ([80, 0, 0], 520));
    assert_eq!(chain.call("getchaintips").as_array().unwrap().len(), 1);
    assert_eq!(chain.call("getmempoolinfo")["size"], 0);
    [1, 16, 17, 500, 520]
        .into_iter()
        .for_each(|height| drop(assert_pays(&chain, height, &address)));
}

#[test]
#[ignore = "needs litecoind"]
fn litecoind_agrees_on_the_script_of_every_address_type() {
    let chain = Litecoin::start(false);
    let login = format!("-u {USER} -p {PASSWORD} --blocks 1");
    let mut addresses =
        ["legacy", "p2sh-segwit", "bech32"].map(|kind| chain.new_address(kind)).to_vec();
    // The older script-hash prefix, and bech32m.
    addresses.push("2MzQwSSnBHWHqSAqtTVQ6v47XtaisrJa1Vc".into());
    let taproot = bech32::segwit::encode_v1(bech32::Hrp::parse("rltc").unwrap(), &[7; 32]);
    addresses.push(taproot.unwrap());
    for address in addresses {
        mine_solo(&chain, &address, &login).finish().exits(0);
        assert_pays(&chain, chain.height(), &address);
    }
    mine_solo(&chain, &chain.new_address("mweb"), &login).finish().exits(2).says("MWEB");
    mine_solo(&chain, "LVg2kJoFNg45Nbpy53h7Fe1wKyeXVRhMH9", &login)
        .finish()
        .exits(2)
        .says("no address of its chain");
    assert_eq!(chain.height(), 5);

    let wrong_algorithm = format!(
        "mine -d cpu -o http://127.0.0.1:{} {login} --coinbase-addr {}",
        chain.rpc_port,
        chain.new_address("legacy")
    );
    let miner = Miner::start(&wrong_algorithm);
    miner.wait_for("must be called with the segwit & mweb rule sets");
    miner.wait_for("give -a scrypt");
}

#[test]
#[ignore = "needs litecoind, Node.js and foundation-stratum"]
fn litecoind_takes_shares_from_foundation_stratum_as_its_tip() {
    let chain = Litecoin::start(false);
    let address = chain.new_address("bech32");
    chain.call(&format!("generatetoaddress 20 {address}"));
    let (_pool, port) =
        start_foundation_stratum(&[&chain.rpc_port.to_string(), USER, PASSWORD, &address]);

    for _ in 0..3 {
        let output = run(&format!(
            "mine -a scrypt -d cpu -o 127.0.0.1:{port} -u {address}.rig --shares 1 --json"
        ))
        .exits(0);
        assert_eq!(output.counts(), [1, 0, 0]);
        let share = output.lines().into_iter().find(|line| line["verdict"] == "accepted").unwrap();
        wait_until("the share is the tip", || chain.call("getbestblockhash") == share["block"]);
        // The pool polls for the new tip.
        std::thread::sleep(std::time::Duration::from_secs(1));
    }
    assert_eq!(chain.height(), 23);
}

#[test]
#[ignore = "needs Python and py-bitcoinkernel"]
fn bitcoinkernel_accepts_blocks_at_heights_1_to_130() {
    let judge = Mutex::new(BitcoinCore::start());
    let chain = Chain::new(json!({}));
    let ours = chain.clone();
    let node = chain.serve_with(move |call| {
        let block = call.params[0].as_str().filter(|_| call.method == "submitblock")?;
        (judge.lock().height_after(block) != ours.height() + 1)
            .then(|| result(json!("refused by Bitcoin Core")))
    });
    let output =
        run(&crate::solo::arguments(&node, "--blocks 130 --coinbase-sig orecart --time-limit 100"))
            .exits(0);
    assert_eq!((output.counts(), chain.height()), ([130, 0, 0], 130));

    // The judge can say no: this block's template gave the wrong height.
    *chain.changes.lock() = json!({ "height": 132 });
    Miner::start(&crate::solo::arguments(&node, "")).wait_for("refused by Bitcoin Core");
}
