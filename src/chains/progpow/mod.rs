//! KawPoW and its four relatives: one implementation of ProgPoW, with five sets of constants.

mod cpu;
mod gpu;
mod kernel;
mod node;
mod offers;
mod periods;
mod program;
mod source;
mod stratum;
#[cfg(any(test, fuzzing))]
pub mod tests;
pub mod variants;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use parking_lot::Mutex;
use ruint::aliases::U256;

use self::cpu::CpuProgPow;
use self::offers::Offers;
use self::variants::{Coin, Servers};
use super::common::family::BenchRequest;
use super::common::target::Target;
use super::common::{Algorithm, HeaderInput, Nonces, Report, SoloSettings, SourceFactory, Syntax};
use super::dag::cpu::{CpuHash, CpuSearch, SharedDags};
use super::dag::epoch::{Hash, TINY};
use super::dag::headers::{self, GivenHeader};
use super::dag::job::{ALL_NONCES, DagPlan, Job};
use super::dag::light::{Light, Lights};
use super::dag::offer::JobMaker;
use super::dag::settings;
use super::ethash::stratum::eth_proxy_source;
use crate::engine::{KnownAnswer, Searcher, Verified};
use crate::net::{self, Protocol, Server, Source};
use crate::opencl;
use crate::reference::progpow::Variant;
use crate::simd::Simd;
use crate::util::cache::Cache;

/// Periods differ in speed by some percent, so `bench` averages this many on a GPU.
const BENCH_PERIODS: u64 = 12;

#[derive(Clone)]
pub struct ProgPow {
    coin: &'static Coin,
    lights: Arc<Lights>,
    host_dags: SharedDags,
    /// The practice chain's tip and its height.
    practice_tip: Arc<Mutex<(Hash, u64)>>,
}

impl ProgPow {
    pub fn new(coin: &'static Coin, disk: Cache) -> Self {
        Self {
            coin,
            lights: Arc::new(Lights::new(disk)),
            host_dags: Arc::default(),
            practice_tip: Arc::default(),
        }
    }

    fn job(
        &self,
        variant: &'static Variant,
        height: u64,
        header: Hash,
        target: Target,
    ) -> Result<Job> {
        Ok(Job {
            height,
            ..Job::new(variant, self.lights.of(variant.epoch_at(height)?), header, target)
        })
    }

    fn read(&self, input: &HeaderInput) -> Result<Job> {
        let header = GivenHeader::read(self.name(), input)?;
        let variant = self.coin.variant_on(input.network.as_deref())?;
        variant.epoch_at(header.height)?;
        self.job(variant, header.height, header.hash, headers::given_target(input)?)
    }

    /// The address to send with each request for a template, if the node takes one.
    fn node_address(&self, settings: &SoloSettings) -> Result<Option<String>> {
        let address = settings.payout_address.as_deref().map(str::trim);
        match self.coin.servers {
            Servers::StratumOnly => {
                bail!("Meowcoin is mined only for a pool; write stratum+tcp://")
            }
            Servers::EthProxy => bail!(
                "Zano's node gives work on its Stratum port; start it with --stratum, and write stratum+tcp://HOST:11777"
            ),
            _ if !settings.coinbase_text.is_empty() => {
                bail!("the node builds the block itself, so leave out --coinbase-sig")
            }
            Servers::StratumAndNodeWithAddress => Ok(Some(
                address
                    .context("add --coinbase-addr, the address that your blocks should pay")?
                    .into(),
            )),
            Servers::StratumAndNode => {
                ensure!(
                    address.is_none(),
                    "the node builds the block itself; give it -miningaddress, in place of --coinbase-addr here"
                );
                Ok(None)
            }
        }
    }
}

impl Algorithm for ProgPow {
    type Job = Job;

    const SYNTAX: Syntax = settings::SYNTAX;

    fn name(&self) -> &'static str {
        self.coin.variant.name
    }

    /// The lowest of a few hashes on a tiny epoch, since a real block needs a full DAG.
    fn known_answers(&self) -> Vec<KnownAnswer<Job>> {
        const FIRST: u64 = 0x0123_4567_89ab_0212;
        const NONCES: std::ops::Range<u64> = FIRST..FIRST + 11;
        let job = |target| Job::new(self.coin.variant, Light::unsaved(TINY), [0x5a; 32], target);
        let probe = job(Target::HARDEST);
        let hashes = NONCES.filter_map(|nonce| Some((probe.outcome(nonce).ok()?.hash, nonce)));
        let Some((lowest, winner)) = hashes.min() else { return Vec::new() };
        let target = Target::new(U256::from_be_bytes(lowest)).unwrap_or(Target::HARDEST);
        let indexes = NONCES.start.into()..NONCES.end.into();
        let answer = |plan| KnownAnswer {
            job: Job { indexes: indexes.clone(), plan, ..job(target) },
            winner: winner.into(),
        };
        vec![answer(DagPlan::Never), answer(DagPlan::First)]
    }

    fn cpu(&self, simd: Simd) -> (Box<dyn Searcher<Job>>, Simd) {
        let hash = CpuProgPow::new(self.coin.variant);
        (Box::new(CpuSearch::new(hash, simd, self.host_dags.clone())), simd.lanes())
    }

    fn opencl(&self) -> impl opencl::KernelSpec<Job = Job> {
        gpu::KernelSpec(self.coin.variant)
    }

    /// The chain goes through the periods of the first epoch, over and over.
    fn practice_job(&self, parent: [u8; 32], work: f64) -> Job {
        let variant = self.coin.variant;
        let mut height = 0;
        if parent != [0; 32] {
            let mut tip = self.practice_tip.lock();
            height = (tip.1 + u64::from(parent != tip.0)) % variant.epoch_length;
            *tip = (parent, height);
        }
        let job = self
            .job(variant, height, parent, Target::from_hashes(work))
            .expect("there is a first epoch");
        // A retarget keeps the parent, and must not search the same nonces again.
        let first = u128::from(fastrand::u64(..));
        Job { indexes: first..first + ALL_NONCES, has_successors: height > 0, ..job }
    }

    fn bench_jobs(&self, request: BenchRequest, has_gpu: bool) -> Result<Vec<Job>> {
        let variant = self.coin.variant;
        let first = request.height.unwrap_or(if has_gpu { self.coin.bench_height } else { 0 });
        // All in the first one's epoch, so that no new DAG is timed.
        let light = self.lights.of(variant.epoch_at(first)?);
        let job = |nth| Job {
            height: first + nth * variant.period_length,
            has_successors: has_gpu,
            plan: DagPlan::First,
            ..Job::new(variant, light.clone(), [0; 32], Target::HARDEST)
        };
        Ok((0..if has_gpu { BENCH_PERIODS } else { 1 }).map(job).collect())
    }

    fn host_figures(&self, job: &Job, time: Duration) -> Vec<(String, f64)> {
        headers::check_seconds(job, time)
    }

    fn verify(&self, input: &HeaderInput) -> Result<(bool, Report)> {
        headers::verify(&self.read(input)?, input)
    }

    fn solve_job(&self, input: &HeaderInput, nonces: Nonces) -> Result<Job> {
        headers::solve_job(self.read(input)?, nonces, CpuProgPow::PAGES_PER_HASH)
    }

    fn solution(&self, winner: &Verified<Job>) -> Report {
        headers::solution(winner)
    }

    fn sources(&self, settings: &SoloSettings) -> Result<SourceFactory<Job>> {
        let variant = self.coin.variant_on(settings.network.as_deref())?;
        let outbox = node::outbox(self.name(), settings)?;
        let this = self.clone();
        let settings = settings.clone();
        let source = move |server: Server| -> Result<Box<dyn Source<Job>>> {
            let lights = this.lights.clone();
            let offers = Offers::new(this.coin, variant, move |epoch| lights.of(epoch));
            match (server.url.protocol, this.coin.servers) {
                (Protocol::Stratum, Servers::EthProxy) => eth_proxy_source(server, offers),
                (Protocol::Stratum, _) => {
                    net::pool::source_of(server, offers.advice(), stratum::sessions(offers))
                }
                (Protocol::Http, _) => {
                    let address = this.node_address(&settings)?;
                    Ok(node::source(
                        server,
                        offers,
                        address,
                        outbox.clone(),
                        settings.block_interval,
                    ))
                }
            }
        };
        Ok(Box::new(source))
    }
}
