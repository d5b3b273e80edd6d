//! What each server, and each other user of the machine, gets to see.

use std::fs;
use std::io::Read;

use serde_json::json;

use crate::support::http::{RpcServer, status};
use crate::support::miner::{Miner, command, run_command};
use crate::support::node::{ADDRESS, Chain};
use crate::support::pool::{Client, Pool};
use crate::support::tls::Identity;
use crate::support::{free_port, saved};

#[test]
fn a_password_never_goes_from_tls_to_a_plain_backup() {
    let backup = Pool::new();
    let miner = Miner::start(&format!(
        "mine -d cpu -t 1 -o stratum+ssl://127.0.0.1:{} -u alice -p hunter2 -o {}",
        free_port(),
        backup.address()
    ));
    assert_eq!(backup.accept().log_in(), json!(["alice", "x"]));
    miner.wait_for("does not get the password");
}

#[test]
fn a_password_from_the_environment_serves_one_account() {
    let mut two_users = command("mine -o 127.0.0.1:1 -u alice -o 127.0.0.1:2 -u bob");
    run_command(two_users.env("ORECART_PASS", "hunter2"))
        .exits(2)
        .says("its own -p")
        .never_says("hunter2");
}

#[test]
fn a_header_a_cookie_and_a_user_agent_go_to_their_own_node() {
    let (folder, _) = saved("");
    let cookie = folder.path().join("cookie");
    fs::write(&cookie, "u:cookie").unwrap();
    let first = RpcServer::start(|call| status(503, call.header("X-Account").unwrap()));
    let backup = Chain::new(json!({})).serve();
    let miner = Miner::start(&format!(
        "mine -d cpu -t 1 --blocks 1 --protocol-dump --coinbase-addr {ADDRESS} \
         -o http://{} --header X-Account:hunter2 --cookie {} --user-agent a/1 -o http://{} --user-agent b/1",
        first.address(),
        cookie.display(),
        backup.address()
    ));
    miner.finish().exits(0).says("503").never_says("hunter2");
    let seen = |node: &RpcServer| {
        let call = node.calls("getblockchaininfo").remove(0);
        json!(["X-Account", "Authorization", "User-Agent"].map(|name| call.header(name)))
    };
    assert_eq!(seen(&first), json!(["hunter2", "Basic dTpjb29raWU=", "a/1"]));
    assert_eq!(seen(&backup), json!([null, null, "b/1"]));
}

#[test]
fn trust_belongs_to_one_server() {
    let public = Identity::new(false);
    let [own, other] = [(); 2].map(|()| Identity::new(true));
    for is_in_file in [false, true] {
        let pools = [(); 3].map(|()| Pool::new());
        let [a, b, c] =
            pools.each_ref().map(|pool| format!("stratum+ssl://rig@localhost:{}", pool.port()));
        let [own_pin, other_pin] = [&own.fingerprint, &other.fingerprint];
        let (_folder, path) = saved(format!(
            "pools = ['{a}', {{ url = '{b}', tls-fingerprint = '{own_pin}' }}, {{ url = '{c}', tls-fingerprint = '{other_pin}' }}]"
        ));
        let servers = match is_in_file {
            true => format!("-c {path}"),
            false => format!(
                "-o {a} -o {b} --tls-fingerprint {own_pin} -o {c} --tls-fingerprint {other_pin}"
            ),
        };
        let mut mine = command(&format!("mine -d cpu -t 1 --retry-delay 1000 {servers}"));
        let _miner = Miner::spawn(mine.env("SSL_CERT_FILE", public.authority.path()));
        assert_eq!(Client::new(public.accept(pools[0].accept_socket())).log_in()[0], "rig");
        assert!(other.accept(pools[1].accept_socket()).read(&mut [0]).is_err());
        assert_eq!(Client::new(other.accept(pools[2].accept_socket())).log_in()[0], "rig");
    }
}

#[test]
fn ps_shows_no_secret() {
    let pool = Pool::new();
    let dead = format!("127.0.0.1:{}", free_port());
    let miner = Miner::start(&format!(
        "mine -d cpu -t 1 --api-bind 0 --api-token=hunter2a --coinbase-addr {ADDRESS} -o {} -u rig -p hunter2b -x none \
         -o http://u:hunter2c@{dead}/hunter2d --header X:hunter2e -x socks5://u:hunter2f@{dead} -o {dead} -u b -phunter2g -x none",
        pool.address()
    ));
    assert_eq!(pool.accept().log_in(), json!(["rig", "hunter2b"]));
    let shown = miner.command_line();
    assert!(
        !shown.contains("hunter")
            && shown.contains(&format!("-o {} -u rig -p ********", pool.address())),
        "{shown}"
    );
}
