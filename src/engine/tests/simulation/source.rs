//! A source that judges all that its handle delivers.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

use futures_util::FutureExt;

use super::World;
use super::lottery::{Key, Lottery, Ticket};
use crate::engine::findings::BACKLOG;
use crate::engine::{Finding, Job, SourceHandle, Verdict, Verified};

pub struct Source {
    handle: SourceHandle<Lottery>,
    pub live: Option<Arc<Lottery>>,
    /// Whether it drops the winners of earlier jobs, as a solo source does, or sends them.
    discards_late: bool,
    /// Sent, and without a verdict.
    pub out: VecDeque<Verified<Lottery>>,
    sent: HashSet<Key>,
    discarded: HashSet<Key>,
    /// Winners, each with a device whose lease it was in.
    allowed: HashSet<(usize, Key)>,
    /// Winners that have been found and not yet delivered.
    owed: HashSet<Key>,
    /// By number.
    spent: HashSet<usize>,
}

impl Source {
    pub fn new(handle: SourceHandle<Lottery>, discards_late: bool) -> Self {
        let (out, sent, discarded, allowed, owed, spent) = Default::default();
        Self { handle, live: None, discards_late, out, sent, discarded, allowed, owed, spent }
    }

    pub fn post(&mut self, job: Lottery) {
        let job = self.live.insert(Arc::new(job));
        self.handle.post(job.clone(), job.goal);
    }

    pub fn disconnect(&mut self) {
        self.handle.withdraw();
        self.live = None;
        while self.settle(Verdict::Stale("the connection ended".into())).is_some() {}
    }

    pub fn settle(&mut self, verdict: Verdict) -> Option<Verified<Lottery>> {
        self.out.pop_front().inspect(|winner| self.handle.settle(winner, verdict))
    }

    /// False if the handle has nothing now. The wait is then cancelled, as in a `select!`.
    pub fn receive(&mut self, world: &World) -> bool {
        match self.handle.next().now_or_never() {
            Some(Finding::Winner(winner)) => self.take(winner),
            Some(Finding::Spent(job)) => {
                world.count("a job is spent");
                self.end(&job);
            }
            None => return false,
        }
        true
    }

    fn take(&mut self, winner: Verified<Lottery>) {
        let job = winner.job();
        let index = *winner.proof();
        let key = (job.puzzle, index);
        assert!(job.ticket(index) >= Ticket::Share, "{index} is sent, and is no winner");
        assert!(
            self.allowed.contains(&(winner.device(), key)),
            "{index} is sent, and was not asked for"
        );
        assert!(!self.spent.contains(&job.number), "{index} comes after the end of its job");
        assert!(!self.sent.contains(&key), "{index} is sent twice");
        self.owed.remove(&key);
        if self.discards_late && !self.is_live(job) {
            self.discarded.insert(key);
            self.handle.discard(&winner);
        } else {
            self.sent.insert(key);
            self.out.push_back(winner);
        }
    }

    fn end(&mut self, job: &Arc<Lottery>) {
        assert!(self.spent.insert(job.number), "a job is spent twice");
        assert!(job.is_searched(), "a job is spent before it is searched");
        for key in job.wanted(job.space().indexes) {
            let was_late = !self.is_live(job) && self.discarded.contains(&key);
            assert!(self.sent.contains(&key) || was_late, "winner {} is lost", key.1);
        }
    }

    fn is_live(&self, job: &Arc<Lottery>) -> bool {
        self.live.as_ref().is_some_and(|live| Arc::ptr_eq(live, job))
    }

    pub fn allow(&mut self, device: usize, winners: impl Iterator<Item = Key>) {
        self.allowed.extend(winners.map(|key| (device, key)));
    }

    pub fn expect(&mut self, winners: impl Iterator<Item = Key>) {
        let is_new = |key: &Key| !self.sent.contains(key) && !self.discarded.contains(key);
        self.owed.extend(winners.filter(is_new));
    }

    pub fn is_behind(&self) -> bool {
        self.owed.len() > BACKLOG
    }

    pub fn assert_has_room(&self) {
        assert!(!self.is_behind(), "a launch is made for a source that is behind");
    }

    /// For the best source, once nothing more happens.
    pub fn assert_served(&self) {
        assert!(self.owed.is_empty(), "winners are lost: {:?}", self.owed);
        let is_spent = |job: &Arc<Lottery>| self.spent.contains(&job.number);
        assert!(self.live.as_ref().is_none_or(is_spent), "the devices idle with work left");
    }
}
