//! Headers, and the length of chain that one of their hashes must lead to.

use std::time::Duration;

use anyhow::Result;
use num_bigint::BigUint;

use super::block;
use crate::chains::bitcoin::{Header, Headers};
use crate::engine::{self, Caption, Index, ReportThreshold, Score, Space};
use crate::reference::primecoin::{self as reference, Kind, Length, Lengths, TESTNET_MINIMUM};

/// If the target's fraction is at least this, it pays to sieve for one more prime.
const ROUNDING_UP: f64 = 0.994;
/// The longest chain to sieve for, whatever the target, so that every number fits the Fermat tests.
/// It is `MAX_LENGTH` in candidates.cl.
const MAX_SIEVED: u32 = 14;
/// The chance that the member after a sieved chain is prime too.
const NEXT_IS_PRIME: f64 = 0.03;

/// A Primecoin job. An index is a header. Each lease is searched for a better header, and then a
/// further stretch of the best one so far is sieved.
pub struct Job {
    pub headers: Headers,
    pub target: Length,
    /// Set by `bench`. Searchers first time their Fermat tests for this long, and report shorter chains too.
    pub fermat_bench_time: Option<Duration>,
}

/// A device's claim that the chain of `kind` from hash * `multiplier` starts with `primes` primes.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Claim {
    /// The start of the lease. The header may be from an earlier one.
    pub index: Index,
    pub header: Index,
    pub multiplier: u128,
    pub kind: Kind,
    pub primes: u32,
}

impl Job {
    pub fn new(header: Header, minimum: u32) -> Result<Self> {
        let target = Length(header.bits());
        target.check_as_target(minimum)?;
        Ok(Self { headers: Headers::new(header), target, fermat_bench_time: None })
    }

    pub fn sieved_length(&self) -> u32 {
        ((self.target.to_f64() + 1.0 - ROUNDING_UP) as u32).min(MAX_SIEVED)
    }

    /// The share of the chains of the sieved length that meet the target.
    pub fn blocks_per_chain(&self) -> f64 {
        let beyond = (self.target.to_f64() - f64::from(self.sieved_length())).max(0.0);
        NEXT_IS_PRIME.powf(beyond.trunc()) * (1.0 - beyond.fract() * (1.0 - NEXT_IS_PRIME))
    }
}

impl engine::Job for Job {
    type Proof = Claim;

    fn space(&self) -> Space {
        self.headers.space()
    }

    fn index_of(claim: &Claim) -> Index {
        claim.index
    }

    /// Unused: each searcher picks the chain length that it reports, and says how many to expect.
    fn threshold(&self, _odds: f64) -> ReportThreshold {
        ReportThreshold { value: 0, odds: 0.0 }
    }

    fn check(&self, claim: &Claim, _threshold: ReportThreshold) -> Result<Score, String> {
        let header = self.headers.header_at(claim.header);
        let hash = reference::header_hash(header.bytes());
        let mut multiplier = BigUint::from(claim.multiplier);
        if !hash.bit(255) || claim.multiplier == 0 {
            return Err("a reported chain's origin is too small".into());
        }
        let lengths = Lengths::of(&(&hash * &multiplier));
        let primes = lengths.0[claim.kind as usize].whole();
        if primes < claim.primes {
            return Err(format!("a reported chain has {primes} primes, not {}", claim.primes));
        }
        // The sieve may have found the chain from a later member. Move back to its true start.
        let mut chain = lengths.longest();
        while let Some(longer) = reference::from_earlier_start(&hash, &multiplier, chain) {
            chain = longer.longest();
            multiplier >>= 1;
        }
        let multiplier = multiplier.into();
        let wins = chain.length >= self.target
            && reference::judge(header.bytes(), &multiplier, TESTNET_MINIMUM).1.is_ok();
        let witness = block::multiplier_bytes(&multiplier);
        let name = block::block_name(&header, &witness);
        Ok(Score {
            wins,
            difficulty: chain.length.to_f64(),
            hash: name,
            block: wins.then(|| hex::encode(name)),
            witness,
            caption: Caption::new(chain.to_string(), [("chain", chain.to_string().into())]),
            grade: Some(primes),
            ..Score::default()
        })
    }
}
