//! What the commands need from an algorithm, and opening one on a device.

use anyhow::Result;

use super::{Given, Nonces, Report, SourceOptions};
use crate::engine::{DeviceSnapshot, Job, KnownAnswer, Reporter, Searcher, Tested, Verified};
use crate::net::{Server, Source};
use crate::opencl;
use crate::simd::Simd;

pub type Sources<J> = Vec<Box<dyn Source<J>>>;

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

#[derive(Clone, Copy)]
pub struct BenchWishes {
    pub height: Option<u64>,
    pub has_gpu: bool,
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
