//! The loop of asking for work, waiting for an update, and passing winners on.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::{oneshot, watch};
use tokio::time::{Instant, sleep_until, timeout};

use super::calls::{BlockHash, Work, WorkCalls};
use super::lag;
use super::node::Node;
use super::outbox::{LastVerdict, Outbox};
use super::shares::Shares;
use super::watch::{MIN_FETCH_GAP, RETRY_PAUSE, Watch};
use crate::engine::{Event, Finding, Goal, Job, SourceHandle, Verdict, Verified};

/// Winners are only ever a launch or two behind.
const MAX_LIVE_WORKS: usize = 4;
/// How long new work waits for the verdict on our last block. Before it, the work would be the same.
const MAX_WAIT_FOR_VERDICT: Duration = Duration::from_secs(1);
/// How often a node is asked for work while a block of ours on its tip has no verdict.
const HELD_FETCH_GAP: Duration = Duration::from_millis(500);

/// What outlasts a session with one server.
pub struct Solo<J: Job> {
    outbox: Rc<Outbox<J>>,
    node: Rc<Node>,
    shares: Shares<J>,
    /// Newest first. Empty once a block is found, until there is new work.
    live: VecDeque<Work<J>>,
    /// The devices have searched all of the newest.
    is_spent: bool,
    block_interval: Duration,
    /// Brings the verdict on the block that has just been found.
    found: Option<oneshot::Receiver<Verdict>>,
    /// The last session ended because another node was ahead.
    was_lagging: bool,
}

impl<J: Job> Solo<J> {
    pub(super) fn new(outbox: Rc<Outbox<J>>, node: Node, block_interval: Duration) -> Self {
        let node = Rc::new(node);
        outbox.add_node(node.clone());
        Self {
            outbox,
            node,
            shares: Shares::new(),
            live: VecDeque::new(),
            is_spent: false,
            block_interval,
            found: None,
            was_lagging: false,
        }
    }

    /// Mines until a call fails.
    pub async fn run<C: WorkCalls<Job = J>>(
        &mut self,
        calls: C,
        handle: &mut SourceHandle<J>,
    ) -> Result<Infallible> {
        let calls = Rc::new(calls);
        let node = self.node.clone();
        let outbox = self.outbox.clone();
        node.reset();
        tokio::select! {
            biased;
            failure = self.follow(&calls, handle) => failure,
            never = calls.alongside() => match never {},
            lagging = lag::watch(&node, &outbox) => {
                self.was_lagging = true;
                lagging
            }
        }
    }

    async fn follow<C: WorkCalls<Job = J>>(
        &mut self,
        calls: &Rc<C>,
        handle: &mut SourceHandle<J>,
    ) -> Result<Infallible> {
        let mut watch = Watch::new();
        let mut verdicts = self.outbox.last_verdict();
        let mut arrived = None;
        let mut has_posted = false;
        loop {
            self.shares.send_all(&self.node).await?;
            if self.live.is_empty() {
                let is_accepted = self.rest(handle).await == Some(Verdict::Accepted);
                arrived = match C::MAX_PUSH_DELAY.filter(|_| is_accepted && has_posted) {
                    Some(delay) => timeout(delay, watch.next()).await.ok().flatten(),
                    None => None,
                };
            }
            let fresh = self.fresh_work(calls, handle, &mut verdicts, arrived.take(), !has_posted);
            let Some(mut work) = fresh.await? else { continue };
            if self.was_lagging {
                lag::check(&self.node, &self.outbox).await?;
                self.was_lagging = false;
            }
            watch.offer(work.update.take(), work.parent, C::MAX_PUSH_DELAY.is_some());
            let mut lifetime = work.lifetime;
            if !has_posted || self.live.front().is_none_or(|last| last.content != work.content) {
                self.post(work, handle);
                has_posted = true;
            } else if self.is_spent {
                lifetime = lifetime.min(RETRY_PAUSE);
            }
            arrived =
                self.mine(handle, &mut watch, &mut verdicts, Instant::now() + lifetime).await?;
        }
    }

    /// Waits after a block, for its verdict and for `--block-interval`. Returns the verdict if it came.
    async fn rest(&mut self, handle: &SourceHandle<J>) -> Option<Verdict> {
        let mut verdict = None;
        if let Some(found) = self.found.take() {
            verdict = timeout(MAX_WAIT_FOR_VERDICT, found).await.ok().and_then(Result::ok);
        }
        // A needless request would fill the node's cache of its template, and keep the next payment out.
        handle.until_wanted().await;
        let mut verdicts = self.outbox.last_verdict();
        loop {
            let after_verdict =
                verdicts.borrow_and_update().as_ref().map(|last| match last.verdict {
                    Verdict::Accepted => last.at + self.block_interval,
                    Verdict::Rejected(_) => last.at + RETRY_PAUSE,
                    Verdict::Stale(_) => last.at,
                });
            let after_find = self.outbox.last_find().map(|found| found + self.block_interval);
            let Some(due) = after_verdict.max(after_find).filter(|&due| due > Instant::now())
            else {
                return verdict;
            };
            let _ = tokio::time::timeout_at(due, verdicts.changed()).await;
        }
    }

    /// The work that has arrived, or else fetched work, once it builds on a block that we have not
    /// built on. None if a block was found meanwhile, since the devices are still at the old work.
    async fn fresh_work<C: WorkCalls<Job = J>>(
        &mut self,
        calls: &Rc<C>,
        handle: &mut SourceHandle<J>,
        verdicts: &mut watch::Receiver<Option<LastVerdict>>,
        mut arrived: Option<Work<J>>,
        mut is_new_session: bool,
    ) -> Result<Option<Work<J>>> {
        let node = self.node.clone();
        let outbox = self.outbox.clone();
        let mut fetching = pin!(async {
            loop {
                let work = match arrived.take() {
                    Some(work) => work,
                    None => calls.fetch().await?,
                };
                node.note_tip(work.parent, std::mem::take(&mut is_new_session));
                let is_leftover = is_solved(&verdicts.borrow_and_update(), work.parent, C::MAX_LAG);
                let gap = match work.goal {
                    Goal::Lowest if is_leftover => MIN_FETCH_GAP,
                    Goal::Lowest if outbox.holds_rivals(work.parent) => HELD_FETCH_GAP,
                    _ => return Ok(Some(work)),
                };
                let _ = timeout(gap, verdicts.changed()).await;
            }
        });
        while self.found.is_none() {
            tokio::select! {
                biased;
                work = &mut fetching => return work,
                finding = handle.next() => self.hear(finding, handle),
            }
        }
        Ok(None)
    }

    /// Ends when it is time for new work, with that work if it came along.
    async fn mine(
        &mut self,
        handle: &mut SourceHandle<J>,
        watch: &mut Watch<J>,
        verdicts: &mut watch::Receiver<Option<LastVerdict>>,
        renew_at: Instant,
    ) -> Result<Option<Work<J>>> {
        loop {
            self.shares.send_all(&self.node).await?;
            let finding = tokio::select! {
                finding = handle.next() => finding,
                work = watch.next() => return Ok(work),
                () = sleep_until(renew_at) => return Ok(None),
                Ok(()) = verdicts.changed() => {
                    // A block that was late to be accepted ends the search for its rival.
                    let last = verdicts.borrow().clone().filter(|last| last.verdict == Verdict::Accepted);
                    if last.is_some_and(|last| last.parent == self.live.front().map(|work| work.parent)) {
                        self.end_work(handle);
                    }
                    return Ok(None);
                }
            };
            self.hear(finding, handle);
            // A block calls for new work; a share does not.
            if self.live.is_empty() || self.is_spent {
                return Ok(None);
            }
        }
    }

    fn hear(&mut self, finding: Finding<J>, handle: &SourceHandle<J>) {
        match finding {
            Finding::Winner(winner) => self.take(winner, handle),
            Finding::Spent(job) => {
                self.is_spent |= self.live.front().is_some_and(|work| Arc::ptr_eq(&work.job, &job));
            }
        }
    }

    fn post(&mut self, work: Work<J>, handle: &SourceHandle<J>) {
        let clean = self.live.front().is_none_or(|last| last.parent != work.parent);
        self.outbox.admit_rivals(work.parent);
        handle.post(work.job.clone(), work.goal);
        handle.reporter().announce(Event::Job {
            id: work.id.clone(),
            difficulty: work.difficulty,
            clean,
        });
        self.live.truncate(MAX_LIVE_WORKS - 1);
        self.live.push_front(work);
        self.is_spent = false;
    }

    /// Sends a winner on its way, unless we have solved its block already.
    pub(super) fn take(&mut self, winner: Verified<J>, handle: &SourceHandle<J>) {
        let Some(work) = self.live.iter().find(|work| Arc::ptr_eq(&work.job, winner.job())) else {
            return handle.discard(&winner);
        };
        let Some(name) = winner.score().block.clone() else {
            return self.shares.add(winner, work, &self.node);
        };
        let verdict = self.outbox.add(name, winner, work, &self.node);
        if work.goal == Goal::Lowest {
            // Any further winner would only compete with this block.
            self.found = Some(verdict);
            self.end_work(handle);
        }
    }

    fn end_work(&mut self, handle: &SourceHandle<J>) {
        self.live.clear();
        handle.withdraw();
    }
}

impl<J: Job> Drop for Solo<J> {
    fn drop(&mut self) {
        self.outbox.remove_node(&self.node);
    }
}

/// Whether a node has just told us that it has a block on this parent. Its work may lag behind that.
fn is_solved(last: &Option<LastVerdict>, parent: BlockHash, max_lag: Duration) -> bool {
    last.as_ref().is_some_and(|last| {
        let has_block = !matches!(last.verdict, Verdict::Rejected(_));
        has_block && last.parent == Some(parent) && last.at.elapsed() < max_lag
    })
}
