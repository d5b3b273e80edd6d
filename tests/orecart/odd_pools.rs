//! Pools as they really are: old, strict, or made for far faster miners.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::pools::mine;
use crate::support::ethash::{Judge, Session, WALLET, Work};
use crate::support::miner::{Miner, command};
use crate::support::pool::{Client, EASY, Pool};
use crate::support::tls::Identity;
use crate::support::wait_until;

#[test]
fn a_pinned_certificate_of_version_1_is_accepted_if_the_pool_has_its_key() {
    for version in [&rustls::version::TLS12, &rustls::version::TLS13] {
        for has_key in [true, false] {
            let identity = Identity::of_version_1(version, has_key);
            let pool = Pool::new();
            let pin = &identity.fingerprint;
            let miner = Miner::start(&format!(
                "mine -o stratum+ssl://{} -u rig -d cpu -t 1 --shares 1 --tls-fingerprint {pin}",
                pool.address()
            ));
            let client = Client::new(identity.accept(pool.accept_socket())).try_to_mine();
            assert_eq!(client.is_some(), has_key);
            miner.wait_for(if has_key { "accepted" } else { "signature is wrong" });
        }
    }
}

#[test]
fn a_pool_that_hangs_up_on_mining_configure_is_mined_without_it() {
    let pool = Pool::new();
    let miner = mine(&pool, "--shares 2");
    assert_eq!(pool.accept().read().unwrap()["method"], "mining.configure");
    for _ in 0..2 {
        let mut client = pool.accept();
        client.rolls_version = false;
        let first = client.read().unwrap();
        assert_eq!(first["method"], "mining.subscribe");
        client.reply(&first, json!([[], hex::encode(&client.extranonce.0), 4]));
        let login = client.expect("mining.authorize").unwrap();
        client.reply(&login, json!(true));
        client.job("first", true);
        client.accept_share().unwrap();
    }
    miner.finish().exits(0).says("hung up on mining.configure").never_says("TLS");
}

#[test]
#[ignore = "needs PyPI's ethash"]
fn ethash_judge_accepts_shares_for_a_target_that_nicehashs_dialect_sets() {
    let pool = Pool::new();
    let miner = Miner::start(&format!(
        "mine -a ethash -d cpu -t 1 -P stratum2+tcp://{WALLET}.rig@{}",
        pool.address()
    ));
    let mut session = Session::accept(&pool, 2, "0a");
    let work = Work::new(0);
    session.client.call("mining.set_difficulty", json!([1e9]));
    session.client.call("mining.set_target", json!([work.list()[2]]));
    (0..2).for_each(|_| session.client.call("mining.novel", json!([])));
    session.offer(work);
    session.accept_until_current(&mut Judge::start());
    miner.wait_for("accepted");
    assert_eq!(miner.times_said("mining.novel, which orecart does not know"), 1);
}

#[test]
fn rigs_that_detect_the_dialect_send_an_eth_proxy_pool_no_method_that_it_bans_for() {
    let pool = Pool::new();
    let methods = Arc::new(Mutex::new(Vec::<Value>::new()));
    let url = format!("stratum+tcp://{WALLET}.rig@{}", pool.address());
    let caches = [(); 3].map(|()| tempfile::tempdir().unwrap());
    let _rigs = caches.each_ref().map(|cache| {
        Miner::spawn(
            command(&format!("mine -a ethash -d cpu -t 1 -P {url}"))
                .env("ORECART_CACHE_DIR", cache.path()),
        )
    });
    for _ in 0..3 {
        let mut client = pool.accept();
        let methods = methods.clone();
        std::thread::spawn(move || {
            while let Some(request) = client.read() {
                methods.lock().push(request["method"].clone());
                if request["method"] == "eth_submitLogin" {
                    client.reply(&request, json!(true));
                }
            }
        });
    }
    let count = |method: &str| methods.lock().iter().filter(|sent| *sent == method).count();
    wait_until("all have logged in", || count("eth_submitLogin") == 3 && count("eth_getWork") > 6);
    assert!(methods.lock().iter().all(|method| method.as_str().unwrap().starts_with("eth_")));
}

#[test]
fn a_difficulty_meant_for_asics_gets_a_suggestion_from_our_rate() {
    let pool = Pool::new();
    let miner = mine(&pool, "--shares 1");
    let mut client = pool.accept();
    client.difficulty = 16384.0;
    let mut client = client.start();
    let suggested =
        client.expect("mining.suggest_difficulty").unwrap()["params"][0].as_f64().unwrap();
    // 15 s at anything from 3 kH/s to 3 GH/s.
    assert!((EASY..10.0).contains(&suggested), "{suggested}");
    client.difficulty = EASY;
    client.job("easier", false);
    client.accept_until("easier");
    miner.finish().exits(0).says("expect a share every").says(" days");
}

#[test]
#[cfg(unix)]
fn a_rig_that_sleeps_for_longer_than_a_launch_may_take_mines_on() {
    let pool = crate::support::pool::OpenPool::start();
    let miner = Miner::start(&format!(
        "mine -o {} -u rig -d cpu -t 1 --hang-timeout 2 --timeout 2",
        pool.address
    ));
    for _ in 0..4 {
        pool.wait_for_shares();
        miner.send_signal("STOP");
        std::thread::sleep(std::time::Duration::from_secs(3));
        miner.send_signal("CONT");
    }
    pool.wait_for_shares();
    miner.signal("TERM").exits(0).never_says("hung").never_says("starting it again");
}

#[test]
#[ignore = "needs a mount namespace"]
#[cfg(target_os = "linux")]
fn unshare_a_name_whose_other_addresses_are_dead_is_reached() {
    use std::net::{TcpListener, TcpStream};
    use std::time::Duration;

    let pool = crate::support::pool::OpenPool::start();
    let node = crate::support::node::Chain::new(json!({})).serve();
    let hosts = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(
        &hosts,
        "127.0.0.2 many.example\n127.0.0.3 many.example\n127.0.0.1 many.example\n",
    )
    .unwrap();
    let solo = format!("--coinbase-addr {} --blocks 3", crate::support::node::ADDRESS);
    for (scheme, address, options) in [
        ("stratum+tcp", pool.address.clone(), "-u rig --shares 1"),
        ("http", node.address(), &solo),
    ] {
        // A listener whose queue is full drops attempts to connect. The third address refuses them.
        let silent = TcpListener::bind(address.replace("127.0.0.1", "127.0.0.2")).unwrap();
        let connect = || {
            TcpStream::connect_timeout(&silent.local_addr().unwrap(), Duration::from_millis(300))
        };
        let _queued = Vec::from_iter(std::iter::from_fn(|| connect().ok()));
        let url = format!("{scheme}://{}", address.replace("127.0.0.1", "many.example"));
        let plain = command(&format!("mine -d cpu -t 1 --timeout 1000 -o {url} {options}"));
        let mut hidden = std::process::Command::new("unshare");
        hidden
            .args(["-rm", "sh", "-c", r#"mount --bind "$0" /etc/hosts && exec "$@""#])
            .arg(hosts.path());
        hidden.arg(plain.get_program()).args(plain.get_args());
        hidden
            .envs(plain.get_envs().filter_map(|(name, value)| Some((name, value?))))
            .env("RESOLV_MULTI", "on");
        Miner::spawn(&mut hidden).finish().exits(0).never_says("trying again");
    }
}
