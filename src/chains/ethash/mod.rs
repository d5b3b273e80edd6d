//! Ethash, and Etchash, which differs only in how long its epochs are.

mod batch;
mod cpu;
mod device_dag;
mod epoch;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod getwork;
mod gpu;
mod host_dag;
mod job;
mod keccak;
mod light;
mod offers;
pub mod plain;
mod stratum;
#[cfg(test)]
mod tests;
mod wire;

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use ruint::aliases::U256;
use serde_json::json;

use self::epoch::Epoch;
pub use self::epoch::Rules;
use self::job::{ALL_NONCES, DagPlan, Job};
pub use self::light::Light;
use self::light::Lights;
use self::offers::Offers;
use super::target::Target;
use super::{Algorithm, BenchWishes, Given, Nonces, Report, SourceOptions, Sources, report};
use crate::cache::Cache;
use crate::engine::{DeviceSnapshot, KnownAnswer, Searcher, Verified};
use crate::net::{Protocol, Server, Source};
use crate::opencl;
use crate::simd::Simd;

// Words are cast to and from bytes in the order that they have in memory.
const _: () = assert!(cfg!(target_endian = "little"));

type Node = [u32; 16];
/// Two nodes of the DAG.
type Page = [u32; 32];

/// The pages that a hash reads.
const ACCESSES: u32 = 64;
const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// Its DAG is past 4 GiB, as those of live chains are.
const GPU_BENCH_EPOCH: u32 = 400;

#[derive(Clone)]
pub struct Ethash {
    usual_rules: Rules,
    disk: Cache,
    lights: Arc<Lights>,
    host_dags: cpu::SharedDags,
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
            return Rules::named(name);
        }
        ensure!(
            ["mainnet", "main"].contains(&name.trim().to_lowercase().as_str()),
            "Ethash is the same on every chain, and needs no --network; Classic and Mordor need -a etchash"
        );
        Ok(Rules::ETHASH)
    }

    fn read(&self, given: &Given) -> Result<Job> {
        let header = given.header[..].try_into().map_err(|_| {
            anyhow!(
                "{} takes the header hash, which has 64 hex digits, not {}",
                self.name(),
                2 * given.header.len()
            )
        })?;
        let height = given.height.context("--height is missing; it decides the epoch")?;
        let epoch = self.rules(given.network.as_deref())?.at_height(height)?;
        let target =
            given.target.context("--target is missing; a header hash does not hold one")?;
        Ok(Job::new(self.lights.of(epoch), header, target))
    }
}

fn too_large(epoch: Epoch, needed: u64, available: u64) -> String {
    let gib = |bytes| format!("{bytes} bytes ({:.2} GiB)", bytes as f64 / f64::from(1 << 30));
    format!(
        "the DAG of epoch {} needs {}, and {} are available",
        epoch.number,
        gib(needed),
        gib(available)
    )
}

impl Algorithm for Ethash {
    type Job = Job;

    fn name(&self) -> &'static str {
        if self.usual_rules == Rules::ETHASH { "ethash" } else { "etchash" }
    }

    /// A real block would cost a real DAG, so this has a tiny one. Real ones are sampled when built.
    fn known_answers(&self) -> Vec<KnownAnswer<Job>> {
        const WINNER: u128 = 0x0123_4567_89ab_0212;
        const TOP_WORD: u32 = 0x0008_2b82;
        let answer = |plan| {
            let target = Target::new(U256::from(TOP_WORD + 1) << 224).expect("it is not zero");
            let job = Job::new(Arc::new(Light::unsaved(Epoch::TINY)), [0x5a; 32], target);
            KnownAnswer {
                job: Job { indexes: WINNER - 5..WINNER + 6, plan, ..job },
                winner: WINNER,
            }
        };
        vec![answer(DagPlan::Never), answer(DagPlan::First)]
    }

    fn cpu(&self, simd: Simd) -> (Box<dyn Searcher<Job>>, Simd) {
        (Box::new(cpu::CpuSearch::new(simd, self.host_dags.clone())), simd.lanes())
    }

    fn opencl(&self) -> impl opencl::Design<Job = Job> {
        gpu::Design
    }

    fn practice_job(&self, parent: [u8; 32], work: f64) -> Job {
        let epoch = Rules::ETHASH.at_height(0).expect("there is a first epoch");
        let job = Job::new(self.lights.of(epoch), parent, Target::from_hashes(work));
        // A retarget keeps the parent, and must not search the same nonces again.
        let first = u128::from(fastrand::u64(..));
        Job { indexes: first..first + ALL_NONCES, ..job }
    }

    #[cfg(test)]
    fn test_job(&self) -> Job {
        tests::shrunken_job(0)
    }

    fn bench_job(&self, wishes: BenchWishes) -> Result<Job> {
        let usual = self.usual_rules.first_height(if wishes.has_gpu { GPU_BENCH_EPOCH } else { 0 });
        let epoch = self.usual_rules.at_height(wishes.height.unwrap_or(usual))?;
        Ok(Job {
            plan: DagPlan::First,
            ..Job::new(self.lights.of(epoch), [0; 32], Target::HARDEST)
        })
    }

    fn bench_extras(&self, job: &Job, _device: &DeviceSnapshot) -> Vec<(String, f64)> {
        const CHECKS: u32 = 50;
        let Some(cache) = job.light.if_built() else { return Vec::new() };
        let began = Instant::now();
        for nonce in 0..CHECKS {
            std::hint::black_box(plain::hash(job.light.epoch, cache, &job.header, nonce.into()));
        }
        vec![("check_seconds".into(), (began.elapsed() / CHECKS).as_secs_f64())]
    }

    fn verify(&self, given: &Given) -> Result<(bool, Report)> {
        let job = self.read(given)?;
        let outcome = job.outcome(given.nonce.context("--nonce is missing")?)?;
        let particulars = vec![
            ("mix_hash", json!(hex::encode(outcome.mix_hash))),
            ("epoch", json!(job.light.epoch.number)),
        ];
        Ok(report::of_hash(
            U256::from_be_bytes(outcome.hash),
            particulars,
            job::scale(),
            Ok(job.target),
        ))
    }

    fn solve_job(&self, given: &Given, nonces: Nonces) -> Result<Job> {
        let (job, indexes) = (self.read(given)?, nonces.within(ALL_NONCES)?);
        let hashes = job.target.hashes().min((indexes.end - indexes.start) as f64);
        let repays = hashes * f64::from(ACCESSES) > f64::from(job.light.epoch.pages);
        Ok(Job { indexes, plan: if repays { DagPlan::First } else { DagPlan::Never }, ..job })
    }

    fn solution(&self, winner: &Verified<Job>) -> Report {
        vec![
            ("nonce", json!(winner.job().nonce_at(*winner.proof()))),
            ("nonce_hex", json!(wire::nonce_digits(winner))),
            ("hash", json!(hex::encode(winner.score().hash))),
            ("mix_hash", json!(hex::encode(&winner.score().witness))),
            ("header", json!(hex::encode(winner.job().header))),
        ]
    }

    fn sources(&self, servers: Vec<Server>, options: &SourceOptions) -> Result<Sources<Job>> {
        ensure!(
            options.payout_address.is_none() && options.coinbase_text.is_empty(),
            "the node builds the block itself; give it --miner.etherbase, in place of --coinbase-addr or --coinbase-sig here"
        );
        let rules = self.rules(options.network.as_deref())?;
        let source = |server: Server| -> Result<Box<dyn Source<Job>>> {
            let offers = Offers::new(rules, self.lights.clone());
            match server.protocol {
                Protocol::Stratum => stratum::source(server, offers, &self.disk, &options.net),
                Protocol::Http => Ok(getwork::source(server, offers, options)),
            }
        };
        servers.into_iter().map(source).collect()
    }
}
