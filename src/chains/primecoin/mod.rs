//! Primecoin: a proof is a chain of primes next to multiples of the header's hash.

mod block;
mod chain;
mod cpu;
pub mod fermat;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod gpu;
mod job;
mod odds;
mod plan;
#[cfg(test)]
mod races;
mod search;
#[cfg(test)]
mod tests;
mod trial;
mod wheel;

use anyhow::{Result, ensure};
use serde_json::json;

pub use self::block::{TESTNET_MINIMUM, read_sealed};
use self::chain::Length;
pub use self::chain::judge;
use self::job::Job;
use self::search::{CANDIDATES, PASSED_FOUR, SECONDS_PER_DAY, Search};
use super::bitcoin::{Header, node};
use super::scan::NONCES;
use super::target::to_hex;
use super::{Algorithm, BenchWishes, Given, Nonces, Report, SourceOptions, Sources, endless_job};
use crate::engine::{DeviceSnapshot, KnownAnswer, Searcher, Verified};
use crate::net::{Protocol, Server};
use crate::opencl;
use crate::simd::Simd;

/// Miners are compared at this length, and mainnet has stayed near it.
const USUAL_LENGTH: u32 = 10;
/// How many times harder each further prime is, roughly.
const WORK_PER_PRIME: f64 = 30.0;

#[derive(Clone, Copy)]
pub struct Primecoin;

fn minimum_length(given: &Given) -> Result<u32> {
    given.expect_whole_header()?;
    ensure!(
        given.target.is_none(),
        "Primecoin's target is the length in the header's bits; leave out --target"
    );
    block::minimum_length(given.network.as_deref())
}

impl Algorithm for Primecoin {
    type Job = Job;

    const UNIT: &str = "chains/day";
    const HAS_STEADY_RATE: bool = false;

    fn name(&self) -> &'static str {
        "primecoin"
    }

    /// Its searchers test each of their steps instead.
    fn known_answers(&self) -> Vec<KnownAnswer<Job>> {
        Vec::new()
    }

    fn cpu(&self, simd: Simd) -> (Box<dyn Searcher<Job>>, Simd) {
        (Box::new(Search::new(cpu::CpuStages::new(simd))), simd.lanes())
    }

    fn opencl(&self) -> impl opencl::Design<Job = Job> {
        *self
    }

    fn practice_job(&self, parent: [u8; 32], work: f64) -> Job {
        let length = (f64::from(TESTNET_MINIMUM) + work.max(1.0).log(WORK_PER_PRIME))
            .min(USUAL_LENGTH.into());
        let header = Header::from_fields(
            2,
            parent,
            chrono::Utc::now().timestamp() as u32,
            Length::from_f64(length).0,
        );
        let mut job = Job::new(header, TESTNET_MINIMUM).expect("the length is in range");
        job.headers.rolling.seconds = u32::MAX;
        job
    }

    fn bench_job(&self, _wishes: BenchWishes) -> Result<Job> {
        Ok(Job { is_benchmark: true, ..endless_job(self) })
    }

    fn bench_extras(&self, _job: &Job, device: &DeviceSnapshot) -> Vec<(String, f64)> {
        let rate = |step| device.step_rates.get(step).copied().unwrap_or_default();
        let by_passes = SECONDS_PER_DAY
            * odds::chains_by_passes(rate(CANDIDATES), rate(PASSED_FOUR), USUAL_LENGTH);
        let steps =
            device.step_rates.iter().map(|(step, &rate)| (format!("{step}_per_second"), rate));
        let at_least = |length: u32| {
            device.results_by_length.range(length..).map(|(_, &count)| count as f64).sum()
        };
        let chains = device
            .results_by_length
            .keys()
            .map(|&length| (format!("checked_{length}_chains"), at_least(length)));
        steps.chain(chains).chain([("chains_per_day_by_passes".into(), by_passes)]).collect()
    }

    fn verify(&self, given: &Given) -> Result<(bool, Report)> {
        let (minimum, (header, multiplier)) =
            (minimum_length(given)?, block::read_sealed(&given.header)?);
        let (chain, verdict) = chain::judge(&header, &multiplier, minimum);
        let mut report = vec![
            ("hash", json!(to_hex(plan::hash_of(&header)))),
            (
                "block_hash",
                json!(hex::encode(block::block_name(
                    &header,
                    &block::multiplier_bytes(&multiplier)
                ))),
            ),
            ("target", json!(Length(header.bits()).to_string())),
        ];
        if let Some(chain) = chain {
            report.extend([
                ("chain", json!(chain.to_string())),
                ("difficulty", json!(chain.length.to_f64())),
            ]);
        }
        report.extend(verdict.as_ref().err().map(|reason| ("reason", json!(reason.to_string()))));
        Ok((verdict.is_ok(), report))
    }

    fn solve_job(&self, given: &Given, nonces: Nonces) -> Result<Job> {
        let mut job = Job::new(Header::new(&given.header)?, minimum_length(given)?)?;
        job.headers.nonces = nonces.within(NONCES)?;
        Ok(job)
    }

    fn solution(&self, winner: &Verified<Job>) -> Report {
        let (header, score) =
            (winner.job().headers.header_at(winner.proof().header), winner.score());
        vec![
            ("nonce", json!(header.nonce())),
            ("hash", json!(to_hex(plan::hash_of(&header)))),
            ("chain", json!(score.caption.text)),
            ("header", json!(hex::encode(block::sealed(&header, &score.witness)))),
        ]
    }

    fn sources(&self, servers: Vec<Server>, options: &SourceOptions) -> Result<Sources<Job>> {
        let nodes = node::Setup::<Self>::new(options)?;
        let source = |server: Server| {
            ensure!(
                server.protocol == Protocol::Http,
                "Primecoin has no Stratum pools; give your node's http:// URL"
            );
            Ok(nodes.source(server, options))
        };
        servers.into_iter().map(source).collect()
    }
}
