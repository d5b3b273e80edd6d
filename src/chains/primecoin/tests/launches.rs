//! What each launch sieves, on a card that is simulated.

use std::cell::RefCell;
use std::collections::HashSet;
use std::ops::Range;
use std::time::Duration;

use anyhow::Result;
use ruint::aliases::U256;

use crate::chains::bitcoin::Header;
use crate::chains::primecoin::gpu::{self, DeviceStages};
use crate::chains::primecoin::job::Job;
use crate::chains::primecoin::odds::HeaderCosts;
use crate::chains::primecoin::plan::{Candidate, Plan, Tuning};
use crate::chains::primecoin::search::Search;
use crate::chains::primecoin::stages::{Limits, Outcome, Stages};
use crate::chains::tests::conformance::{first_device, options};
use crate::engine::{Job as _, Lease, Pace, Pacer, Preparation, Reporter, Searcher};
use crate::opencl::{self, KernelSpec};
use crate::reference::primecoin::{Length, TESTNET_MINIMUM};

/// Finds nothing, and records the hash and the windows of each launch.
struct Recorder<'a> {
    limits: Limits,
    launches: &'a RefCell<Vec<(U256, Vec<u64>)>>,
}

impl Stages for Recorder<'_> {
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
        // A card's millions of nonces would take seconds here.
        Ok(costs.best_nonce(header, nonces.start..nonces.end.min(nonces.start + 256)))
    }

    fn start(&mut self, plan: &Plan, _: u32) -> Result<()> {
        self.launches.borrow_mut().push((plan.hash, plan.starts.clone()));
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

fn mainnet_job() -> Job {
    let header = Header::from_fields(2, [0; 32], 0, Length::from_f64(10.0).0);
    Job::new(header, TESTNET_MINIMUM).unwrap()
}

#[test]
fn a_header_that_was_outdone_is_taken_up_again_and_repeats_no_window() {
    let limits = Limits {
        tuning: Tuning { depth: 1 << 14, extra_layers: 12 },
        in_flight: 1,
        fewest_windows: 4096,
        most_windows: 4096,
        most_candidates: usize::MAX,
        shortest_reported: 6,
        shortest_in_bench: 6,
    };
    let launches = RefCell::default();
    let mut search = Search::new(Recorder { limits, launches: &launches });
    let job = mainnet_job();
    search.prepare(&job, &Preparation::UNWATCHED).unwrap();
    let count = search.limits().largest;
    for nth in 0..400 {
        let lease = Lease { start: (nth * count).into(), count };
        search.launch(&job, lease, job.threshold(0.0)).unwrap();
        search.collect().unwrap();
    }
    let mut turns = Vec::new();
    let mut windows = HashSet::new();
    for (hash, starts) in launches.take() {
        turns.push(hash);
        assert!(starts.into_iter().all(|start| windows.insert((hash, start))));
    }
    turns.dedup();
    assert!(HashSet::<_>::from_iter(&turns).len() < turns.len());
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
    let launches = RefCell::default();
    let mut search = Search::new(Recorder { limits, launches: &launches });
    let job = mainnet_job();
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
        let windows = launches.borrow_mut().pop().map_or(0, |(_, starts)| starts.len());
        let seconds = windows as f64 * seconds_per_window;
        times.push(seconds);
        let took = Duration::from_secs_f64(seconds);
        pacer.searched(lease.count, took, took);
        start = lease.end();
    }
    let longest = times.iter().copied().fold(0.0, f64::max);
    assert!((0.2..0.3).contains(&longest), "{times:.3?}");
}
