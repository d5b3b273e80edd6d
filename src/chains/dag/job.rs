//! A header hash, and the nonces that are ours to try.

use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use ruint::aliases::U256;

use super::epoch::Hash;
use super::light::Light;
use crate::chains::common::target::{Scale, Target};
use crate::engine::{self, Index, ReportThreshold, Score, Space};
use crate::reference::ethash::Outcome;

pub const ALL_NONCES: Index = 1 << 64;

/// A difficulty is the number of hashes that it takes on average.
pub fn scale() -> Scale {
    Scale::new(1, 256)
}

/// The leading hex digits of a nonce, which a pool has fixed.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Extranonce {
    bits: u64,
    pub digits: usize,
}

impl Extranonce {
    pub fn read(text: &str) -> Result<Self> {
        let text = text.strip_prefix("0x").unwrap_or(text);
        ensure!(text.len() < 16, "the extranonce leaves none of the nonce's 16 digits to us");
        ensure!(text.bytes().all(|digit| digit.is_ascii_hexdigit()), "the extranonce is not hex");
        let bits = u64::from_str_radix(&format!("{text:0<16}"), 16)
            .context("the extranonce is not hex")?;
        Ok(Self { bits, digits: text.len() })
    }

    fn nonces_left(self) -> Index {
        ALL_NONCES >> (4 * self.digits)
    }
}

/// When a CPU builds the DAG. That takes as long as some hundred thousand hashes without one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DagPlan {
    Never,
    /// Hash from the cache at once, and build the DAG alongside if the work goes on.
    Meanwhile,
    First,
}

/// An algorithm's plain check, from the cache alone.
pub trait PlainHash: Sync {
    fn outcome(&self, job: &Job, nonce: u64) -> Result<Outcome>;
}

/// An index gives the nonce's low digits, and the extranonce its leading ones.
pub struct Job {
    pub plain: &'static dyn PlainHash,
    pub light: Arc<Light>,
    /// The next epoch's cache, to be built in advance.
    pub next: Option<Arc<Light>>,
    pub header: Hash,
    /// For an algorithm whose hash depends on it. Zero for any other.
    pub height: u64,
    /// Whether jobs at the next heights are to be expected, and worth getting ready for.
    pub has_successors: bool,
    pub target: Target,
    pub extranonce: Extranonce,
    /// The indexes to search. Those past the last nonce wrap around to the first.
    pub indexes: Range<Index>,
    /// None for a pool that does not tell.
    pub block_target: Option<Target>,
    pub plan: DagPlan,
}

impl Job {
    pub fn new(
        plain: &'static dyn PlainHash,
        light: Arc<Light>,
        header: Hash,
        target: Target,
    ) -> Self {
        Self {
            plain,
            height: 0,
            has_successors: false,
            light,
            next: None,
            header,
            target,
            extranonce: Extranonce::default(),
            indexes: 0..ALL_NONCES,
            block_target: Some(target),
            plan: DagPlan::Meanwhile,
        }
    }

    /// Every nonce under `extranonce`, from a random one on, so that rigs do not repeat each other.
    pub fn spread(self, extranonce: Extranonce) -> Result<Self> {
        let count = extranonce.nonces_left();
        let first = Index::from(crate::net::solo::random_extranonce()?) % count;
        Ok(Self { extranonce, indexes: first..first + count, ..self })
    }

    pub fn nonce_at(&self, index: Index) -> u64 {
        self.extranonce.bits | (index % self.extranonce.nonces_left()) as u64
    }

    pub fn outcome(&self, nonce: u64) -> Result<Outcome> {
        self.plain.outcome(self, nonce)
    }
}

impl engine::Job for Job {
    type Proof = Index;

    fn space(&self) -> Space {
        Space { indexes: self.indexes.clone(), row: self.extranonce.nonces_left() }
    }

    fn index_of(proof: &Index) -> Index {
        *proof
    }

    fn threshold(&self, odds: f64) -> ReportThreshold {
        self.target.threshold(odds)
    }

    fn check(&self, index: &Index, threshold: ReportThreshold) -> Result<Score, String> {
        let Outcome { hash, mix_hash } =
            self.outcome(self.nonce_at(*index)).map_err(|error| error.to_string())?;
        let block_target = self.block_target.context("a share");
        // A miner never sees the header, so on some chains this is not the name that explorers use.
        let name = || hex::encode(hash);
        let score =
            self.target.score(U256::from_be_bytes(hash), threshold, scale(), block_target, name)?;
        if score.wins {
            self.light.wait_until_vouched().map_err(|error| error.to_string())?;
        }
        Ok(Score { witness: mix_hash.into(), ..score })
    }
}
