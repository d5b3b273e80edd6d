//! What a CPU or an OpenCL device supplies to the search.

use std::ops::Range;

use anyhow::Result;

use super::odds::HeaderCosts;
use super::plan::{Candidate, Plan, Tuning};
use crate::chains::bitcoin::Header;

/// The most chains that a launch reports. One that finds more has a winner among them anyway.
pub const MAX_CHAINS: usize = 128;

/// What came of a batch of candidates.
pub struct Outcome {
    /// Entry n counts the candidates whose first n members passed, up to the number tested.
    pub reached: Vec<u64>,
    /// The candidates whose tested members all passed, up to [`MAX_CHAINS`] of them.
    pub chains: Vec<Candidate>,
}

/// The three steps of the search, on one device.
pub trait Stages {
    /// The sizes in bits at which `bench` measures Fermat tests, each with its figure's name.
    const FERMAT_WIDTHS: &[(u32, &str)];

    fn limits(&self) -> Limits;

    /// The nonce whose hash has the lowest cost. A tie goes to the lowest nonce.
    fn best_nonce(
        &mut self,
        header: &Header,
        nonces: Range<u64>,
        costs: &HeaderCosts,
    ) -> Result<Option<u32>>;

    /// Starts to sieve, and to test the first `members` of each candidate.
    fn start(&mut self, plan: &Plan, members: u32) -> Result<()>;

    /// Waits for the oldest launch that [`Self::start`] began.
    fn finish(&mut self) -> Result<Outcome>;

    /// Runs only the sieve, for self-tests.
    fn candidates(&mut self, plan: &Plan) -> Result<Vec<Candidate>>;

    /// Runs only the Fermat tests, `repeats` times over, for self-tests and benchmarks.
    fn test(
        &mut self,
        plan: &Plan,
        candidates: &[Candidate],
        members: u32,
        repeats: u32,
    ) -> Result<Outcome>;
}

#[derive(Clone, Copy)]
pub struct Limits {
    pub tuning: Tuning,
    pub in_flight: usize,
    /// The fewest windows that make an efficient launch. The next two are its buffers' capacities.
    pub fewest_windows: usize,
    pub most_windows: usize,
    pub most_candidates: usize,
    /// The shortest chain to report: one that is rare enough for the host to check each.
    pub shortest_reported: u32,
    pub shortest_in_bench: u32,
}
