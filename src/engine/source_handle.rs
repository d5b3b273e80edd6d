//! A source's side of the engine: jobs go in, winners come out, verdicts are recorded.

use std::cell::RefCell;
use std::collections::HashSet;
use std::sync::Arc;

use tokio::sync::{mpsc, watch};

use super::board::JobBoard;
use super::findings::Queue;
use super::leases::Leases;
use super::quota::{Quota, Unsettled};
use super::work::Work;
use super::{Finding, Goal, Job, Outcome, Reporter, Verdict, VerdictLog, Verified};

/// At least this many of the latest winners are remembered, to keep repeats from being sent.
const REMEMBERED: usize = 1 << 14;

pub struct SourceHandle<J: Job> {
    slot: usize,
    board: Arc<JobBoard<Work<J>>>,
    log: VerdictLog,
    quota: Quota,
    unsettled: Unsettled,
    findings: Queue<J>,
    /// A winner that waits for room in the quota.
    held: Option<Verified<J>>,
    /// Hashes of recent winners, in two generations. A repeated job would find the same ones again.
    seen: RefCell<[HashSet<[u8; 32]>; 2]>,
    posted: watch::Sender<()>,
}

impl<J: Job> SourceHandle<J> {
    pub(super) fn new(
        slot: usize,
        board: Arc<JobBoard<Work<J>>>,
        reporter: Reporter,
        quota: Quota,
    ) -> Self {
        let findings = Queue::new();
        let posted = watch::Sender::new(());
        let seen = Default::default();
        Self {
            slot,
            board,
            log: VerdictLog { reporter, outcomes: None },
            quota,
            findings,
            unsettled: Unsettled::default(),
            held: None,
            seen,
            posted,
        }
    }

    /// Attributes this handle's events and shares to the server with this id.
    pub fn for_server(mut self, id: u64) -> Self {
        self.log.reporter = self.log.reporter.for_server(id);
        self
    }

    /// The outcomes that are recorded from now on.
    pub fn outcomes(&mut self) -> mpsc::UnboundedReceiver<Outcome> {
        let (sender, receiver) = mpsc::unbounded_channel();
        self.log.outcomes = Some(sender);
        receiver
    }

    pub fn log(&self) -> &VerdictLog {
        &self.log
    }

    pub fn unsettled(&self) -> Unsettled {
        self.unsettled.clone()
    }

    pub fn reporter(&self) -> &Reporter {
        self.log.reporter()
    }

    /// Changes when a job is posted from now on, even one that is withdrawn at once.
    pub fn posts(&self) -> watch::Receiver<()> {
        self.posted.subscribe()
    }

    /// Waits for as long as the run has all the shares or blocks that it was asked for.
    pub async fn until_wanted(&self) {
        self.quota.unmet().await;
    }

    /// Replaces this handle's job. Winners of earlier jobs are still delivered.
    pub fn post(&self, job: Arc<J>, goal: Goal) {
        let leases = Leases::shared(job.space());
        let findings = self.findings.sender();
        self.board.post(self.slot, Arc::new(Work { job, goal, leases, findings }));
        self.posted.send_replace(());
    }

    /// Takes this handle's job away. Devices turn to the next source, or idle.
    pub fn withdraw(&self) {
        self.board.withdraw(self.slot);
    }

    /// The next finding. Each winner must go to [`Self::settle`] or [`Self::discard`]. Cancel safe.
    pub async fn next(&mut self) -> Finding<J> {
        loop {
            if let Some(winner) = &mut self.held {
                winner.permit =
                    Some(self.quota.admit(winner.score().block.is_some(), &self.unsettled).await);
            }
            if let Some(winner) = self.held.take() {
                return Finding::Winner(winner);
            }
            match self.findings.receive(&self.board).await {
                Finding::Winner(winner) => {
                    let is_new = !J::DROPS_REPEATS || self.is_first_sight(winner.score().hash);
                    self.held = is_new.then_some(winner);
                }
                spent => return spent,
            }
        }
    }

    /// The next winner, for a caller that can do nothing about a spent job. Cancel safe.
    pub async fn next_winner(&mut self) -> Verified<J> {
        loop {
            if let Finding::Winner(winner) = self.next().await {
                return winner;
            }
        }
    }

    /// Records what became of a winner.
    pub fn settle(&self, winner: &Verified<J>, verdict: Verdict) {
        self.log.settle(winner, verdict);
    }

    /// Drops a winner that nobody needs, such as a second solution to a solved block. It was not
    /// sent, so it is no repeat if a later job has it too.
    pub fn discard(&self, winner: &Verified<J>) {
        self.seen.borrow_mut().iter_mut().for_each(|seen| _ = seen.remove(&winner.score().hash));
        winner.give_up_place();
    }

    fn is_first_sight(&mut self, hash: [u8; 32]) -> bool {
        let [newer, older] = self.seen.get_mut();
        if newer.len() == REMEMBERED {
            *older = std::mem::take(newer);
        }
        !older.contains(&hash) && newer.insert(hash)
    }
}

impl<J: Job> Drop for SourceHandle<J> {
    fn drop(&mut self) {
        self.withdraw();
    }
}
