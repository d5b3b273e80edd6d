//! What a coin brings to Stratum V1, and what it is told in return.

use std::time::Duration;

use anyhow::{Result, ensure};

use super::Params;
use crate::engine::{Job, Verified};

pub const MAX_EXTRANONCE_BYTES: usize = 32;

/// What differs between the coins that use this dialect.
pub trait JobFormat {
    type Job: Job;

    fn quirks(&self) -> PoolQuirks;

    /// Reads the parameters of `mining.notify`.
    fn job(&self, notify: Params, terms: &Terms) -> Result<Self::Job>;

    /// The parameters of `mining.submit` that follow the user and the job id.
    fn share(&self, winner: &Verified<Self::Job>) -> Vec<String>;
}

/// What a coin's pools offer and expect.
#[derive(Default)]
pub struct PoolQuirks {
    /// The hashes that a share of difficulty 1 takes on average.
    pub work_per_difficulty: f64,
    /// They drop a miner that calls a method which they do not know.
    pub is_strict: bool,
    /// The version bits to ask for (BIP310), if any.
    pub version_mask: u32,
    /// The least time from a request to the next share.
    pub request_spacing: Duration,
    /// The longest that we may say nothing.
    pub keep_alive: Option<Duration>,
    /// Follows the pool's words when it refuses the subscription.
    pub agent_advice: &'static str,
}

/// What the pool had set when a job arrived. The job keeps them.
pub struct Terms {
    pub extranonce: Extranonce,
    pub difficulty: f64,
    pub version_mask: u32,
}

#[derive(Clone, Hash)]
pub struct Extranonce {
    /// The pool's bytes.
    pub prefix: Vec<u8>,
    /// The number of ours.
    pub size: usize,
}

impl Extranonce {
    pub(super) fn read(params: Params, position: usize) -> Result<Self> {
        let prefix = params.bytes(position, "extranonce")?;
        ensure!(
            params.optional(position + 1).is_some(),
            "the extranonce2 size is missing, as from a pool of another algorithm; check -a"
        );
        let size = params.number(position + 1, "extranonce2 size")?;
        ensure!(
            size.fract() == 0.0 && (0.0..=MAX_EXTRANONCE_BYTES as f64).contains(&size),
            "the extranonce2 size is {size}, and must be from 0 to {MAX_EXTRANONCE_BYTES}"
        );
        Ok(Self { prefix, size: size as usize })
    }
}
