//! Primecoin: a proof is a chain of primes next to multiples of the header's hash.

mod block;
mod cpu;
pub mod fermat;
mod gpu;
mod job;
mod node;
mod odds;
mod plan;
mod search;
mod self_test;
mod stages;
#[cfg(any(test, fuzzing))]
pub mod tests;
mod wheel;

use anyhow::{Result, ensure};
use serde_json::json;

use self::job::Job;
use self::node::PrimecoinChain;
use self::plan::DEFAULT_LENGTH;
use self::search::{CANDIDATES, PASSED_FOUR, SECONDS_PER_DAY, Search};
use super::bitcoin::Header;
use super::bitcoin::node::Setup;
use super::common::family::BenchRequest;
use super::common::scan::NONCES;
use super::common::target::to_hex;
use super::common::{
    Algorithm, HeaderInput, Nonces, Report, SoloSettings, SourceFactory, endless_job,
};
use crate::engine::{DeviceSnapshot, Grading, KnownAnswer, Searcher, Verified};
use crate::net::{Protocol, Server};
use crate::opencl;
use crate::reference::primecoin::{self as reference, Length, TESTNET_MINIMUM};
use crate::simd::Simd;

/// How many times harder each further prime is, roughly.
const WORK_PER_PRIME: f64 = 30.0;

#[derive(Clone, Copy)]
pub struct Primecoin;

fn minimum_length(input: &HeaderInput) -> Result<u32> {
    input.expect_whole_header()?;
    ensure!(
        input.target.is_none(),
        "Primecoin's target is the length in the header's bits; leave out --target"
    );
    block::minimum_length(input.network.as_deref())
}

impl Algorithm for Primecoin {
    type Job = Job;

    const UNIT: &str = "chains/day";
    const GRADING: Option<Grading> =
        Some(Grading { field: "results_by_length", results: "Chains", measure: "length" });
    const HAS_STEADY_RATE: bool = false;

    fn name(&self) -> &'static str {
        "primecoin"
    }

    /// Empty, because the searchers have a self-test of their own for each step.
    fn known_answers(&self) -> Vec<KnownAnswer<Job>> {
        Vec::new()
    }

    fn cpu(&self, simd: Simd) -> (Box<dyn Searcher<Job>>, Simd) {
        (Box::new(Search::new(cpu::CpuStages::new(simd))), simd.lanes())
    }

    fn opencl(&self) -> impl opencl::KernelSpec<Job = Job> {
        gpu::KernelSpec
    }

    fn practice_job(&self, parent: [u8; 32], work: f64) -> Job {
        let length = (f64::from(TESTNET_MINIMUM) + work.max(1.0).log(WORK_PER_PRIME))
            .min(DEFAULT_LENGTH.into());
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

    fn bench_jobs(&self, request: BenchRequest, _has_gpu: bool) -> Result<Vec<Job>> {
        Ok(vec![Job { fermat_bench_time: Some(request.step_time()), ..endless_job(self) }])
    }

    fn device_figures(&self, device: &DeviceSnapshot) -> Vec<(String, f64)> {
        let rate = |step| device.step_rates.get(step).copied().unwrap_or_default();
        let by_passes = SECONDS_PER_DAY
            * odds::chains_by_passes(rate(CANDIDATES), rate(PASSED_FOUR), DEFAULT_LENGTH);
        let steps =
            device.step_rates.iter().map(|(step, &rate)| (format!("{step}_per_second"), rate));
        let at_least = |length: u32| {
            device.results_by_grade.range(length..).map(|(_, &count)| count as f64).sum()
        };
        let chains = device
            .results_by_grade
            .keys()
            .map(|&length| (format!("checked_{length}_chains"), at_least(length)));
        steps.chain(chains).chain([("chains_per_day_by_passes".into(), by_passes)]).collect()
    }

    fn verify(&self, input: &HeaderInput) -> Result<(bool, Report)> {
        let minimum = minimum_length(input)?;
        let (header, multiplier) = block::read_sealed(&input.header)?;
        let (chain, verdict) = reference::judge(header.bytes(), &multiplier, minimum);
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

    fn solve_job(&self, input: &HeaderInput, nonces: Nonces) -> Result<Job> {
        let mut job = Job::new(Header::new(&input.header)?, minimum_length(input)?)?;
        job.headers.nonces = nonces.within(NONCES)?;
        Ok(job)
    }

    fn solution(&self, winner: &Verified<Job>) -> Report {
        let header = winner.job().headers.header_at(winner.proof().header);
        let score = winner.score();
        vec![
            ("nonce", json!(header.nonce())),
            ("hash", json!(to_hex(plan::hash_of(&header)))),
            ("chain", json!(score.caption.text)),
            ("header", json!(hex::encode(block::sealed(&header, &score.witness)))),
        ]
    }

    fn sources(&self, settings: &SoloSettings) -> Result<SourceFactory<Job>> {
        let nodes = Setup::<PrimecoinChain>::new(settings)?;
        let source = move |server: Server| {
            ensure!(
                server.url.protocol == Protocol::Http,
                "Primecoin has no Stratum pools; give your node's http:// URL"
            );
            Ok(nodes.source(server))
        };
        Ok(Box::new(source))
    }
}
