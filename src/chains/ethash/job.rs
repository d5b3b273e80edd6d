//! A header hash, and the nonces that are ours to try.

use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use ruint::aliases::U256;

use super::epoch::Hash;
use super::light::Light;
use super::plain::{self, Outcome};
use crate::chains::target::{Scale, Target};
use crate::engine::{self, Bar, Index, Score, Space};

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

/// When a CPU should have the DAG. It takes as long to build as some hundred thousand hashes
/// without it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DagPlan {
    Never,
    /// Results come from the start, and the DAG if the work goes on.
    Meanwhile,
    First,
}

/// An index is a nonce, but for the extranonce.
pub struct Job {
    pub light: Arc<Light>,
    /// The epoch to get ready for.
    pub next: Option<Arc<Light>>,
    pub header: Hash,
    pub target: Target,
    pub extranonce: Extranonce,
    /// They may pass the last nonce, and then go on from the first.
    pub indexes: Range<Index>,
    pub is_block: bool,
    pub plan: DagPlan,
}

impl Job {
    pub fn new(light: Arc<Light>, header: Hash, target: Target) -> Self {
        Self {
            light,
            next: None,
            header,
            target,
            extranonce: Extranonce::default(),
            indexes: 0..ALL_NONCES,
            is_block: true,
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
        Ok(plain::hash(self.light.epoch, self.light.nodes()?, &self.header, nonce))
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

    fn bar(&self, odds: f64) -> Bar {
        self.target.bar(odds)
    }

    fn check(&self, index: &Index, bar: Bar) -> Result<Score, String> {
        let Outcome { hash, mix_hash } =
            self.outcome(self.nonce_at(*index)).map_err(|error| error.to_string())?;
        let block_target = if self.is_block { Ok(self.target) } else { Err(anyhow!("a share")) };
        // A miner never sees the header, so it cannot work out the name that explorers use.
        let name = || hex::encode(hash);
        let score =
            self.target.score(U256::from_be_bytes(hash), bar, scale(), block_target, name)?;
        Ok(Score { witness: mix_hash.into(), ..score })
    }
}
