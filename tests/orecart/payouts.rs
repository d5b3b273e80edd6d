//! Whom a solo block pays, on chains that orecart knows and on others.

use serde_json::{Value, json};

use crate::solo::{arguments, submitted};
use crate::support::http::{RpcServer, error, result, status};
use crate::support::miner::{Output, run};
use crate::support::node::{ADDRESS, Chain, SCRIPT};

const HASH: &str = "76a04053bda0a88bda5177b86a15c3b29f559873";
const CASH: &str = "bitcoincash:qpm2qsznhks23z7629mms6s4cwef74vcwvy22gdx6a";
const LITECOIN: &str = "ltc1qw508d6qejxtdg4y5r3zarvary0c5xw7kgmn4n9";

fn base58(prefix: u8) -> String {
    let body = [vec![prefix], hex::decode(HASH).unwrap()].concat();
    bs58::encode([&body[..], &crate::support::sha256d(&body)[..4]].concat()).into_string()
}

/// A main chain without segwit, such as Dogecoin's, whose node has these addresses.
fn old_chain(addresses: Value) -> RpcServer {
    let chain = Chain::new(json!({ "rules": ["csv"], "default_witness_commitment": null }));
    *chain.addresses.lock() = addresses;
    chain.serve_with(|call| {
        (call.method == "getblockchaininfo").then(|| result(json!({ "chain": "main" })))
    })
}

fn mine_to(node: &RpcServer, address: &str) -> Output {
    run(&arguments(node, "--blocks 1").replace(ADDRESS, address))
}

#[test]
fn another_chains_own_address_is_paid_the_script_that_its_node_gives() {
    let to_key = format!("76a914{HASH}88ac");
    for (address, script) in
        [(base58(30), &to_key), (base58(22), &format!("a914{HASH}87")), (CASH.into(), &to_key)]
    {
        let node = old_chain(json!({ &address: script }));
        mine_to(&node, &address).exits(0);
        assert!(submitted(&node)[0].contains(script), "{address}");
    }
}

#[test]
fn a_script_that_would_lose_the_reward_is_refused_before_any_work() {
    let dogecoin = base58(30);
    let bitcoin = base58(0);
    for (address, script, cause) in [
        (LITECOIN, Value::Null, "no address of its chain"),
        (LITECOIN, json!(SCRIPT), "segwit is not active"),
        (
            &dogecoin,
            json!(format!("76a914{}88ac", "ee".repeat(20))),
            "not what that address stands for",
        ),
        (&dogecoin, json!(format!("6a14{HASH}")), "not what that address stands for"),
        (&dogecoin, json!(""), "not what that address stands for"),
        (&bitcoin, json!(format!("a914{HASH}87")), "not what that address stands for"),
    ] {
        let node = old_chain(json!({ address: script }));
        mine_to(&node, address).exits(2).says(cause).never_says("height 1");
    }
}

#[test]
fn a_segwit_address_is_paid_only_where_its_version_is_guarded() {
    for (version, rules, status) in [
        (1, json!(["!segwit"]), 2),
        (1, json!(["!segwit", "taproot"]), 0),
        (2, json!(["!segwit", "taproot"]), 2),
    ] {
        let address =
            bech32::segwit::encode(bech32::hrp::BCRT, version.try_into().unwrap(), &[7; 32])
                .unwrap();
        let chain = Chain::new(json!({ "rules": rules }));
        *chain.addresses.lock() = json!({ &address: format!("5{version}20{}", "07".repeat(32)) });
        mine_to(&chain.serve(), &address).exits(status);
    }
}

#[test]
fn a_node_that_cannot_check_addresses_is_paid_only_those_that_we_know() {
    let node = Chain::new(json!({})).serve_with(|call| {
        (call.method == "validateaddress").then(|| error(-32601, "Method not found"))
    });
    for (address, cause) in [
        ("bcrt1qw508d6qejxtdg4y5r3zarvary0c5xw7kygt081", "mistyped"),
        ("mipcBbFg9gMiCh81Kj8tqqdgoZub1ZJRfm", "checksum"),
        ("bc1qw508d6qejxtdg4y5r3zarvary0c5xw7kv8f3t4", "not for Bitcoin regtest"),
        (CASH, "not for Bitcoin regtest"),
        ("tmweb1qqfapgry5h22jmdw8rmnn90mga953vq2s4 -a scrypt", "MWEB"),
        ("mipcBbFg9gMiCh81Kj8tqqdgoZub1ZJRfn --network Signet", "the node is on regtest"),
    ] {
        mine_to(&node, address).exits(2).says(cause);
    }
    assert!(node.calls("getblocktemplate").is_empty());
    run(&format!("mine -d cpu -o http://{}", node.address())).exits(2).says("add --coinbase-addr");
    mine_to(&node, ADDRESS).exits(0);
}

#[test]
fn a_node_that_names_neither_its_chain_nor_a_script_needs_network() {
    let is_closed = |method: &str| ["getblockchaininfo", "validateaddress"].contains(&method);
    let node = Chain::new(json!({}))
        .serve_with(move |call| is_closed(&call.method).then(|| status(403, "")));
    mine_to(&node, ADDRESS).exits(2).says("add --network");
    run(&arguments(&node, "--network regtest --blocks 1")).exits(0);
}
