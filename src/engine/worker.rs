//! One searcher's loop: lease, launch, collect, check.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::board::{Board, Work};
use super::leases::{Leases, SharedLeases};
use super::pacer::Pacer;
use super::stats::Progress;
use super::watchdog::Pulse;
use super::{
    Bar, Finding, Goal, Harvest, Job, Lease, Pace, Preparation, Reporter, Searcher, Verified, Worth,
};

/// A device with this many wrong results and no right one between them is taken out of use.
const MOST_ERRORS_IN_A_ROW: u32 = 50;
const REST_CHECK_PERIOD: Duration = Duration::from_millis(50);

pub struct Worker<'a, J: Job> {
    searcher: &'a mut dyn Searcher<J>,
    board: &'a Board<J>,
    reporter: &'a Reporter,
    device: usize,
    pulse: &'a Pulse,
    pacer: Pacer,
    prepared: Option<(Arc<Work<J>>, SharedLeases)>,
    needs_mending: bool,
    in_flight: VecDeque<Launch<J>>,
    last_collected: Instant,
    errors_in_a_row: u32,
}

struct Launch<J: Job> {
    work: Arc<Work<J>>,
    leases: SharedLeases,
    lease: Lease,
    bar: Bar,
    queued: Instant,
    /// Whether the device moved to this job from another, rather than from rest.
    is_switch: bool,
}

impl<'a, J: Job> Worker<'a, J> {
    pub fn new(
        searcher: &'a mut dyn Searcher<J>,
        board: &'a Board<J>,
        reporter: &'a Reporter,
        device: usize,
        pace: Pace,
        pulse: &'a Pulse,
    ) -> Self {
        Self {
            pacer: Pacer::new(pace, searcher.shape()),
            searcher,
            board,
            reporter,
            device,
            pulse,
            prepared: None,
            needs_mending: false,
            in_flight: VecDeque::new(),
            last_collected: Instant::now(),
            errors_in_a_row: 0,
        }
    }

    /// Works until the board closes, or the device fails or is given up.
    pub fn run(&mut self) -> Result<()> {
        while !self.pulse.is_abandoned() {
            let (seen, must_rest) = (self.board.revision(), self.reporter.must_rest(self.device));
            while !must_rest
                && self.in_flight.len() < self.searcher.shape().depth
                && self.launch()?
            {}
            if !self.in_flight.is_empty() {
                self.collect()?;
                continue;
            }
            self.pulse.rest();
            if must_rest {
                // A job that waited for the end of a pause was not slow to start.
                self.prepared = None;
            }
            if !self.board.wait(seen, must_rest.then_some(REST_CHECK_PERIOD)) {
                break;
            }
        }
        Ok(())
    }

    /// Starts a launch of the current job. False if there is nothing to do.
    fn launch(&mut self) -> Result<bool> {
        let Some(work) = self.board.current() else { return Ok(false) };
        let had_work = self.prepared.is_some();
        self.prepared.take_if(|(old, _)| !Arc::ptr_eq(old, &work));
        let is_new = self.prepared.is_none();
        if is_new || self.needs_mending {
            let is_cancelled = &|| {
                self.pulse.begin_slow_step();
                !self.board.is_current(&work)
            };
            self.pulse.begin_slow_step();
            let audience = Some((self.reporter, self.device));
            self.searcher.prepare(&work.job, &Preparation { is_cancelled, audience })?;
            if is_cancelled() {
                self.prepared = None;
                return Ok(false);
            }
            self.needs_mending = false;
        }
        let (_, leases) = self.prepared.get_or_insert_with(|| {
            let own = self.searcher.own_space().map(Leases::shared);
            (work.clone(), own.unwrap_or_else(|| work.leases.clone()))
        });
        let leases = leases.clone();
        let bar = work.job.bar(self.pacer.near_miss_odds());
        let Some(lease) = leases.lock().take(self.pacer.size(bar.odds)) else {
            return Ok(false);
        };
        let job = work.job.clone();
        let is_switch = is_new && had_work;
        // Recorded first, so that the lease is given back if the launch fails.
        self.in_flight.push_back(Launch {
            work,
            leases,
            lease,
            bar,
            queued: Instant::now(),
            is_switch,
        });
        self.pulse.begin_step();
        self.searcher.launch(&job, lease, bar)?;
        Ok(true)
    }

    fn collect(&mut self) -> Result<()> {
        self.pulse.begin_step();
        let harvest = self.searcher.collect()?;
        self.pulse.finished_launch();
        let Some(launch) = self.in_flight.pop_front() else { return Ok(()) };
        let started = launch.queued.max(self.last_collected);
        self.last_collected = Instant::now();
        let Harvest::Complete(proofs) = harvest else {
            self.give_back(&launch);
            self.pacer.overflowed(launch.lease.count);
            ensure!(launch.lease.count > 1, "the device reports more results than it has searched");
            return Ok(());
        };
        self.pacer.searched(launch.lease.count, self.last_collected - started);

        let count = launch.lease.count as f64;
        let by_count =
            Worth { amount: count, results: count * launch.bar.odds, ..Worth::default() };
        let mut progress = Progress {
            started,
            worth: self.searcher.worth().unwrap_or(by_count),
            checked: 0,
            lengths: Vec::new(),
            job_switch: launch.is_switch.then(|| started - launch.work.posted),
        };
        self.check_all(&launch, proofs, &mut progress);
        self.reporter.progress(self.device, &progress);
        if self.errors_in_a_row >= MOST_ERRORS_IN_A_ROW {
            self.give_back(&launch);
            anyhow::bail!("{MOST_ERRORS_IN_A_ROW} results in a row were wrong; check its clocks");
        }
        let is_spent = launch.leases.lock().finish();
        announce_if_spent(&launch.work, is_spent);
        Ok(())
    }

    fn check_all(
        &mut self,
        launch: &Launch<J>,
        mut proofs: Vec<J::Proof>,
        progress: &mut Progress,
    ) {
        let Launch { work, lease, bar, .. } = launch;
        proofs.sort_unstable();
        let claimed = proofs.len();
        proofs.dedup();
        if proofs.len() < claimed {
            self.reporter.hardware_error(self.device, "a result was reported twice".into());
        }
        for proof in proofs {
            let (index, began) = (J::index_of(&proof), Instant::now());
            let outcome = Verified::check(&work.job, proof, *lease, *bar, self.device);
            self.pacer.checked(began.elapsed());
            let verified = match outcome {
                Ok(verified) => verified,
                Err(reason) => {
                    self.errors_in_a_row += 1;
                    self.reporter.hardware_error(self.device, reason);
                    if self.searcher.was_wrong() {
                        (self.needs_mending, self.errors_in_a_row) = (true, 0);
                    }
                    continue;
                }
            };
            self.errors_in_a_row = 0;
            progress.checked += 1;
            progress.lengths.extend(verified.score().length);
            if !verified.score().wins {
                continue;
            }
            // This blocks when the source is behind, which slows the device instead of losing
            // winners. It fails only when the source is gone.
            let _ = work.findings.blocking_send(Finding::Winner(verified));
            if work.goal == Goal::Lowest {
                launch.leases.lock().cut_off(index);
                progress.worth.results = (index - lease.start + 1) as f64 * bar.odds;
                return;
            }
        }
    }

    fn give_back(&self, launch: &Launch<J>) {
        let is_spent = launch.leases.lock().give_back(launch.lease);
        announce_if_spent(&launch.work, is_spent);
        self.board.wake();
    }
}

impl<J: Job> Drop for Worker<'_, J> {
    /// Leaves what a failed device held to the others.
    fn drop(&mut self) {
        self.in_flight.iter().for_each(|launch| self.give_back(launch));
    }
}

fn announce_if_spent<J: Job>(work: &Work<J>, is_spent: bool) {
    if is_spent {
        let _ = work.findings.blocking_send(Finding::Spent(work.job.clone()));
    }
}
