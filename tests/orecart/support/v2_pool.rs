//! A Stratum V2 pool's end of an extended channel. Shares are judged here from the protocol's
//! rules, with none of the miner's code.

use std::collections::{HashMap, HashSet};
use std::net::TcpStream;

use super::link::Link;
use super::sha256d;

/// The one that [`Link`] answers with.
pub const KEY: &str = "9bETSCePTP78FSzHkRDjnqAh1rd3ZDKa9w39aU35hzrcLDvVKLS";
pub const CHANNEL: u32 = 7;
pub const GROUP: u32 = 3;
const VERSION: u32 = 0x2000_0000;
const TIME: u32 = 0x6b00_0000;
const BITS: u32 = 0x1703_098c;
const EXTRANONCE_BYTES: usize = 5;
const PATH: [u8; 32] = [5; 32];

pub fn url(address: &str) -> String {
    format!("stratum2+tcp://{address}/{KEY}")
}

/// With its length byte.
pub fn short(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    [&[bytes.as_ref().len() as u8], bytes.as_ref()].concat()
}

fn word(bytes: &[u8], nth: usize) -> u32 {
    u32::from_le_bytes(bytes[4 * nth..][..4].try_into().unwrap())
}

pub struct Channel {
    pub link: Link,
    /// Where jobs are sent: the channel or its group.
    pub address: u32,
    pub extranonce_prefix: Vec<u8>,
    pub coinbase_suffix: Vec<u8>,
    /// Pools from before 2026 name no group.
    pub is_old: bool,
    /// Since the channel was last opened.
    pub shares: u32,
    /// The coinbase around the extranonce, for each job.
    jobs: HashMap<u32, [Vec<u8>; 2]>,
    last_job: u32,
    hashes: HashSet<[u8; 32]>,
}

pub struct Share {
    pub sequence: u32,
    pub job: u32,
}

impl Channel {
    /// Goes as far as the answer to SetupConnection. The channel is opened on the way to a share.
    pub fn accept(socket: TcpStream) -> Self {
        let mut link = Link::accept(socket).unwrap();
        assert_eq!(link.read().unwrap().0, 0x00);
        link.send(0x01, &[&[2, 0], &[0; 4]]);
        Self {
            link,
            address: CHANNEL,
            extranonce_prefix: vec![0xaa; 3],
            coinbase_suffix: vec![0xce],
            is_old: false,
            shares: 0,
            jobs: HashMap::new(),
            last_job: 0,
            hashes: HashSet::new(),
        }
    }

    fn open(&mut self, request: &[u8]) {
        // Its top two bytes are zero.
        let target = [&[0xff; 30][..], &[0; 2]].concat();
        let group = if self.is_old { &[][..] } else { &GROUP.to_le_bytes() };
        let size = [EXTRANONCE_BYTES as u8, 0];
        let prefix = short(&self.extranonce_prefix);
        self.link
            .send(0x14, &[&request[..4], &CHANNEL.to_le_bytes(), &target, &size, &prefix, group]);
        self.shares = 0;
        self.new_parent();
    }

    /// Sends a future job and its parent. Returns its id.
    pub fn new_parent(&mut self) -> u32 {
        self.last_job += 1;
        let ids = [self.address, self.last_job].map(u32::to_le_bytes).concat();
        let suffix = self.coinbase_suffix.clone();
        let length = (suffix.len() as u16).to_le_bytes();
        let version = VERSION.to_le_bytes();
        self.link
            .send(0x1f, &[&ids, &[0], &version, &[1, 1], &PATH, &[1, 0, 0xcb], &length, &suffix]);
        let parent = [self.last_job as u8; 32];
        self.link.send(0x20, &[&ids, &parent, &TIME.to_le_bytes(), &BITS.to_le_bytes()]);
        self.jobs.insert(self.last_job, [[&[0xcb], &self.extranonce_prefix[..]].concat(), suffix]);
        self.last_job
    }

    /// The next share, which must be good. None once the miner has hung up.
    pub fn share(&mut self) -> Option<Share> {
        loop {
            match self.link.read()? {
                (0x13, request) => self.open(&request),
                (0x1b, share) => return Some(self.judge(&share)),
                (other, _) => assert!([0x16, 0x18].contains(&other), "{other:#x}"),
            }
        }
    }

    fn judge(&mut self, share: &[u8]) -> Share {
        let [channel, sequence, job, nonce, time, version] =
            std::array::from_fn(|nth| word(share, nth));
        assert_eq!((channel, time, version & !0x1fff_ffe0), (CHANNEL, TIME, VERSION));
        let extranonce = &share[25..];
        assert_eq!(extranonce.len(), EXTRANONCE_BYTES);
        let [before, after] = &self.jobs[&job];
        let root = sha256d(&[sha256d(&[before, extranonce, after].concat()), PATH].concat());
        let tail = [time, BITS, nonce].map(u32::to_le_bytes).concat();
        let hash = sha256d(&[&version.to_le_bytes()[..], &[job as u8; 32], &root, &tail].concat());
        assert_eq!(hash[30..], [0, 0], "the share misses its target");
        assert!(self.hashes.insert(hash), "the share is a repeat");
        self.shares += 1;
        Share { sequence, job }
    }

    pub fn confirm(&mut self, last: &Share, count: u32) {
        let words = [CHANNEL, last.sequence, count, 0, 0].map(u32::to_le_bytes);
        self.link.send(0x1c, &[&words.concat()]);
    }

    pub fn refuse(&mut self, share: &Share, code: &str) {
        self.link
            .send(0x1d, &[&CHANNEL.to_le_bytes(), &share.sequence.to_le_bytes(), &short(code)]);
    }

    /// Sends a new job, and accepts shares until one is for it.
    pub fn mine_new_job(&mut self) {
        let job = self.new_parent();
        while self.accept_share().unwrap().job < job {}
    }

    pub fn accept_share(&mut self) -> Option<Share> {
        self.share().inspect(|share| self.confirm(share, 1))
    }
}
