//! Ethash pools on loopback, whose shares are judged by another implementation.

use std::collections::HashSet;
use std::io::{BufRead, BufReader, Write};
use std::process::{ChildStdout, Command, Stdio};

use serde_json::{Value, json};

use super::Process;
use super::pool::{Client, Pool};

pub const WALLET: &str = "0x00112233445566778899aabbccddeeff00112233";
const SEEDS: [&str; 2] = [
    "0000000000000000000000000000000000000000000000000000000000000000",
    "290decd9548b62a8d60345a988386fc84ba6bc95484008f6362f93160ef3e563",
];
/// 256 hashes a share, and the same in NiceHash's unit.
const TARGET: &str = "00ffff0000000000000000000000000000000000000000000000000000000000";
const DIFFICULTY: f64 = 1.0 / (1 << 24) as f64;

pub struct Judge {
    process: Process,
    answers: BufReader<ChildStdout>,
    seen: HashSet<String>,
}

#[derive(Clone)]
pub struct Work {
    pub epoch: usize,
    pub header: String,
}

impl Work {
    pub fn new(epoch: usize) -> Self {
        Self { epoch, header: hex::encode([(); 32].map(|()| fastrand::u8(..))) }
    }

    /// As `eth_getWork` gives it. Some pools leave out the target's zeros.
    pub fn list(&self) -> Value {
        json!([&self.header, SEEDS[self.epoch], &TARGET[2..]].map(|digits| format!("0x{digits}")))
    }
}

impl Judge {
    pub fn start() -> Self {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/counterparts/ethash_judge.py");
        let mut python = Command::new("python3");
        let mut child =
            python.arg(script).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let answers = BufReader::new(child.stdout.take().unwrap());
        Self { process: Process(child), answers, seen: HashSet::new() }
    }

    /// Returns the mix hash of a share that is new and meets the target.
    pub fn assert_share(&mut self, work: &Work, nonce: &str) -> String {
        assert!(nonce.len() == 16 && nonce == nonce.to_lowercase(), "{nonce}");
        writeln!(self.process.0.stdin.as_ref().unwrap(), "{} {} {nonce}", work.epoch, work.header)
            .unwrap();
        let mut answer = String::new();
        self.answers.read_line(&mut answer).unwrap();
        let (hash, mix_hash) = answer.trim().split_once(' ').expect("the judge has ended");
        assert!(hash <= TARGET && self.seen.insert(hash.into()), "{hash}");
        mix_hash.into()
    }

    /// Takes a nonce, a header hash and a mix hash. Returns which of `works` they are for.
    pub fn assert_solution(&mut self, works: &[Work], solution: &[Value]) -> usize {
        let [nonce, header, mix_hash] =
            [0, 1, 2].map(|i| solution[i].as_str().unwrap().strip_prefix("0x").unwrap());
        let which = works.iter().position(|work| work.header == header).unwrap();
        assert_eq!(self.assert_share(&works[which], nonce), mix_hash);
        which
    }
}

/// A miner that has logged in to a pool of one dialect, numbered as in ethminer's schemes.
pub struct Session {
    pub client: Client,
    dialect: u8,
    extranonce: &'static str,
    works: Vec<Work>,
    /// An eth-proxy pool may only answer when it is asked.
    pub pushes: bool,
    /// The connections that began in another dialect.
    pub misses: usize,
}

impl Session {
    /// Each dialect turns strangers away in another manner.
    pub fn accept(pool: &Pool, dialect: u8, extranonce: &'static str) -> Self {
        let mut strangers = Vec::new();
        loop {
            let mut client = pool.accept();
            let first = client.read().unwrap();
            let is_nicehash = first["params"][1] == "EthereumStratum/1.0.0";
            match (dialect, first["method"].as_str().unwrap()) {
                (0, "mining.subscribe") if is_nicehash => client.reply(&first, json!(true)),
                (2, "mining.subscribe") if !is_nicehash => {}
                (0 | 2, "mining.subscribe") | (1, "eth_submitLogin") | (3, "mining.hello") => {
                    let misses = strangers.len();
                    let mut session = Self {
                        client,
                        dialect,
                        extranonce,
                        works: Vec::new(),
                        pushes: true,
                        misses,
                    };
                    session.log_in(&first);
                    return session;
                }
                (0, _) => {
                    client.send(&json!({ "id": first["id"], "error": [20, "unknown method"] }))
                }
                (1, _) => {
                    strangers.push(None);
                    continue;
                }
                _ => {}
            }
            strangers.push(Some(client));
        }
    }

    fn log_in(&mut self, first: &Value) {
        let Self { client, extranonce, .. } = self;
        match self.dialect {
            0 => client.reply(first, json!(true)),
            1 => {
                assert_eq!([&first["params"][0], &first["worker"]], [WALLET, "rig"]);
                return client.reply(first, json!(true));
            }
            2 => {
                client.reply(
                    first,
                    json!([["mining.notify", "s", "EthereumStratum/1.0.0"], extranonce]),
                );
                assert_eq!(client.read().unwrap()["method"], "mining.extranonce.subscribe");
                client.call("mining.set_difficulty", json!([DIFFICULTY]));
            }
            _ => {
                client.reply(
                    first,
                    json!({
                        "proto": "EthereumStratum/2.0.0", "encoding": "plain", "resume": "0",
                        "timeout": "78", "maxerrors": "5", "node": "n/1",
                    }),
                );
                let subscribe = client.read().unwrap();
                client.reply(&subscribe, json!("session"));
            }
        }
        let login = client.read().unwrap();
        assert_eq!(
            [&login["method"], &login["params"][0]],
            ["mining.authorize", &format!("{WALLET}.rig")]
        );
        client.reply(&login, if self.dialect == 3 { json!("token") } else { json!(true) });
    }

    pub fn offer(&mut self, work: Work) {
        let id = self.works.len().to_string();
        let list = work.list();
        match self.dialect {
            0 => self.client.call("mining.notify", json!([id, list[0], list[1], list[2], false])),
            1 if self.pushes => self.client.send(&json!({ "id": 0, "result": list })),
            1 => {}
            2 => self
                .client
                .call("mining.notify", json!([id, SEEDS[work.epoch], work.header, false])),
            _ => {
                let terms = json!({ "epoch": work.epoch.to_string(), "target": &TARGET[2..], "extranonce": self.extranonce });
                self.client.call("mining.set", terms);
                self.client.call(
                    "mining.notify",
                    json!([id, format!("{:x}", 30_000 * work.epoch + 7), work.header, "0"]),
                );
            }
        }
        self.works.push(work);
    }

    /// The next share's request, and which work it is for. None once the miner has hung up.
    pub fn share(&mut self, judge: &mut Judge) -> Option<(Value, usize)> {
        loop {
            let request = self.client.read()?;
            let params = request["params"].as_array().cloned().unwrap_or_default();
            let which = match (self.dialect, request["method"].as_str().unwrap()) {
                (1, "eth_getWork") => {
                    self.client.reply(&request, self.works.last().unwrap().list());
                    continue;
                }
                (0..=2, "eth_submitHashrate") | (3, "mining.hashrate" | "mining.noop") => continue,
                (0, "mining.submit") => {
                    let which = judge.assert_solution(&self.works, &params[2..]);
                    assert_eq!(
                        [&params[0], &params[1], &request["worker"]],
                        [WALLET, &which.to_string(), "rig"]
                    );
                    which
                }
                (1, "eth_submitWork") => judge.assert_solution(&self.works, &params),
                (2 | 3, "mining.submit") => {
                    assert!(
                        self.dialect == 2
                            || (params[2] == "token" && request.get("jsonrpc").is_none())
                    );
                    let [id, digits] = [0, 1]
                        .map(|i| params[i + usize::from(self.dialect == 2)].as_str().unwrap());
                    let which: usize = id.parse().unwrap();
                    judge.assert_share(&self.works[which], &format!("{}{digits}", self.extranonce));
                    which
                }
                _ => panic!("{request}"),
            };
            return Some((request, which));
        }
    }

    /// Accepts shares until one is for the latest work.
    pub fn accept_until_current(&mut self, judge: &mut Judge) {
        loop {
            let (request, which) = self.share(judge).unwrap();
            match self.dialect {
                3 => self.client.send(&json!({ "id": request["id"] })),
                _ => self.client.reply(&request, json!(true)),
            }
            if which + 1 == self.works.len() {
                return;
            }
        }
    }
}
