//! Stratum V2 against a mock, for what the reference pool never does.

use std::io::{Read, Write};

use crate::support::link::Link;
use crate::support::miner::{Miner, run};
use crate::support::pool::{Client, Pool};
use crate::support::rig::{HOSTILE, get};
use crate::support::v2_pool::{CHANNEL, Channel, GROUP, KEY, short, url};
use crate::support::{free_port, wait_until};
use crate::transports::socks_handshake;

fn mine(url: &str, options: &str) -> Miner {
    Miner::start(&format!("mine -o {url} -u rig -d cpu -t 1 --json --retry-delay 0.05 {options}"))
}

#[test]
fn mining_follows_changes_of_group_and_extranonce_and_skips_what_it_does_not_know() {
    let pool = Pool::new();
    let miner = mine(&url(&pool.address()), "--protocol-dump");
    let mut channel = Channel::accept(pool.accept_socket());
    let share = channel.share().unwrap();
    channel.refuse(&share, HOSTILE);

    channel.address = GROUP;
    channel.mine_new_job();
    channel.address = 9;
    channel.link.send(0x25, &[&9_u32.to_le_bytes(), &[1, 0], &CHANNEL.to_le_bytes()]);
    // The old group is no longer ours.
    channel.link.send(0x18, &[&GROUP.to_le_bytes(), &short("not for us")]);
    channel.link.send(0x03, &[&CHANNEL.to_le_bytes()]);
    (0..2).for_each(|_| channel.link.send(0x66, &[b"news"]));
    channel.mine_new_job();
    channel.extranonce_prefix = vec![0xbb; 8];
    channel.link.send(0x19, &[&CHANNEL.to_le_bytes(), &short(&channel.extranonce_prefix)]);
    // Its frame has two pieces.
    channel.coinbase_suffix = vec![0xce; 65_535];
    channel.mine_new_job();
    channel.link.send(0x18, &[&9_u32.to_le_bytes(), &short("maintenance")]);
    miner.wait_for("the pool closed the channel: maintenance");

    let mut old = Channel::accept(pool.accept_socket());
    old.is_old = true;
    old.accept_share().unwrap();
    assert_eq!(miner.times_said("a message of type 0x66"), 1);
    assert_eq!(miner.times_said("\u{1b}"), 0);
    for words in
        ["vendor: orecart", "user_identity: rig", "SetNewPrevHash(", "SubmitSharesExtended("]
    {
        miner.wait_for(words);
    }
}

#[test]
fn a_share_limit_is_exact_where_it_can_be_and_otherwise_ends_with_the_batch() {
    for (batch, wanted) in [(1, 7), (5, 10), (40, 39), (100, 1)] {
        let pool = Pool::new();
        let miner = mine(&url(&pool.address()), &format!("--shares {wanted}"));
        let mut channel = Channel::accept(pool.accept_socket());
        while let Some(share) = channel.share() {
            if channel.shares.is_multiple_of(batch) {
                channel.confirm(&share, batch);
            }
            // Shares that are held back must not pile up and go stale.
            if channel.shares.is_multiple_of(25) {
                channel.new_parent();
            }
        }
        let output = miner.finish().exits(0).never_says("trying again");
        let accepted = output.counts()[0] as u32;
        let is_exact = wanted % batch == 0 && !output.stderr.contains("in batches");
        assert!(accepted >= wanted && accepted.is_multiple_of(batch), "{accepted} in {batch}s");
        assert!(accepted == wanted || !is_exact, "{accepted} of {wanted}");
    }
}

#[test]
fn a_pool_that_confirms_nothing_is_a_fault_and_is_left_for_a_v1_backup_through_the_proxy() {
    let proxy = Pool::new();
    let port = free_port();
    let options = format!(
        "-o backup.example:2 --proxy socks5://me:secret@{} --work-timeout 4 --api-bind {port}",
        proxy.address()
    );
    let miner = mine(&url("first.example:1"), &options);
    let tunnel = |host: &str| {
        let mut socket = proxy.accept_socket();
        assert_eq!(socks_handshake(&mut socket)[2], host);
        socket
    };
    let mut channel = Channel::accept(tunnel("first.example"));
    while let Some(share) = channel.share() {
        if share.sequence % 20 == 0 {
            channel.new_parent();
        }
    }
    miner.wait_for("the pool has confirmed none of the last");
    Client::new(tunnel("backup.example")).start().accept_share().unwrap();
    wait_until("the status shows the fault", || {
        get(port, "/api/v1/status", "").1.contains("it accepts none of our work")
    });
}

#[test]
fn a_v2_backup_takes_over_and_gets_the_user() {
    let pool = Pool::new();
    let miner = mine("127.0.0.1:1", &format!("-p hunter2 -o {} --shares 2", url(&pool.address())));
    let mut channel = Channel::accept(pool.accept_socket());
    while channel.accept_share().is_some() {}
    miner.finish().exits(0).says("mining for stratum2+tcp://127.0.0.1").never_says("no effect");
}

#[test]
fn a_redirect_is_followed_only_on_the_same_host_and_to_the_same_key() {
    let [pool, next] = [Pool::new(), Pool::new()];
    let miner = mine(&url(&pool.address()), "");
    let mut channel = Channel::accept(pool.accept_socket());
    channel.accept_share().unwrap();
    channel.link.send(0x04, &[&short("localhost"), &next.port().to_le_bytes()]);
    miner.wait_for("--allow-redirect localhost");
    channel.mine_new_job();
    assert!(!next.was_called());

    channel.link.send(0x04, &[&short(""), &next.port().to_le_bytes()]);
    let mut channel = Channel::accept(next.accept_socket());
    channel.accept_share().unwrap();
    channel.link.send(0x04, &[&short(""), &[0, 0]]);
    let mut impostor = next.accept_socket();
    let mut greeting = [0; 64];
    impostor.read_exact(&mut greeting).unwrap();
    let secret = [0x22; 32];
    let public =
        hex::FromHex::from_hex("466d7fcae563e5cb09a0d1870bb580344804617879a14949cf22285f1bae3f27");
    let validity = std::time::Duration::from_secs(3600);
    let responder = noise_sv2::Responder::from_authority_kp(&public.unwrap(), &secret, validity);
    impostor.write_all(&responder.unwrap().step_1(greeting).unwrap().0).unwrap();
    assert_eq!(impostor.read(&mut [0]).unwrap(), 0);
    miner.wait_for("not signed by the key in its URL");
}

#[test]
#[cfg(target_os = "linux")]
fn a_huge_frame_or_a_failed_tag_ends_the_connection_with_flat_memory() {
    let pool = Pool::new();
    let miner = mine(&url(&pool.address()), "");
    let mut channel = Channel::accept(pool.accept_socket());
    channel.accept_share().unwrap();
    let before = miner.gauge("VmHWM");
    channel.link.send(0x1f, &[&vec![0; (1 << 24) - 1]]);
    miner.wait_for("a frame of over 1 MiB");

    let mut channel = Channel::accept(pool.accept_socket());
    while channel.link.socket.write_all(&[0; 1 << 16]).is_ok() {}
    miner.wait_for("damaged or forged");
    Channel::accept(pool.accept_socket()).accept_share().unwrap();
    assert!(miner.gauge("VmHWM") < before + 8 * 1024);
}

#[test]
fn a_pool_of_the_other_version_is_named() {
    let pool = Pool::new();
    let miner = mine(&url(&pool.address()), "--timeout 1");
    let _silent = pool.accept_socket();
    miner.wait_for("if the pool speaks V1, write stratum+tcp://");
    wait_until("the miner hears JSON", || {
        let answer = b"{\"id\":null,\"error\":\"parse error\"}\n";
        let mut socket = pool.accept_socket();
        let _ = socket.write_all(answer).and_then(|()| socket.read_to_end(&mut Vec::new()));
        miner.times_said("the pool answers in Stratum V1") > 0
    });

    let pool = Pool::new();
    let miner = mine(&pool.address(), "");
    let _link = Link::accept(pool.accept_socket()).unwrap();
    miner.wait_for("the pool answers in Stratum V2");
}

#[test]
fn a_line_that_cannot_work_is_refused_with_its_cause() {
    let good = url("127.0.0.1:1");
    for (line, cause) in [
        ("-o stratum2+tcp://127.0.0.1:1 -u a".into(), "needs the pool's key"),
        (format!("-o stratum2+tcp://127.0.0.1/{KEY} -u a"), "port is missing"),
        (format!("-o stratum2+ssl://127.0.0.1:1/{KEY} -u a"), "its own encryption"),
        (format!("-o {} -u a", good.to_lowercase()), "key"),
        (format!("-o {good}"), "needs a user name"),
        (format!("-o {good} -u {}", "a".repeat(256)), "allows 255"),
        (format!("-o {good} -u a -a scrypt"), "is for -a sha256d"),
        (format!("-o {good} -u a --proxy http://127.0.0.1:1"), "use socks5://"),
    ] {
        run(&format!("mine -d cpu {line}")).exits(2).says(cause);
    }
}
