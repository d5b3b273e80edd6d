//! The algorithms. Each has a folder, an [`Algorithm`], and a line in the registry below.

pub mod bitcoin;
mod block_store;
#[cfg(test)]
mod conformance;
pub mod decred;
pub mod ethash;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
#[cfg(all(test, target_arch = "x86_64"))]
mod instruction_counts;
mod options;
mod outbox;
pub mod practice;
pub mod primecoin;
mod report;
mod scan;
pub mod signum;
mod solo;
pub mod target;

use std::ops::Range;

use anyhow::Result;
use clap::ValueEnum;

use self::bitcoin::{Bitcoin, Scrypt, Sha256d};
use self::decred::{Decred, Hash};
use self::ethash::Ethash;
pub use self::options::SourceOptions;
use self::primecoin::Primecoin;
pub use self::report::Report;
use self::target::Target;
use crate::cache::Cache;
use crate::engine::{
    DeviceSnapshot, Index, Job, KnownAnswer, Reporter, Searcher, Tested, Verified,
};
use crate::net::{Server, Source};
use crate::opencl;
use crate::simd::Simd;

/// The registry.
#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Name {
    /// Bitcoin and its relatives
    #[value(alias = "sha256", alias = "sha-256d", alias = "bitcoin")]
    Sha256d,
    /// Litecoin and its relatives
    #[value(alias = "litecoin")]
    Scrypt,
    /// Decred, with the hash that the work calls for
    Decred,
    /// Decred since DCP-0011
    DecredBlake3,
    /// Decred before it
    DecredBlake256,
    /// Ethereum before the Merge, and the chains that kept its rules
    #[value(alias = "ethereum")]
    Ethash,
    /// Ethereum Classic and Mordor
    Etchash,
    /// Chains of primes
    #[value(alias = "xpm")]
    Primecoin,
    /// Signum, formerly Burst, which is farmed from plots
    #[value(alias = "burst")]
    Signum,
}

impl Name {
    /// Leaves out a name that only chooses among others, or among their settings.
    pub fn distinct() -> impl Iterator<Item = Self> {
        Self::value_variants()
            .iter()
            .copied()
            .filter(|&name| ![Self::Decred, Self::Etchash].contains(&name))
    }

    pub async fn run<T: Task>(self, task: T) -> T::Output {
        match self {
            Self::Sha256d => task.run(Bitcoin(Sha256d)).await,
            Self::Scrypt => task.run(Bitcoin(Scrypt)).await,
            Self::Decred => task.run(Decred(None)).await,
            Self::DecredBlake3 => task.run(Decred(Some(Hash::Blake3))).await,
            Self::DecredBlake256 => task.run(Decred(Some(Hash::Blake256))).await,
            Self::Ethash => task.run(Ethash::original(Cache::for_user())).await,
            Self::Etchash => task.run(Ethash::classic(Cache::for_user())).await,
            Self::Primecoin => task.run(Primecoin).await,
            Self::Signum => task.run_signum().await,
        }
    }
}

/// Something to do with whichever algorithm the user named.
pub trait Task {
    type Output;

    async fn run<A: Algorithm>(self, algorithm: A) -> Self::Output;

    /// Signum searches disks rather than nonces, so it is no [`Algorithm`].
    async fn run_signum(self) -> Self::Output;
}

pub type Sources<J> = Vec<Box<dyn Source<J>>>;

/// Everything that the commands need from an algorithm.
pub trait Algorithm: Clone + Send + Sync + 'static {
    type Job: Job;

    const UNIT: &str = "H/s";
    /// Whether the rate is the same at any target, so that it tells how hard a practice block should be.
    const HAS_STEADY_RATE: bool = true;

    fn name(&self) -> &'static str;

    /// One for each form of job, so that the self-test runs every kernel.
    fn known_answers(&self) -> Vec<KnownAnswer<Self::Job>>;

    /// The searcher for one thread, and the level that it really uses.
    fn cpu(&self, simd: Simd) -> (Box<dyn Searcher<Self::Job>>, Simd);

    fn opencl(&self) -> impl opencl::Design<Job = Self::Job>;

    /// A block of the practice chain that follows `parent` and takes about `work` indexes to win.
    fn practice_job(&self, parent: [u8; 32], work: f64) -> Self::Job;

    /// A job that nothing wins, and that is cheap to prepare.
    #[cfg(test)]
    fn test_job(&self) -> Self::Job {
        self.practice_job([0x5a; 32], 1e30)
    }

    /// What `bench` measures.
    fn bench_job(&self, _wishes: BenchWishes) -> Result<Self::Job> {
        Ok(endless_job(self))
    }

    /// Further figures for `bench`, taken once the devices have stopped.
    fn bench_extras(&self, _job: &Self::Job, _device: &DeviceSnapshot) -> Vec<(String, f64)> {
        Vec::new()
    }

    /// Whether a header is valid, and its particulars. An error means that it is not a header.
    fn verify(&self, given: &Given) -> Result<(bool, Report)>;

    /// The job of trying `nonces` in a header.
    fn solve_job(&self, given: &Given, nonces: Nonces) -> Result<Self::Job>;

    fn solution(&self, winner: &Verified<Self::Job>) -> Report;

    /// A source for each server, in the protocol that it speaks.
    fn sources(&self, servers: Vec<Server>, options: &SourceOptions) -> Result<Sources<Self::Job>>;
}

/// What the user gave to `verify` or `solve`.
#[derive(Default)]
pub struct Given {
    pub header: Vec<u8>,
    /// In place of the header's own.
    pub target: Option<Target>,
    pub network: Option<String>,
    /// These two go with a header that is only a hash.
    pub height: Option<u64>,
    pub nonce: Option<u64>,
}

impl Given {
    fn expect_whole_header(&self) -> Result<()> {
        let has_extras = self.height.is_some() || self.nonce.is_some();
        anyhow::ensure!(!has_extras, "--height and --nonce are for -a ethash and -a etchash");
        Ok(())
    }
}

#[derive(Clone, Copy)]
pub struct BenchWishes {
    pub height: Option<u64>,
    pub has_gpu: bool,
}

/// `--start` and `--count`.
#[derive(Clone, Copy, Default)]
pub struct Nonces {
    pub start: u64,
    pub count: Option<u64>,
}

impl Nonces {
    /// The range among `all` nonces. A count that runs past the last one stops there.
    fn within(self, all: Index) -> Result<Range<Index>> {
        let start = Index::from(self.start);
        anyhow::ensure!(start < all, "--start {start} is past the last nonce, {}", all - 1);
        Ok(start..self.count.map_or(all, |count| all.min(start + Index::from(count))))
    }
}

/// A job for measuring: nothing wins it.
pub fn endless_job<A: Algorithm>(algorithm: &A) -> A::Job {
    algorithm.practice_job([0; 32], 1e30)
}

pub fn open_cpu<A: Algorithm>(algorithm: &A, simd: Simd) -> Result<Tested<A::Job>> {
    let (searcher, simd) = algorithm.cpu(simd);
    Tested::new(searcher, simd.level().to_string(), algorithm.known_answers())
}

pub fn open_opencl<A: Algorithm>(
    algorithm: &A,
    device: &opencl::Device,
    options: &opencl::Options,
    reporter: &Reporter,
) -> Result<Tested<A::Job>> {
    let (known_answers, trial) = (|| algorithm.known_answers(), endless_job(algorithm));
    opencl::open(&algorithm.opencl(), &known_answers, &trial, device, options, reporter)
}
