//! An algorithm that searches nonces on CPUs and GPUs, and opening one on a device.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use super::family::{BenchRequest, SourceFactory, Syntax};
use super::{HeaderInput, Nonces, Report, SoloSettings};
use crate::engine::{
    Device, DeviceSnapshot, Grading, Job, KnownAnswer, Reporter, Searcher, Tested, Verified,
};
use crate::hardware::{Backend, Processor};
use crate::opencl;
use crate::simd::Simd;

pub trait Algorithm: Clone + Send + Sync + 'static {
    type Job: Job;

    const SYNTAX: Syntax = Syntax::STANDARD;
    const UNIT: &str = "H/s";
    /// Whether the rate is independent of the target, so that it can set the practice difficulty.
    const HAS_STEADY_RATE: bool = true;

    /// The labels for results that are counted by grade, if any are.
    const GRADING: Option<Grading> = None;

    fn name(&self) -> &'static str;

    /// The self-test's jobs: one for each form of job, so that every kernel is run.
    fn known_answers(&self) -> Vec<KnownAnswer<Self::Job>>;

    /// The searcher for one thread, and the SIMD level that it really uses.
    fn cpu(&self, simd: Simd) -> (Box<dyn Searcher<Self::Job>>, Simd);

    fn opencl(&self) -> impl opencl::KernelSpec<Job = Self::Job>;

    /// A block of the practice chain that follows `parent` and takes about `work` indexes to win.
    fn practice_job(&self, parent: [u8; 32], work: f64) -> Self::Job;

    /// The jobs that `bench` averages over. Most algorithms are equally fast on all, and give one.
    fn bench_jobs(&self, _request: BenchRequest, _has_gpu: bool) -> Result<Vec<Self::Job>> {
        Ok(vec![endless_job(self)])
    }

    /// Further figures for `bench`, from what a device has counted.
    fn device_figures(&self, _device: &DeviceSnapshot) -> Vec<(String, f64)> {
        Vec::new()
    }

    /// Figures for `bench` that the host measures, each for `time`, once the devices have stopped.
    fn host_figures(&self, _job: &Self::Job, _time: Duration) -> Vec<(String, f64)> {
        Vec::new()
    }

    /// Whether a header is valid, and the details to print. An error means that it is not a header.
    fn verify(&self, input: &HeaderInput) -> Result<(bool, Report)>;

    /// The job of trying `nonces` in a header.
    fn solve_job(&self, input: &HeaderInput, nonces: Nonces) -> Result<Self::Job>;

    fn solution(&self, winner: &Verified<Self::Job>) -> Report;

    /// Checks the settings that all servers share, and opens no connection.
    fn sources(&self, settings: &SoloSettings) -> Result<SourceFactory<Self::Job>>;
}

/// A job for measuring: nothing wins it.
pub fn endless_job<A: Algorithm>(algorithm: &A) -> A::Job {
    algorithm.practice_job([0; 32], 1e30)
}

pub fn device<A: Algorithm>(algorithm: &A, processor: &Processor) -> Device<A::Job> {
    let Processor { info, pace, backend } = processor.clone();
    let algorithm = algorithm.clone();
    let open = move |reporter: &Reporter| match &backend {
        Backend::Cpu(simd) => open_cpu(&algorithm, *simd),
        Backend::OpenCl(device, options) => open_opencl(&algorithm, device, options, reporter),
    };
    Device { info, pace, open: Arc::new(open) }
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
    let known_answers = || algorithm.known_answers();
    let trial = endless_job(algorithm);
    opencl::open(
        algorithm.name(),
        &algorithm.opencl(),
        &known_answers,
        &trial,
        device,
        options,
        reporter,
    )
}
