//! A source's side of the engine: jobs go in, winners come out, verdicts are recorded.

use std::cell::RefCell;
use std::collections::HashSet;
use std::sync::Arc;

use tokio::sync::watch;

use super::board::{Board, Work};
use super::findings::Queue;
use super::leases::Leases;
use super::{Finding, Goal, Job, Reporter, Verdict, Verified};

/// At least this many of the latest winners are remembered, to keep repeats from being sent.
const REMEMBERED: usize = 1 << 14;

pub struct Feed<J: Job> {
    rank: usize,
    board: Arc<Board<J>>,
    reporter: Reporter,
    quota: Quota,
    findings: Queue<J>,
    /// A winner that waits for room in the quota.
    held: Option<Verified<J>>,
    /// A server can repeat a job, and a small space is then searched twice.
    seen: RefCell<[HashSet<[u8; 32]>; 2]>,
    has_work: watch::Sender<bool>,
}

impl<J: Job> Feed<J> {
    pub(super) fn new(rank: usize, board: Arc<Board<J>>, reporter: Reporter, quota: Quota) -> Self {
        let findings = Queue::new();
        let has_work = watch::Sender::new(false);
        let seen = Default::default();
        Self { rank, board, reporter, quota, findings, held: None, seen, has_work }
    }

    pub fn reporter(&self) -> &Reporter {
        &self.reporter
    }

    /// Follows whether this feed has a job posted.
    pub fn has_work(&self) -> watch::Receiver<bool> {
        self.has_work.subscribe()
    }

    /// Replaces this feed's job. Winners of earlier jobs are still delivered.
    pub fn post(&self, job: Arc<J>, goal: Goal) {
        let leases = Leases::shared(job.space());
        let findings = self.findings.sender();
        self.board.post(self.rank, Work { job, goal, leases, findings });
        self.has_work.send_replace(true);
    }

    /// Takes this feed's job away. Devices turn to the next source, or idle.
    pub fn withdraw(&self) {
        self.board.withdraw(self.rank);
        self.has_work.send_replace(false);
    }

    /// The next finding. Each winner must go to [`Self::settle`] or [`Self::discard`]. Cancel safe.
    pub async fn next(&mut self) -> Finding<J> {
        loop {
            if let Some(winner) = &self.held {
                self.quota.admit(winner.score().block.is_some()).await;
            }
            if let Some(winner) = self.held.take() {
                return Finding::Winner(winner);
            }
            match self.findings.receive(&self.board).await {
                Finding::Winner(winner) => {
                    self.held = self.is_first_sight(winner.score().hash).then_some(winner);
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
        let accepted = verdict == Verdict::Accepted;
        self.reporter.share(winner.device(), winner.score(), verdict);
        self.quota.release(winner.score().block.is_some(), accepted);
    }

    /// Drops a winner that nobody needs, such as a second solution to a solved block. It was not
    /// sent, so it is no repeat if a later job has it too.
    pub fn discard(&self, winner: &Verified<J>) {
        self.seen.borrow_mut().iter_mut().for_each(|seen| _ = seen.remove(&winner.score().hash));
        self.quota.release(winner.score().block.is_some(), false);
    }

    fn is_first_sight(&mut self, hash: [u8; 32]) -> bool {
        let [newer, older] = self.seen.get_mut();
        if newer.len() == REMEMBERED {
            *older = std::mem::take(newer);
        }
        !older.contains(&hash) && newer.insert(hash)
    }
}

impl<J: Job> Drop for Feed<J> {
    fn drop(&mut self) {
        self.withdraw();
    }
}

/// Ends a run at an exact number of accepted shares or blocks, by never having more out with a
/// server than could still be needed.
#[derive(Clone)]
pub struct Quota(watch::Sender<[Count; 2]>);

#[derive(Clone, Copy)]
struct Count {
    wanted: u64,
    out: u64,
}

impl Quota {
    pub fn new(shares: Option<u64>, blocks: Option<u64>) -> Self {
        let count = |limit: Option<u64>| Count { wanted: limit.unwrap_or(u64::MAX), out: 0 };
        Self(watch::Sender::new([count(shares), count(blocks)]))
    }

    pub fn unlimited() -> Self {
        Self::new(None, None)
    }

    pub async fn met(&self) {
        self.until(is_met).await;
    }

    /// Waits until no winner is waiting for a verdict.
    pub async fn all_settled(&self) {
        self.until(|[shares, _]| shares.out == 0).await;
    }

    async fn admit(&self, is_block: bool) {
        let has_room = |count: &Count| count.out < count.wanted;
        self.until(|counts| !is_met(counts) && counts[..kinds(is_block)].iter().all(has_room))
            .await;
        self.0.send_modify(|counts| counts[..kinds(is_block)].iter_mut().for_each(|c| c.out += 1));
    }

    fn release(&self, is_block: bool, accepted: bool) {
        self.0.send_modify(|counts| {
            for count in &mut counts[..kinds(is_block)] {
                count.out -= 1;
                count.wanted -= u64::from(accepted);
            }
        });
    }

    async fn until(&self, holds: impl FnMut(&[Count; 2]) -> bool) {
        // Waiting fails only without a sender, and this is one.
        let _ = self.0.subscribe().wait_for(holds).await;
    }
}

fn is_met(counts: &[Count; 2]) -> bool {
    counts.iter().any(|count| count.wanted == 0)
}

/// How many of the counts a winner belongs to: a block is a share too.
fn kinds(is_block: bool) -> usize {
    1 + usize::from(is_block)
}
