//! Ethash, and Etchash, which differs only in how long its epochs are.

mod cpu;
mod getwork;
mod gpu;
mod offers;
mod plain;
mod rules;
pub mod stratum;
#[cfg(any(test, fuzzing))]
pub mod tests;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use ruint::aliases::U256;

use self::cpu::CpuEthash;
use self::offers::Offers;
use self::plain::Plain;
use self::rules::Rules;
use super::common::family::BenchRequest;
use super::common::target::Target;
use super::common::{Algorithm, HeaderInput, Nonces, Report, SoloSettings, SourceFactory, Syntax};
use super::dag::cpu::{CpuHash, CpuSearch, SharedDags};
use super::dag::headers::{self, GivenHeader};
use super::dag::job::{ALL_NONCES, DagPlan, Job};
use super::dag::light::{Light, Lights};
use super::dag::{epoch, settings};
use crate::engine::{KnownAnswer, Searcher, Verified};
use crate::net::{Protocol, Server, Source};
use crate::opencl;
use crate::simd::Simd;
use crate::util::cache::Cache;

/// The epoch that `bench` uses on a GPU. Its DAG is past 4 GiB, as those of live chains are.
const GPU_BENCH_EPOCH: u32 = 400;

#[derive(Clone)]
pub struct Ethash {
    usual_rules: Rules,
    disk: Cache,
    lights: Arc<Lights>,
    host_dags: SharedDags,
}

impl Ethash {
    pub fn original(disk: Cache) -> Self {
        let lights = Arc::new(Lights::new(disk.clone()));
        Self { usual_rules: Rules::ETHASH, disk, lights, host_dags: Arc::default() }
    }

    pub fn classic(disk: Cache) -> Self {
        Self { usual_rules: Rules::CLASSIC, ..Self::original(disk) }
    }

    fn rules(&self, network: Option<&str>) -> Result<Rules> {
        let Some(name) = network else { return Ok(self.usual_rules) };
        if self.usual_rules != Rules::ETHASH {
            return rules::rules_named(name);
        }
        ensure!(
            ["mainnet", "main"].contains(&name.trim().to_lowercase().as_str()),
            "Ethash is the same on every chain, and needs no --network; Classic and Mordor need -a etchash"
        );
        Ok(Rules::ETHASH)
    }

    fn read(&self, input: &HeaderInput) -> Result<Job> {
        let header = GivenHeader::read(self.name(), input)?;
        let epoch = self.rules(input.network.as_deref())?.at_height(header.height)?;
        Ok(Job::new(&Plain, self.lights.of(epoch), header.hash, headers::given_target(input)?))
    }
}

impl Algorithm for Ethash {
    type Job = Job;

    const SYNTAX: Syntax = settings::SYNTAX;

    fn name(&self) -> &'static str {
        if self.usual_rules == Rules::ETHASH { "ethash" } else { "etchash" }
    }

    /// Uses a tiny epoch, since a real block needs a full DAG. A GPU's DAG is sampled when it is built.
    fn known_answers(&self) -> Vec<KnownAnswer<Job>> {
        const WINNER: u128 = 0x0123_4567_89ab_0212;
        const TOP_WORD: u32 = 0x0008_2b82;
        let answer = |plan| {
            let target = Target::new(U256::from(TOP_WORD + 1) << 224).expect("it is not zero");
            let job = Job::new(&Plain, Light::unsaved(epoch::TINY), [0x5a; 32], target);
            KnownAnswer {
                job: Job { indexes: WINNER - 5..WINNER + 6, plan, ..job },
                winner: WINNER,
            }
        };
        vec![answer(DagPlan::Never), answer(DagPlan::First)]
    }

    fn cpu(&self, simd: Simd) -> (Box<dyn Searcher<Job>>, Simd) {
        (Box::new(CpuSearch::new(CpuEthash, simd, self.host_dags.clone())), simd.lanes())
    }

    fn opencl(&self) -> impl opencl::KernelSpec<Job = Job> {
        gpu::KernelSpec
    }

    fn practice_job(&self, parent: [u8; 32], work: f64) -> Job {
        let epoch = Rules::ETHASH.at_height(0).expect("there is a first epoch");
        let job = Job::new(&Plain, self.lights.of(epoch), parent, Target::from_hashes(work));
        // A retarget keeps the parent, and must not search the same nonces again.
        let first = u128::from(fastrand::u64(..));
        Job { indexes: first..first + ALL_NONCES, ..job }
    }

    fn bench_jobs(&self, request: BenchRequest, has_gpu: bool) -> Result<Vec<Job>> {
        let usual = self.usual_rules.first_height(if has_gpu { GPU_BENCH_EPOCH } else { 0 });
        let epoch = self.usual_rules.at_height(request.height.unwrap_or(usual))?;
        let job = Job::new(&Plain, self.lights.of(epoch), [0; 32], Target::HARDEST);
        Ok(vec![Job { plan: DagPlan::First, ..job }])
    }

    fn host_figures(&self, job: &Job, time: Duration) -> Vec<(String, f64)> {
        headers::check_seconds(job, time)
    }

    fn verify(&self, input: &HeaderInput) -> Result<(bool, Report)> {
        headers::verify(&self.read(input)?, input)
    }

    fn solve_job(&self, input: &HeaderInput, nonces: Nonces) -> Result<Job> {
        headers::solve_job(self.read(input)?, nonces, CpuEthash::PAGES_PER_HASH)
    }

    fn solution(&self, winner: &Verified<Job>) -> Report {
        headers::solution(winner)
    }

    fn sources(&self, settings: &SoloSettings) -> Result<SourceFactory<Job>> {
        ensure!(
            settings.payout_address.is_none() && settings.coinbase_text.is_empty(),
            "the node builds the block itself; give it --miner.etherbase, in place of --coinbase-addr or --coinbase-sig here"
        );
        let rules = self.rules(settings.network.as_deref())?;
        let Self { lights, disk, .. } = self.clone();
        let outbox = getwork::outbox(settings)?;
        let block_interval = settings.block_interval;
        let source = move |server: Server| -> Result<Box<dyn Source<Job>>> {
            let offers = Offers::new(rules, lights.clone());
            match server.url.protocol {
                Protocol::Stratum => stratum::source(server, offers, &disk),
                Protocol::Http => Ok(getwork::source(server, offers, &outbox, block_interval)),
            }
        };
        Ok(Box::new(source))
    }
}
