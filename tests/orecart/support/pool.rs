//! A Stratum pool on loopback. Each test scripts its side, and shares are judged here from the
//! protocol's rules, with none of the miner's code.

use std::collections::{HashMap, HashSet};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{PATIENCE, reversed_hex, sha256d, wait_until};

/// About 43,000 SHA-256d hashes a share.
pub const EASY: f64 = 1e-5;
const VERSION: u32 = 0x2000_0000;
const TIME: u32 = 0x6500_0000;
const MASK: u32 = 0x00ff_e000;

pub struct Pool(TcpListener);

impl Pool {
    pub fn new() -> Self {
        Self::at("127.0.0.1:0")
    }

    pub fn at(address: &str) -> Self {
        let listener = TcpListener::bind(address).unwrap();
        listener.set_nonblocking(true).unwrap();
        Self(listener)
    }

    pub fn address(&self) -> String {
        self.0.local_addr().unwrap().to_string()
    }

    pub fn port(&self) -> u16 {
        self.0.local_addr().unwrap().port()
    }

    pub fn was_called(&self) -> bool {
        self.try_accept().is_some()
    }

    pub fn try_accept(&self) -> Option<TcpStream> {
        let (socket, _) = self.0.accept().ok()?;
        socket.set_nonblocking(false).unwrap();
        socket.set_nodelay(true).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        Some(socket)
    }

    pub fn accept_socket(&self) -> TcpStream {
        let mut socket = None;
        wait_until("the miner connects", || {
            socket = self.try_accept();
            socket.is_some()
        });
        socket.unwrap()
    }

    pub fn accept(&self) -> Client {
        Client::new(self.accept_socket())
    }
}

type Hash = fn(&[u8]) -> [u8; 32];

pub trait Socket: Read + Write + Send {}
impl<S: Read + Write + Send> Socket for S {}

/// The pool's end of one connection.
pub struct Client {
    socket: BufReader<Box<dyn Socket>>,
    pub extranonce: (Vec<u8>, usize),
    pub difficulty: f64,
    pub coinbase_tail: Vec<u8>,
    pub rolls_version: bool,
    has_granted_rolling: bool,
    /// The proof-of-work hash, and the power of two by which this pool's difficulty 1 is easier.
    pub algorithm: (Hash, i32),
    jobs: HashMap<String, Job>,
    hashes: HashSet<[u8; 32]>,
}

struct Job {
    notify: Value,
    extranonce: (Vec<u8>, usize),
    difficulty: f64,
}

pub struct Share {
    pub request: Value,
    pub job: String,
    pub difficulty: f64,
}

fn bytes(hex: &Value) -> Vec<u8> {
    hex::decode(hex.as_str().unwrap()).unwrap()
}

fn number(hex: &Value) -> u32 {
    u32::from_be_bytes(bytes(hex).try_into().unwrap())
}

impl Client {
    pub fn new(socket: impl Socket + 'static) -> Self {
        Self {
            socket: BufReader::new(Box::new(socket)),
            extranonce: (fastrand::u32(..).to_be_bytes().into(), 4),
            difficulty: EASY,
            coinbase_tail: vec![0xcc; 40],
            rolls_version: true,
            has_granted_rolling: false,
            algorithm: (sha256d, 0),
            jobs: HashMap::new(),
            hashes: HashSet::new(),
        }
    }

    /// False once the miner has hung up.
    pub fn write(&mut self, bytes: &[u8]) -> bool {
        self.socket.get_mut().write_all(bytes).and_then(|()| self.socket.get_mut().flush()).is_ok()
    }

    pub fn send(&mut self, message: &Value) {
        self.write(format!("{message}\n").as_bytes());
    }

    pub fn call(&mut self, method: &str, params: Value) {
        self.send(&json!({ "id": null, "method": method, "params": params }));
    }

    pub fn reply(&mut self, request: &Value, result: Value) {
        self.send(&json!({ "id": request["id"], "result": result, "error": null }));
    }

    /// None once the miner has hung up.
    pub fn read(&mut self) -> Option<Value> {
        let mut line = String::new();
        self.socket.read_line(&mut line).ok().filter(|_| line.ends_with('\n'))?;
        Some(serde_json::from_str(&line).unwrap())
    }

    /// Reads up to the next request of this method, granting version rolling on the way.
    pub fn expect(&mut self, method: &str) -> Option<Value> {
        loop {
            let request = self.read()?;
            if request["method"] == method {
                return Some(request);
            }
            if request["method"] == "mining.configure" && self.rolls_version {
                self.has_granted_rolling = true;
                let mask = format!("{MASK:08x}");
                self.reply(
                    &request,
                    json!({ "version-rolling": true, "version-rolling.mask": mask }),
                );
            }
        }
    }

    fn try_log_in(&mut self) -> Option<Value> {
        let subscribe = self.expect("mining.subscribe")?;
        self.reply(&subscribe, json!([[], hex::encode(&self.extranonce.0), self.extranonce.1]));
        let authorize = self.expect("mining.authorize")?;
        self.reply(&authorize, json!(true));
        Some(authorize["params"].clone())
    }

    /// Returns the user and password.
    pub fn log_in(&mut self) -> Value {
        self.try_log_in().expect("the miner hung up")
    }

    /// Goes as far as an accepted share, unless the miner hangs up first.
    pub fn try_to_mine(mut self) -> Option<Self> {
        self.try_log_in()?;
        // A miner that was cut off after asking for an extension tries without it.
        self.rolls_version = self.has_granted_rolling;
        self.job("first", true);
        self.accept_share().map(|_| self)
    }

    /// The two lines that announce a job at the current difficulty.
    pub fn job_lines(&mut self, id: &str, clean: bool) -> String {
        let parent = hex::encode(sha256d(id.as_bytes()));
        let notify = json!([
            id,
            parent,
            "01aa",
            hex::encode(&self.coinbase_tail),
            ["11".repeat(32), "22".repeat(32)],
            format!("{VERSION:08x}"),
            "1a00ffff",
            format!("{TIME:08x}"),
            clean,
        ]);
        let lines = format!(
            "{}\n{}\n",
            json!({ "id": null, "method": "mining.set_difficulty", "params": [self.difficulty] }),
            json!({ "id": null, "method": "mining.notify", "params": notify }),
        );
        let extranonce = self.extranonce.clone();
        let difficulty = self.difficulty;
        self.jobs.insert(id.into(), Job { notify, extranonce, difficulty });
        lines
    }

    pub fn job(&mut self, id: &str, clean: bool) {
        let lines = self.job_lines(id, clean);
        self.write(lines.as_bytes());
    }

    /// Logs the miner in and gives it a job.
    pub fn start(mut self) -> Self {
        self.log_in();
        self.job("first", true);
        self
    }

    /// The next share, unanswered. Panics unless it is well formed, new and hard enough.
    pub fn share(&mut self) -> Option<Share> {
        let request = std::iter::from_fn(|| self.read())
            .find(|request| request["method"] == "mining.submit")?;
        let params = &request["params"];
        let id = params[1].as_str().unwrap().to_owned();
        let Job { notify, extranonce: (prefix, size), difficulty: required } = &self.jobs[&id];
        assert_eq!(bytes(&params[2]).len(), *size, "{request}");
        assert!((TIME..TIME + 7000).contains(&number(&params[3])), "{request}");
        let version_bits = params.get(5).map(number);
        assert_eq!(
            version_bits.map(|bits| bits & !MASK),
            self.rolls_version.then_some(0),
            "{request}"
        );

        let coinbase =
            [bytes(&notify[2]), prefix.clone(), bytes(&params[2]), bytes(&notify[3])].concat();
        let branch = notify[4].as_array().unwrap().iter().map(bytes);
        let root = branch
            .fold(sha256d(&coinbase), |node, sibling| sha256d(&[&node, &sibling[..]].concat()));
        let mut header = (VERSION | version_bits.unwrap_or(0)).to_le_bytes().to_vec();
        header.extend(bytes(&notify[1]).chunks(4).flat_map(|word| word.iter().rev()));
        header.extend(root);
        header.extend(
            [&params[3], &notify[6], &params[4]].map(|field| number(field).to_le_bytes()).concat(),
        );

        let hash = (self.algorithm.0)(&header);
        let value = hash.iter().rev().fold(0.0, |value, &byte| value * 256.0 + f64::from(byte));
        let difficulty = 65535.0 * 2_f64.powi(208 + self.algorithm.1) / value;
        assert!(difficulty >= *required, "{request} hashes to {}", reversed_hex(&hash));
        assert!(self.hashes.insert(hash), "{request} is a duplicate");
        Some(Share { request, job: id, difficulty })
    }

    pub fn accept_share(&mut self) -> Option<Share> {
        self.share().inspect(|share| self.reply(&share.request, json!(true)))
    }

    /// Accepts shares until one comes for this job.
    pub fn accept_until(&mut self, job: &str) -> Share {
        std::iter::from_fn(|| self.accept_share())
            .find(|share| share.job == job)
            .expect("the miner hung up")
    }

    /// Accepts shares until the miner hangs up.
    pub fn accept_all(&mut self) -> Vec<Share> {
        std::iter::from_fn(|| self.accept_share()).collect()
    }
}

/// A pool that gives every connection a job, and accepts its shares.
#[derive(Clone)]
pub struct OpenPool {
    pub address: String,
    /// Each connection's user and password.
    pub logins: Arc<Mutex<Vec<Value>>>,
    shares: Arc<AtomicUsize>,
}

impl OpenPool {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let pool = Self { address, logins: Arc::default(), shares: Arc::default() };
        let shared = pool.clone();
        std::thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let pool = shared.clone();
                std::thread::spawn(move || pool.serve(Client::new(socket)));
            }
        });
        pool
    }

    fn serve(&self, mut client: Client) {
        let Some(login) = client.try_log_in() else { return };
        self.logins.lock().push(login);
        client.difficulty = 10.0 * EASY;
        client.job("first", true);
        while client.accept_share().is_some() {
            self.shares.fetch_add(1, Relaxed);
        }
    }

    /// Waits for more shares than could have been under way.
    #[track_caller]
    pub fn wait_for_shares(&self) {
        let before = self.shares.load(Relaxed);
        wait_until("the pool gets shares", || self.shares.load(Relaxed) > before + 10);
    }
}
