//! The search that CPUs and OpenCL devices share: pick a header, sieve it, test what is left.

use std::collections::VecDeque;

use anyhow::{Context, Result};

use super::job::{Claim, Job};
use super::odds::{HeaderCosts, Odds};
use super::plan::{Candidate, Sieve, WINDOW, hash_of};
use super::self_test;
use super::stages::{Outcome, Stages};
use super::wheel::Wheel;
use crate::engine::{
    Index, LaunchLimits, LaunchResult, Lease, Preparation, RateBasis, ReportThreshold, Searcher,
    WorkDone,
};

/// An index stands for this much sieving, in rows of full windows, whatever the tuning. It gives the
/// search for a header about a twenty-fifth of the time.
const ROWS_PER_INDEX: f64 = 1.0 / 60.0;
/// header.cl has 24 bits for a nonce.
const MAX_NONCES: u64 = 1 << 24;
/// A header is picked for having the windows of this many launches.
const LAUNCHES_PER_HEADER: usize = 8;
/// A header's numbers grow longer as its windows are used up, and then the next best one is better.
const KEPT_HEADERS: usize = 8;
pub const SECONDS_PER_DAY: f64 = 86_400.0;

pub const CANDIDATES: &str = "candidates";
pub const PASSED_FOUR: &str = "four_primes";

/// A launch that had a header to sieve.
struct Launch {
    lease: Lease,
    header: Index,
    members: u32,
    /// The chance that one candidate is reported, and that it is a chain of the sieved length.
    chance_of_report: f64,
    chance_of_chain: f64,
    basis: RateBasis,
}

pub struct Search<S> {
    stages: S,
    odds: Odds,
    /// The job's best headers so far, each with the windows that it has left.
    headers: Vec<(Index, Wheel)>,
    launches: VecDeque<Option<Launch>>,
    work_done: WorkDone,
    has_measured: bool,
}

impl<S: Stages> Search<S> {
    pub fn new(stages: S) -> Self {
        let odds = Odds::new(Sieve::usual(stages.limits().tuning));
        Self {
            stages,
            odds,
            headers: Vec::new(),
            launches: VecDeque::new(),
            work_done: WorkDone::default(),
            has_measured: false,
        }
    }

    fn indexes_per_window(&self) -> f64 {
        self.odds.effective_rows() * f64::from(self.odds.sieve.width)
            / f64::from(WINDOW)
            / ROWS_PER_INDEX
    }

    /// Adds the lease's best header to those that are kept.
    fn add_header(&mut self, job: &Job, lease: Lease, windows: usize) -> Result<()> {
        let header = job.headers.header_at(lease.start);
        let first = u64::from(lease.start as u32);
        let costs = HeaderCosts::new(self.odds.sieve, LAUNCHES_PER_HEADER * windows);
        if let Some(nonce) = self.stages.best_nonce(&header, first..first + lease.count, &costs)? {
            let index = lease.start - Index::from(first) + Index::from(nonce);
            let wheel = Wheel::new(self.odds.sieve, hash_of(&header.with_nonce(nonce)));
            self.headers.push((index, wheel));
        }
        Ok(())
    }

    fn start(&mut self, job: &Job, lease: Lease) -> Result<Option<Launch>> {
        let sieve = self.odds.sieve;
        let limits = self.stages.limits();
        let indexes_per_window = self.indexes_per_window();
        let wanted = (lease.count as f64 / indexes_per_window).round() as usize;
        let room = (limits.most_candidates as f64 / self.odds.most_candidates()) as usize;
        let windows = wanted.min(room).clamp(1, limits.most_windows);
        // If the buffers limit the sieving, search fewer headers in proportion.
        let hashes = if windows < wanted {
            (windows as f64 * indexes_per_window) as u64
        } else {
            lease.count
        };
        self.add_header(job, Lease { count: hashes, ..lease }, windows)?;
        self.headers.retain_mut(|(_, wheel)| wheel.make_room(windows));
        self.headers.sort_by(|(_, one), (_, other)| one.cost().total_cmp(&other.cost()));
        self.headers.truncate(KEPT_HEADERS);
        let Some((header, wheel)) = self.headers.first_mut() else { return Ok(None) };
        let plan = wheel.take(windows);
        let shortest = match job.fermat_bench_time {
            Some(_) => limits.shortest_in_bench,
            None => limits.shortest_reported,
        };
        let members = shortest.min(sieve.length);
        self.stages.start(&plan, members)?;
        Ok(Some(Launch {
            lease,
            header: *header,
            members,
            chance_of_report: self.odds.of_chain(&plan, members),
            chance_of_chain: self.odds.of_chain(&plan, sieve.length),
            basis: RateBasis {
                grade: sieve.length,
                blocks_per_amount: job.blocks_per_chain() / SECONDS_PER_DAY,
            },
        }))
    }
}

impl<S: Stages> Searcher<Job> for Search<S> {
    fn limits(&self) -> LaunchLimits {
        let limits = self.stages.limits();
        let usual = Odds::new(Sieve::usual(self.stages.limits().tuning));
        let indexes =
            |windows: usize| (windows as f64 * usual.effective_rows() / ROWS_PER_INDEX) as u64;
        let windows = limits
            .most_windows
            .min((limits.most_candidates as f64 / usual.most_candidates()) as usize);
        let largest = indexes(windows).min(MAX_NONCES);
        LaunchLimits {
            depth: limits.in_flight,
            granule: indexes(limits.fewest_windows).min(largest),
            largest,
        }
    }

    fn self_test(&mut self) -> Option<Result<()>> {
        Some(self_test::self_test(&mut self.stages))
    }

    fn prepare(&mut self, job: &Job, preparation: &Preparation) -> Result<()> {
        let sieve = Sieve::new(job.sieved_length(), self.stages.limits().tuning);
        self.headers.clear();
        if sieve != self.odds.sieve {
            self.odds = Odds::new(sieve);
        }
        if let Some(time) = job.fermat_bench_time
            && !std::mem::replace(&mut self.has_measured, true)
        {
            for &(bits, name) in S::FERMAT_WIDTHS {
                // Asking also tells the watchdog that the device is alive.
                if (preparation.is_cancelled)() {
                    break;
                }
                preparation.measured(name, self_test::fermat_rate(&mut self.stages, bits, time)?);
            }
        }
        Ok(())
    }

    fn launch(&mut self, job: &Job, lease: Lease, _threshold: ReportThreshold) -> Result<()> {
        let launch = self.start(job, lease)?;
        self.launches.push_back(launch);
        Ok(())
    }

    fn collect(&mut self) -> Result<LaunchResult<Claim>> {
        self.work_done = WorkDone::default();
        let Some(launch) = self.launches.pop_front().context("no launch is in flight")? else {
            return Ok(LaunchResult::Complete(Vec::new()));
        };
        let Outcome { reached, chains } = self.stages.finish()?;
        let (&passed, tested) = reached.split_last().context("nothing was counted")?;
        let candidates = reached[0] as f64;
        let share_kept = if passed == 0 { 1.0 } else { chains.len() as f64 / passed as f64 };
        let mut counts = vec![(CANDIDATES, reached[0]), ("fermat_tests", tested.iter().sum())];
        counts.extend(reached.get(4).map(|&count| (PASSED_FOUR, count)));
        self.work_done = WorkDone {
            amount: candidates * launch.chance_of_chain * SECONDS_PER_DAY,
            results: candidates * launch.chance_of_report * share_kept,
            basis: Some(launch.basis),
            counts,
        };
        let claim = |chain: Candidate| Claim {
            index: launch.lease.start,
            header: launch.header,
            multiplier: u128::from(chain.multiplier).unbounded_shl(chain.shift),
            kind: chain.kind(),
            primes: launch.members,
        };
        Ok(LaunchResult::Complete(chains.into_iter().map(claim).collect()))
    }

    fn work_done(&self) -> Option<WorkDone> {
        Some(self.work_done.clone())
    }
}
