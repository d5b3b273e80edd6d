//! One searcher's loop: lease, launch, collect, check.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::board::{Board, Work};
use super::launch::{Launch, Shift};
use super::leases::{Leases, SharedLeases};
use super::pacer::Pacer;
use super::stats::Progress;
use super::{Finding, Goal, Harvest, Job, Preparation, Reporter, Searcher, Verified, Worth};

/// A device with this many wrong results and no right one between them is taken out of use.
const MOST_ERRORS_IN_A_ROW: u32 = 50;
const REST_CHECK_PERIOD: Duration = Duration::from_millis(50);

pub struct Worker<J: Job> {
    board: Arc<Board<J>>,
    reporter: Reporter,
    device: usize,
    shift: Arc<Shift<J>>,
    pacer: Pacer,
    prepared: Option<(Arc<Work<J>>, SharedLeases)>,
    needs_mending: bool,
    /// A job that waited for the end of a pause was not slow to start.
    has_rested: bool,
    last_collected: Instant,
    errors_in_a_row: u32,
}

pub enum Step {
    Worked,
    /// There is nothing to do until the board differs from revision `seen`, or for `longest`.
    Idle {
        seen: u64,
        longest: Option<Duration>,
    },
}

impl<J: Job> Worker<J> {
    pub fn new(
        board: Arc<Board<J>>,
        reporter: Reporter,
        device: usize,
        pacer: Pacer,
        shift: Arc<Shift<J>>,
    ) -> Self {
        Self {
            board,
            reporter,
            device,
            shift,
            pacer,
            prepared: None,
            needs_mending: false,
            has_rested: false,
            last_collected: Instant::now(),
            errors_in_a_row: 0,
        }
    }

    /// Works until the board closes, or the device fails or is given up.
    pub fn run(mut self, searcher: &mut dyn Searcher<J>) -> Result<()> {
        while !self.shift.pulse.is_abandoned() {
            if let Step::Idle { seen, longest } = self.step(searcher)?
                && !self.board.wait(seen, longest)
            {
                break;
            }
        }
        Ok(())
    }

    /// Starts one launch or, failing that, collects one. It waits for nothing but the device.
    pub fn step(&mut self, searcher: &mut dyn Searcher<J>) -> Result<Step> {
        let (seen, must_rest) = (self.board.revision(), self.reporter.must_rest(self.device));
        self.has_rested |= must_rest;
        if !must_rest && self.shift.in_flight() < searcher.shape().depth && self.launch(searcher)? {
            return Ok(Step::Worked);
        }
        if self.shift.in_flight() > 0 {
            self.collect(searcher)?;
            return Ok(Step::Worked);
        }
        self.shift.pulse.rest();
        Ok(Step::Idle { seen, longest: must_rest.then_some(REST_CHECK_PERIOD) })
    }

    /// Starts a launch of the current job. False if there is nothing to do.
    fn launch(&mut self, searcher: &mut dyn Searcher<J>) -> Result<bool> {
        let Some(work) = self.board.current() else { return Ok(false) };
        let has_rested = std::mem::take(&mut self.has_rested);
        let left = self.prepared.take_if(|(old, _)| !Arc::ptr_eq(old, &work));
        let switched = left.filter(|_| !has_rested).map(|_| self.board.current_since());
        if (self.prepared.is_none() || self.needs_mending) && !self.prepare(searcher, &work)? {
            self.prepared = None;
            return Ok(false);
        }
        let (_, leases) = self.prepared.get_or_insert_with(|| {
            let own = searcher.own_space().map(Leases::shared);
            (work.clone(), own.unwrap_or_else(|| work.leases.clone()))
        });
        // A source that is behind slows the devices, instead of losing winners.
        if work.findings.is_backed_up() {
            return Ok(false);
        }
        let (job, bar) = (work.job.clone(), work.job.bar(self.pacer.near_miss_odds()));
        let Some(lease) = leases.lock().take(self.pacer.size(bar.odds)) else {
            return Ok(false);
        };
        // Recorded first, so that the lease is given back if the launch fails or hangs.
        let is_wanted = self.shift.add(Launch {
            board: self.board.clone(),
            work,
            leases: leases.clone(),
            lease,
            bar,
            queued: Instant::now(),
            switched,
            is_searched: false,
        });
        if is_wanted {
            self.shift.pulse.begin_step();
            searcher.launch(&job, lease, bar)?;
        }
        Ok(is_wanted)
    }

    /// False if it was cancelled.
    fn prepare(&mut self, searcher: &mut dyn Searcher<J>, work: &Arc<Work<J>>) -> Result<bool> {
        let pulse = &self.shift.pulse;
        let is_cancelled = &|| {
            pulse.begin_slow_step();
            pulse.is_abandoned() || !self.board.is_current(work)
        };
        pulse.begin_slow_step();
        let audience = Some((&self.reporter, self.device));
        searcher.prepare(&work.job, &Preparation { is_cancelled, audience })?;
        let is_done = !is_cancelled();
        self.needs_mending &= !is_done;
        Ok(is_done)
    }

    fn collect(&mut self, searcher: &mut dyn Searcher<J>) -> Result<()> {
        self.shift.pulse.begin_step();
        let harvest = searcher.collect()?;
        self.shift.pulse.finished_launch();
        let Some(mut launch) = self.shift.take_oldest() else { return Ok(()) };
        let started = launch.queued.max(self.last_collected);
        self.last_collected = Instant::now();
        let Harvest::Complete(proofs) = harvest else {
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
            worth: searcher.worth().unwrap_or(by_count),
            checked: 0,
            lengths: Vec::new(),
            job_switch: launch.switched.map(|since| started - since),
        };
        self.check_all(searcher, &launch, proofs, &mut progress);
        self.reporter.progress(self.device, &progress);
        ensure!(
            self.errors_in_a_row < MOST_ERRORS_IN_A_ROW,
            "{MOST_ERRORS_IN_A_ROW} results in a row were wrong; check its clocks"
        );
        launch.is_searched = true;
        Ok(())
    }

    fn check_all(
        &mut self,
        searcher: &mut dyn Searcher<J>,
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
                    if searcher.was_wrong() {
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
            work.findings.send(Finding::Winner(verified));
            if work.goal == Goal::Lowest {
                launch.leases.lock().cut_off(index);
                progress.worth.results = (index - lease.start + 1) as f64 * bar.odds;
                return;
            }
        }
    }
}

impl<J: Job> Drop for Worker<J> {
    /// Leaves what a failed device held to the others.
    fn drop(&mut self) {
        self.shift.give_all_back();
    }
}
