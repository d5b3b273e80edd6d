//! Stratum V2 against the reference pool, pool_sv2, which a stand-in gives its templates.

use std::collections::HashSet;
use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use crate::support::bitcoin_core::BitcoinCore;
use crate::support::miner::{Miner, Output};
use crate::support::provider::Provider;
use crate::support::v2_pool::url;
use crate::support::{Process, free_port, saved, wait_until};

const CHANNELS: [&str; 2] = ["", "--standard-channel"];

struct ReferencePool {
    address: String,
    config: (tempfile::TempDir, String),
    process: Option<Process>,
    blocks: mpsc::Receiver<String>,
}

impl ReferencePool {
    /// Takes the provider's interval.
    fn start(interval: Option<Duration>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = format!("127.0.0.1:{}", free_port());
        let config = include_str!("../../examples/template_provider/pool.toml")
            .replace("127.0.0.1:3336", &address)
            .replace("127.0.0.1:8442", &listener.local_addr().unwrap().to_string())
            .replace("shares_per_minute = 60.0", "shares_per_minute = 3000.0");
        let (found, blocks) = mpsc::channel();
        std::thread::spawn(move || {
            let mut provider = Provider::new(interval);
            for socket in listener.incoming() {
                provider.serve(socket.unwrap(), |block| _ = found.send(hex::encode(block)));
            }
        });
        let mut pool = Self { address, config: saved(config), process: None, blocks };
        pool.launch();
        pool
    }

    fn launch(&mut self) {
        let mut command = Command::new("pool_sv2");
        command.args(["-c", &self.config.1]).stdout(Stdio::null());
        let process = self.process.insert(Process(command.spawn().unwrap()));
        wait_until("the pool listens", || {
            assert_eq!(process.0.try_wait().unwrap(), None, "the pool has ended");
            TcpStream::connect(&self.address).is_ok()
        });
    }

    fn mine(&self, options: &str) -> Miner {
        let url = url(&self.address);
        Miner::start(&format!(
            "mine -o {url} -u rig -d cpu -t 1 --json --retry-delay 0.05 {options}"
        ))
    }
}

/// The number of accepted shares. None may be refused, but for staleness.
fn accepted(output: &Output) -> u64 {
    let [accepted, rejected, hardware_errors] = output.counts();
    assert_eq!([rejected, hardware_errors], [0, 0], "{}", output.stderr);
    accepted
}

#[test]
#[ignore = "needs pool_sv2"]
fn pool_sv2_accepts_shares_in_batches_across_parents_on_each_kind_of_channel() {
    let pool = ReferencePool::start(Some(Duration::from_secs(1)));
    for channel in CHANNELS {
        let output = pool.mine(&format!("--shares 205 {channel}")).finish().exits(0);
        assert!(accepted(&output) >= 210);
        let lines = output.lines();
        let mut parents = 0;
        let mut parents_with_shares = HashSet::new();
        for line in &lines {
            parents += usize::from(line["clean"] == true);
            parents_with_shares.extend((line["verdict"] == "accepted").then_some(parents));
        }
        assert!(parents_with_shares.len() >= 3, "{parents_with_shares:?}");
        assert!(lines.iter().any(|line| line["clean"] == false));
        output.never_says("trying again");
    }
}

#[test]
#[ignore = "needs pool_sv2, Python and py-bitcoinkernel"]
fn pool_sv2_makes_blocks_that_bitcoinkernel_accepts_through_a_restart() {
    let mut pool = ReferencePool::start(None);
    let mut judge = BitcoinCore::start();
    let mut height = 0;
    for channel in CHANNELS {
        let miner = pool.mine(channel);
        for blocks in 1..=40 {
            let block = pool.blocks.recv_timeout(crate::support::PATIENCE).unwrap();
            height += 1;
            assert_eq!(judge.height_after(&block), height);
            if blocks == 10 {
                pool.process = None;
                miner.wait_for("trying again");
                pool.launch();
            }
        }
        let said = miner.times_said("accepted");
        wait_until("the restarted pool accepts a share", || miner.times_said("accepted") > said);
        assert_eq!(miner.times_said("rejected"), 0);
        drop(miner);
        pool.process = None;
        for block in pool.blocks.try_iter() {
            height += 1;
            assert_eq!(judge.height_after(&block), height);
        }
        pool.launch();
    }
}

#[test]
#[ignore = "needs pool_sv2"]
fn pool_sv2_with_a_wrong_key_user_or_scheme_gets_the_cause() {
    let pool = ReferencePool::start(Some(Duration::from_secs(1)));
    let address = &pool.address;
    let other_key = "9bXiEd8boQVhq7WddEcERUL5tyyJVFYdU8th3HfbNXK3Yw6GRXh";
    for (line, cause) in [
        (format!("-o stratum2+tcp://{address}/{other_key} -u rig"), "check the key"),
        (format!("-o {} -u sri/nonsense", url(address)), "invalid-user-identity"),
        (format!("-o {address} -u rig"), "the pool answers in Stratum V2"),
    ] {
        Miner::start(&format!("mine -d cpu -t 1 {line}")).wait_for(cause);
    }
}
