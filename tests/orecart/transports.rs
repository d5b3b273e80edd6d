//! TLS, proxies and IPv6.

use std::io::{Read, Write, copy};
use std::net::{Shutdown, TcpStream};

use serde_json::json;

use crate::support::miner::{Miner, command, run};
use crate::support::node::{ADDRESS, Chain};
use crate::support::pool::{Client, Pool};
use crate::support::tls::Identity;
use crate::support::wait_until;

fn mine(url: &str, options: &str) -> std::process::Command {
    command(&format!("mine -o {url} -u rig -p hunter2 -d cpu -t 1 --shares 1 {options}"))
}

#[test]
fn an_untrusted_certificate_is_refused_before_the_login_with_its_fingerprint() {
    let identity = Identity::new(false);
    let other = Identity::new(true);
    let wrong_pin = format!("--tls-fingerprint {}", other.fingerprint);
    let file = identity.authority.path().display();
    for (url, options) in [
        ("stratum+ssl://localhost", String::new()),
        ("https://localhost", String::new()),
        ("stratum+ssl://localhost", wrong_pin.clone()),
        ("https://localhost", wrong_pin),
        ("stratum+ssl://localhost", format!("--tls-cert {}", other.authority.path().display())),
        // The right authority, and the wrong name.
        ("stratum+ssl://127.0.0.1", format!("--tls-cert {file}")),
    ] {
        let pool = Pool::new();
        let miner = Miner::spawn(&mut mine(&format!("{url}:{}", pool.port()), &options));
        assert!(identity.accept(pool.accept_socket()).read(&mut [0]).is_err(), "{url} {options}");
        miner.wait_for(&format!("--tls-fingerprint {}", identity.fingerprint));
        assert_eq!(miner.times_said("unexpected error"), 0);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_certificate_is_trusted_by_pin_by_file_or_by_the_system() {
    let signed = Identity::new(false);
    let self_signed = Identity::new(true);
    let pairs =
        Vec::from_iter((0..32).map(|i| self_signed.fingerprint[2 * i..][..2].to_uppercase()));
    let file = |identity: &Identity| format!("--tls-cert {}", identity.authority.path().display());
    for (identity, scheme, options) in [
        (&self_signed, "stratum+ssl", format!("--tls-fingerprint Fingerprint={}", pairs.join(":"))),
        (&self_signed, "stratum+tls", file(&self_signed)),
        (&signed, "stratum+ssl", file(&signed)),
        (&signed, "stratum+ssl", String::new()),
    ] {
        let pool = Pool::new();
        let mut command = mine(&format!("{scheme}://localhost:{}", pool.port()), &options);
        if options.is_empty() {
            command.env("SSL_CERT_FILE", signed.authority.path());
        }
        let miner = Miner::spawn(&mut command);
        assert_eq!(
            Client::new(identity.accept(pool.accept_socket())).start().accept_all().len(),
            1
        );
        miner.finish().exits(0);
    }
}

#[test]
fn a_url_with_the_wrong_scheme_gets_the_right_one_suggested() {
    const TLS_ALERT: &[u8] = &[21, 3, 3, 0, 2, 2, 50];
    for (scheme, answer, advice) in [
        ("stratum+tcp", TLS_ALERT, "write stratum+ssl://"),
        ("stratum+tcp", b"HTTP/1.1 400 Bad Request\r\n\r\n", "write http://"),
        ("stratum+ssl", b"", "write stratum+tcp://"),
        ("stratum+ssl", b"{\"error\":\"not JSON\"}\n", "try stratum+tcp://"),
        ("https", b"HTTP/1.1 400 Bad Request\r\n\r\n", "or http://"),
    ] {
        let pool = Pool::new();
        let miner = Miner::spawn(&mut mine(&format!("{scheme}://{}", pool.address()), ""));
        // A hang-up is first blamed on an optional request, so the advice may need another connection.
        while miner.times_said(advice) == 0 {
            let mut socket = pool.accept_socket();
            assert_ne!(socket.read(&mut [0; 1 << 16]).unwrap(), 0);
            socket.write_all(answer).unwrap();
            socket.shutdown(Shutdown::Write).unwrap();
            let _ = socket.read_to_end(&mut Vec::new());
        }
    }
}

#[test]
fn a_redirect_keeps_tls_and_the_pin() {
    let identity = Identity::new(true);
    let impostor = Identity::new(true);
    let pool = Pool::new();
    let other = Pool::new();
    let pin = format!("--tls-fingerprint {}", identity.fingerprint);
    let miner = Miner::spawn(&mut mine(&format!("stratum+ssl://{}", pool.address()), &pin));
    let mut client = Client::new(identity.accept(pool.accept_socket()));
    client.log_in();
    client.call("client.reconnect", json!(["127.0.0.1", other.port()]));
    assert!(impostor.accept(other.accept_socket()).read(&mut [0]).is_err());
    miner.wait_for(&impostor.fingerprint);
}

/// Does a SOCKS5 proxy's side of the handshake, and returns the login and the name that it was given.
pub fn socks_handshake(socket: &mut TcpStream) -> [String; 3] {
    let field = |socket: &mut TcpStream, skip: usize| {
        let mut head = vec![0; skip + 1];
        socket.read_exact(&mut head).unwrap();
        let mut bytes = vec![0; head[skip].into()];
        socket.read_exact(&mut bytes).unwrap();
        String::from_utf8_lossy(&bytes).into_owned()
    };
    assert!(field(socket, 1).contains('\u{2}'));
    socket.write_all(&[5, 2]).unwrap();
    let user = field(socket, 1);
    let password = field(socket, 0);
    socket.write_all(&[1, 0]).unwrap();
    let host = field(socket, 4);
    socket.read_exact(&mut [0; 2]).unwrap();
    socket.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).unwrap();
    [user, password, host]
}

#[test]
fn socks5_is_given_the_name_and_carries_pools_and_redirects() {
    let proxy = Pool::new();
    let options = format!("--proxy socks5://me:se%40cret@{} --protocol-dump", proxy.address());
    let miner = Miner::spawn(&mut mine("localhost:1", &options));
    let tunnel = || {
        let mut socket = proxy.accept_socket();
        assert_eq!(socks_handshake(&mut socket), ["me", "se@cret", "localhost"]);
        Client::new(socket)
    };
    let mut client = tunnel();
    client.log_in();
    client.call("client.reconnect", json!(["localhost", 2]));
    tunnel().start().accept_all();
    miner.finish().exits(0).says(r#"["rig","***"]"#).never_says("hunter2").never_says("cret");
}

#[test]
fn node_rpc_goes_through_either_kind_of_proxy() {
    let node = Chain::new(json!({})).serve();
    let solo = format!("mine -o http://localhost:1 --coinbase-addr {ADDRESS} -d cpu --blocks 1");
    run(&format!("{solo} --proxy http://me:secret@{}", node.address())).exits(0);
    let call = &node.calls("submitblock")[0];
    assert_eq!(
        (&*call.path, call.header("Proxy-Authorization")),
        ("http://localhost:1/", Some("Basic bWU6c2VjcmV0"))
    );

    let proxy = Pool::new();
    let behind = node.address();
    let miner = Miner::start(&format!("{solo} --proxy socks5://me:secret@{}", proxy.address()));
    wait_until("a block arrives", || {
        let Some(mut near) = proxy.try_accept() else {
            return node.calls("submitblock").len() == 2;
        };
        let behind = behind.clone();
        std::thread::spawn(move || {
            assert_eq!(socks_handshake(&mut near)[2], "localhost");
            let mut far = TcpStream::connect(behind).unwrap();
            let mut from = near.try_clone().unwrap();
            let mut to = far.try_clone().unwrap();
            std::thread::spawn(move || copy(&mut from, &mut to));
            copy(&mut far, &mut near)
        });
        false
    });
    miner.finish().exits(0);
}

#[test]
fn a_proxy_that_cannot_be_used_is_refused_rather_than_bypassed() {
    for (proxy, cause) in
        [("http://127.0.0.1:1", "use socks5://"), ("me:secret@127.0.0.1:1", "write socks5://")]
    {
        run(&format!("mine -o 127.0.0.1:1 -u rig --proxy {proxy}"))
            .exits(2)
            .says(cause)
            .never_says("secret");
    }
}

#[test]
#[ignore = "needs IPv6 on loopback"]
fn ipv6_addresses_work() {
    let pool = Pool::at("[::1]:0");
    let miner = Miner::spawn(&mut mine(&format!("stratum+tcp://{}#xnsub", pool.address()), ""));
    pool.accept().start().accept_all();
    miner.finish().exits(0).says("[::1]");
}
