//! One searcher's loop: lease, launch, collect, check.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, ensure};

use super::board::JobBoard;
use super::in_flight::{HeldLease, InFlight};
use super::leases::{Leases, SharedLeases};
use super::pacer::Pacer;
use super::rest::Rest;
use super::stats::Progress;
use super::work::{Launch, Work};
use super::{
    Finding, Goal, Job, LaunchResult, Preparation, Reporter, Searcher, TooLarge, Verified, WorkDone,
};

/// A device with this many wrong results and no right one between them is taken out of use.
const MAX_ERRORS_IN_A_ROW: u32 = 50;

pub struct Worker<J: Job> {
    board: Arc<JobBoard<Work<J>>>,
    /// The reporter for this worker's device.
    reporter: Reporter,
    in_flight: Arc<InFlight<Launch<J>>>,
    rest: Arc<Rest>,
    pacer: Pacer,
    prepared: Option<(Arc<Work<J>>, SharedLeases)>,
    needs_rebuild: bool,
    /// Why the latest job was passed over.
    too_large: Option<TooLarge>,
    /// Set during a pause, so that the pause is not counted as a slow job switch.
    has_rested: bool,
    last_collected: Instant,
    errors_in_a_row: u32,
}

pub enum Step {
    Worked,
    /// There is nothing to do until the board differs from revision `seen`.
    Idle {
        seen: u64,
    },
}

impl<J: Job> Worker<J> {
    pub fn new(
        board: Arc<JobBoard<Work<J>>>,
        reporter: Reporter,
        pacer: Pacer,
        in_flight: Arc<InFlight<Launch<J>>>,
        rest: Arc<Rest>,
    ) -> Self {
        Self {
            board,
            reporter,
            in_flight,
            rest,
            pacer,
            prepared: None,
            needs_rebuild: false,
            too_large: None,
            has_rested: false,
            last_collected: Instant::now(),
            errors_in_a_row: 0,
        }
    }

    /// Works until the board closes, or the device fails or is given up.
    pub fn run(mut self, searcher: &mut dyn Searcher<J>) -> Result<()> {
        while !self.in_flight.heartbeat.is_abandoned() {
            if let Step::Idle { seen } = self.step(searcher)?
                && !self.in_flight.heartbeat.is_abandoned()
                && !self.board.wait(seen, None)
            {
                break;
            }
        }
        Ok(())
    }

    /// Starts one launch or, failing that, collects one. It waits for nothing but the device.
    pub fn step(&mut self, searcher: &mut dyn Searcher<J>) -> Result<Step> {
        let seen = self.board.revision();
        let must_rest = self.rest.is_due();
        self.has_rested |= must_rest;
        if !must_rest
            && self.in_flight.count() < searcher.limits().depth
            && self.launch(searcher)?
        {
            return Ok(Step::Worked);
        }
        if self.in_flight.count() > 0 {
            self.collect(searcher)?;
            return Ok(Step::Worked);
        }
        self.in_flight.heartbeat.rest();
        Ok(Step::Idle { seen })
    }

    /// Starts a launch of the current job. False if there is nothing to do.
    fn launch(&mut self, searcher: &mut dyn Searcher<J>) -> Result<bool> {
        let Some(work) = self.board.current() else { return Ok(false) };
        let has_rested = std::mem::take(&mut self.has_rested);
        let left = self.prepared.take_if(|(old, _)| !Arc::ptr_eq(old, &work));
        let switched = left.filter(|_| !has_rested).map(|_| self.board.current_since());
        if (self.prepared.is_none() || self.needs_rebuild) && !self.prepare(searcher, &work)? {
            self.prepared = None;
            return Ok(false);
        }
        let (_, leases) = self.prepared.get_or_insert_with(|| {
            let own = searcher.own_space().map(Leases::shared);
            (work.clone(), own.unwrap_or_else(|| work.leases.clone()))
        });
        // If the source is behind, idle the device rather than drop winners.
        if work.findings.is_backed_up() {
            return Ok(false);
        }
        let threshold = work.job.threshold(self.pacer.near_miss_odds());
        let Some(held) =
            HeldLease::take(&self.board, &work, leases, self.pacer.size(threshold.odds))
        else {
            return Ok(false);
        };
        let lease = held.lease;
        // Record the launch before starting it, so that its lease is given back if it fails or hangs.
        let is_wanted =
            self.in_flight.add(Launch { held, threshold, queued: Instant::now(), switched });
        if is_wanted {
            self.in_flight.heartbeat.begin_step();
            searcher.launch(&work.job, lease, threshold)?;
        }
        Ok(is_wanted)
    }

    /// Prepares the searcher for `work`. False if the preparation was cancelled, or the job is passed over.
    fn prepare(&mut self, searcher: &mut dyn Searcher<J>, work: &Arc<Work<J>>) -> Result<bool> {
        let heartbeat = &self.in_flight.heartbeat;
        let is_cancelled = &|| {
            heartbeat.begin_slow_step();
            heartbeat.is_abandoned() || !self.board.is_current(work)
        };
        heartbeat.begin_slow_step();
        let worker = Some((&self.reporter, heartbeat));
        if let Err(error) = searcher.prepare(&work.job, &Preparation { is_cancelled, worker }) {
            // A pool that jumps between chains may come back to the one that the device has mined.
            let Some(reason) = error.downcast_ref::<TooLarge>().filter(|_| heartbeat.has_worked())
            else {
                return Err(error);
            };
            if self.too_large.replace(reason.clone()).as_ref() != Some(reason) {
                self.reporter.device_note(&format!("{reason}; waiting for a job that fits"));
            }
            return Ok(false);
        }
        self.too_large = None;
        let is_done = !is_cancelled();
        self.needs_rebuild &= !is_done;
        Ok(is_done)
    }

    fn collect(&mut self, searcher: &mut dyn Searcher<J>) -> Result<()> {
        self.in_flight.heartbeat.begin_step();
        let result = searcher.collect()?;
        self.in_flight.heartbeat.finished_launch();
        let Some(launch) = self.in_flight.take_oldest() else { return Ok(()) };
        let started = launch.queued.max(self.last_collected);
        self.last_collected = Instant::now();
        let LaunchResult::Complete(proofs) = result else {
            self.pacer.overflowed(launch.held.lease.count);
            ensure!(
                launch.held.lease.count > 1,
                "the device reports more results than it has searched"
            );
            return Ok(());
        };
        let ended = self.last_collected;
        self.pacer.searched(launch.held.lease.count, ended - started, ended - launch.queued);

        let count = launch.held.lease.count as f64;
        let by_count = WorkDone {
            amount: count,
            results: count * launch.threshold.odds,
            ..WorkDone::default()
        };
        let mut progress = Progress {
            started,
            work_done: searcher.work_done().unwrap_or(by_count),
            checked: 0,
            grades: Vec::new(),
            job_switch: launch.switched.map(|since| started - since),
        };
        self.check_all(searcher, &launch, proofs, &mut progress);
        self.reporter.progress(&progress);
        ensure!(
            self.errors_in_a_row < MAX_ERRORS_IN_A_ROW,
            "{MAX_ERRORS_IN_A_ROW} results in a row were wrong; check its clocks"
        );
        launch.held.finish();
        Ok(())
    }

    fn check_all(
        &mut self,
        searcher: &mut dyn Searcher<J>,
        launch: &Launch<J>,
        mut proofs: Vec<J::Proof>,
        progress: &mut Progress,
    ) {
        let Launch { held: HeldLease { work, leases, lease, .. }, threshold, .. } = launch;
        proofs.sort_unstable();
        let claimed = proofs.len();
        proofs.dedup();
        if proofs.len() < claimed {
            self.reporter.hardware_error("a result was reported twice".into());
        }
        for proof in proofs {
            let index = J::index_of(&proof);
            let began = Instant::now();
            let outcome =
                Verified::check(&work.job, proof, *lease, *threshold, self.reporter.device());
            self.pacer.checked(began.elapsed());
            let verified = match outcome {
                Ok(verified) => verified,
                Err(reason) => {
                    self.errors_in_a_row += 1;
                    self.reporter.hardware_error(reason);
                    if searcher.was_wrong() {
                        self.needs_rebuild = true;
                        self.errors_in_a_row = 0;
                    }
                    continue;
                }
            };
            self.errors_in_a_row = 0;
            progress.checked += 1;
            progress.grades.extend(verified.score().grade);
            if !verified.score().wins {
                continue;
            }
            work.findings.send(Finding::Winner(verified));
            if work.goal == Goal::Lowest {
                leases.lock().cut_off(index);
                progress.work_done.results = (index - lease.start + 1) as f64 * threshold.odds;
                return;
            }
        }
    }
}

impl<J: Job> Drop for Worker<J> {
    /// Frees a failed device's leases for the other workers.
    fn drop(&mut self) {
        self.in_flight.give_all_back();
    }
}
