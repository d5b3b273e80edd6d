//! The size of launches, on a card whose time is simulated.

use std::cell::Cell;
use std::ops::Range;
use std::time::Duration;

use anyhow::Result;

use crate::chains::bitcoin::Header;
use crate::chains::primecoin::gpu::{self, DeviceStages};
use crate::chains::primecoin::job::Job;
use crate::chains::primecoin::odds::HeaderCosts;
use crate::chains::primecoin::plan::{Candidate, Plan};
use crate::chains::primecoin::search::Search;
use crate::chains::primecoin::stages::{Limits, Outcome, Stages};
use crate::chains::tests::conformance::{first_device, options};
use crate::engine::{Job as _, Lease, Pace, Pacer, Preparation, Reporter, Searcher};
use crate::opencl::{self, KernelSpec};
use crate::reference::primecoin::{Length, TESTNET_MINIMUM};

/// Finds nothing, and records how many windows it was last asked to sieve.
struct WindowCounter<'a> {
    limits: Limits,
    windows: &'a Cell<usize>,
}

impl Stages for WindowCounter<'_> {
    const FERMAT_WIDTHS: &'static [(u32, &'static str)] = &[];

    fn limits(&self) -> Limits {
        self.limits
    }

    fn best_nonce(
        &mut self,
        header: &Header,
        nonces: Range<u64>,
        costs: &HeaderCosts,
    ) -> Result<Option<u32>> {
        Ok(costs.best_nonce(header, nonces))
    }

    fn start(&mut self, plan: &Plan, _: u32) -> Result<()> {
        self.windows.set(plan.starts.len());
        Ok(())
    }

    fn finish(&mut self) -> Result<Outcome> {
        Ok(Outcome { reached: vec![0], chains: Vec::new() })
    }

    fn candidates(&mut self, _: &Plan) -> Result<Vec<Candidate>> {
        unreachable!()
    }

    fn test(&mut self, _: &Plan, _: &[Candidate], _: u32, _: u32) -> Result<Outcome> {
        unreachable!()
    }
}

/// Intel's driver counts each execution unit of an integrated GPU as a compute unit.
fn limits_of_integrated_gpu() -> Limits {
    let card = opencl::Device { is_gpu: true, compute_units: 96, ..first_device() };
    let cache = tempfile::tempdir().unwrap();
    let spec = gpu::KernelSpec;
    let stages = opencl::open_untuned(
        spec.files(),
        &spec.params(&card),
        DeviceStages::new,
        &card,
        &options(&cache),
        &Reporter::new(drop),
    );
    stages.unwrap().limits()
}

#[test]
#[ignore = "needs an OpenCL device"]
fn opencl_a_slow_card_sieves_only_what_fits_in_a_short_launch() {
    let limits = limits_of_integrated_gpu();
    // The launch that suits its number of compute units would take 5 s.
    let seconds_per_window = 5.0 / limits.fewest_windows as f64;
    let windows = Cell::new(0);
    let mut search = Search::new(WindowCounter { limits, windows: &windows });
    let header = Header::from_fields(2, [0; 32], 0, Length::from_f64(10.0).0);
    let job = Job::new(header, TESTNET_MINIMUM).unwrap();
    search.prepare(&job, &Preparation::UNWATCHED).unwrap();

    let launch_time = Duration::from_millis(20);
    let pace = Pace { launch_time, fixed_size: None, check_budget: 0.01, is_gpu: true };
    let mut pacer = Pacer::new(pace, search.limits());
    let mut start = 0;
    let mut times = Vec::new();
    for _ in 0..10 {
        let lease = Lease { start, count: pacer.size(0.0) };
        search.launch(&job, lease, job.threshold(0.0)).unwrap();
        search.collect().unwrap();
        let seconds = windows.take() as f64 * seconds_per_window;
        times.push(seconds);
        let took = Duration::from_secs_f64(seconds);
        pacer.searched(lease.count, took, took);
        start = lease.end();
    }
    let longest = times.iter().copied().fold(0.0, f64::max);
    assert!((0.2..0.3).contains(&longest), "{times:.3?}");
}
