//! What `verify`, `solve` and `bench` do with a header hash and its height.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use ruint::aliases::U256;
use serde_json::json;

use super::epoch::Hash;
use super::job::{ALL_NONCES, DagPlan, Job, scale};
use super::wire;
use crate::chains::common::target::Target;
use crate::chains::common::{HeaderInput, Nonces, Report, report};
use crate::engine::Verified;

pub struct GivenHeader {
    pub hash: Hash,
    pub height: u64,
}

impl GivenHeader {
    /// `name` is the algorithm's.
    pub fn read(name: &str, input: &HeaderInput) -> Result<Self> {
        let digits = 2 * input.header.len();
        let wrong_length =
            |_| anyhow!("{name} takes the header hash, which has 64 hex digits, not {digits}");
        Ok(Self {
            hash: input.header[..].try_into().map_err(wrong_length)?,
            height: input.height.context("--height is missing; it decides the epoch")?,
        })
    }
}

pub fn given_target(input: &HeaderInput) -> Result<Target> {
    input.target.context("--target is missing; a header hash does not hold one")
}

pub fn verify(job: &Job, input: &HeaderInput) -> Result<(bool, Report)> {
    let outcome = job.outcome(input.nonce.context("--nonce is missing")?)?;
    job.light.wait_until_vouched()?;
    let particulars = vec![
        ("mix_hash", json!(hex::encode(outcome.mix_hash))),
        ("epoch", json!(job.light.epoch.number)),
    ];
    Ok(report::of_hash(U256::from_be_bytes(outcome.hash), particulars, scale(), Ok(job.target)))
}

/// Narrows the job to `nonces`. A CPU builds the DAG only if the search would compute more pages.
pub fn solve_job(job: Job, nonces: Nonces, pages_per_hash: i64) -> Result<Job> {
    let indexes = nonces.within(ALL_NONCES)?;
    let hashes = job.target.hashes().min((indexes.end - indexes.start) as f64);
    let repays = hashes * pages_per_hash as f64 > f64::from(job.light.epoch.pages);
    Ok(Job { indexes, plan: if repays { DagPlan::First } else { DagPlan::Never }, ..job })
}

pub fn solution(winner: &Verified<Job>) -> Report {
    vec![
        ("nonce", json!(winner.job().nonce_at(*winner.proof()))),
        ("nonce_hex", json!(wire::nonce_digits(winner))),
        ("hash", json!(hex::encode(winner.score().hash))),
        ("mix_hash", json!(hex::encode(&winner.score().witness))),
        ("header", json!(hex::encode(winner.job().header))),
    ]
}

/// For `bench`: the mean time of one plain check, over `time`.
pub fn check_seconds(job: &Job, time: Duration) -> Vec<(String, f64)> {
    if job.light.if_built().is_none() {
        return Vec::new();
    }
    let began = Instant::now();
    let mut checks = 0;
    while checks == 0 || began.elapsed() < time {
        drop(std::hint::black_box(job.outcome(checks)));
        checks += 1;
    }
    vec![("check_seconds".into(), began.elapsed().as_secs_f64() / checks as f64)]
}
