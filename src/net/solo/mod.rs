//! Mining for a server that is asked for work, rather than one that pushes it: the loop of asking,
//! waiting for news, and submitting. Each family supplies its [`WorkCalls`].

mod block_store;
mod calls;
mod outbox;
mod source;
#[cfg(test)]
mod tests;
mod watch;

use std::collections::VecDeque;
use std::convert::Infallible;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::time::{Instant, sleep, sleep_until, timeout};

pub use self::block_store::BlockStore;
pub use self::calls::{News, Work, WorkCalls, random_extranonce};
pub use self::outbox::{Outbox, Submission};
pub use self::source::source;
use self::watch::Watch;
use crate::engine::{Event, Feed, Finding, Goal, Job, Reporter, Verdict, Verified};

/// Winners are only ever a launch or two behind.
const MOST_LIVE_WORKS: usize = 4;
/// The pause before asking again for what has just failed.
const BREATHER: Duration = Duration::from_secs(1);
/// Keeps a server that answers at once with nothing new from being asked in a tight loop.
const MOMENT: Duration = Duration::from_millis(100);

/// How long pushed work may take to follow a block. dcrd first waits up to 5.5 s for votes.
const LONGEST_PUSH: Duration = Duration::from_secs(6);
/// How long a saved block that one node has refused is kept for the node that made it.
const LONGEST_WAIT_FOR_MAKER: Duration = Duration::from_secs(600);

/// What outlasts a session with one server.
pub struct Solo<J: Job> {
    outbox: Outbox<J>,
    /// Newest first. Empty once a block is found, until there is new work.
    live: VecDeque<Work<J>>,
    /// The devices have searched all of the newest.
    is_spent: bool,
    block_interval: Duration,
    next_block_due: Instant,
    /// The parent of our last block, and until when work on it is taken for a leftover.
    solved: Option<([u8; 32], Instant)>,
}

impl<J: Job> Solo<J> {
    pub fn new(outbox: Outbox<J>, block_interval: Duration) -> Self {
        Self {
            outbox,
            live: VecDeque::new(),
            is_spent: false,
            block_interval,
            next_block_due: Instant::now(),
            solved: None,
        }
    }

    /// Mines until a call fails.
    pub async fn run<C: WorkCalls<Job = J>>(
        &mut self,
        calls: &Rc<C>,
        feed: &mut Feed<J>,
    ) -> Result<Infallible> {
        tokio::select! {
            failure = self.follow(calls, feed) => failure,
            never = calls.alongside() => match never {},
        }
    }

    async fn follow<C: WorkCalls<Job = J>>(
        &mut self,
        calls: &Rc<C>,
        feed: &mut Feed<J>,
    ) -> Result<Infallible> {
        let (mut watch, mut arrived) = (Watch::new(), None);
        let (mut has_resent, mut has_posted) = (false, false);
        loop {
            match self.deliver(&**calls, feed).await? {
                Some(Verdict::Accepted) if C::IS_PUSHED && has_posted => {
                    arrived = timeout(LONGEST_PUSH, watch.next()).await.ok().flatten();
                }
                Some(_) => arrived = None,
                None => {}
            }
            let Some(mut work) = self.fresh_work(calls, feed, arrived.take()).await? else {
                continue;
            };
            if !std::mem::replace(&mut has_resent, true)
                && self.resend_saved(&**calls, &work.parent, feed.reporter()).await?
            {
                self.solved = Some((work.parent, Instant::now() + C::LONGEST_LAG));
                continue;
            }
            watch.offer(work.news.take(), work.parent, C::IS_PUSHED);

            let mut lifetime = work.lifetime;
            if !has_posted || self.live.front().is_none_or(|last| last.content != work.content) {
                self.post(work, feed);
                has_posted = true;
            } else if self.is_spent {
                lifetime = lifetime.min(BREATHER);
            }
            arrived = self.mine(&**calls, feed, &mut watch, Instant::now() + lifetime).await?;
        }
    }

    /// Sends the blocks that earlier runs left without a verdict. True if one was accepted.
    async fn resend_saved<C: WorkCalls<Job = J>>(
        &self,
        calls: &C,
        parent: &[u8; 32],
        reporter: &Reporter,
    ) -> Result<bool> {
        let mut has_won = false;
        let leftovers = self.outbox.store().leftovers();
        for (saved, hex) in leftovers.filter(|(_, hex)| calls.may_resend(hex, parent)) {
            let submission = Submission { hex: &hex, block: saved.name(), is_repeat: true };
            let verdict = calls.submit(submission).await?;
            reporter.note(match &verdict {
                Verdict::Accepted => {
                    "the node accepted a block that an earlier run had saved".into()
                }
                Verdict::Rejected(why) | Verdict::Stale(why) => {
                    format!("the node refused a block that an earlier run had saved: {why}")
                }
            });
            has_won |= verdict == Verdict::Accepted;
            let is_old = saved.age().is_none_or(|age| age > LONGEST_WAIT_FOR_MAKER);
            if verdict == Verdict::Accepted || C::SUBMITS_WHOLE_BLOCKS || is_old {
                saved.close(&verdict, reporter);
            }
        }
        Ok(has_won)
    }

    /// The work that has arrived, or else fetched work. None if a block was found meanwhile: the
    /// devices are still at the old work, and a block must not wait for a slow answer.
    async fn fresh_work<C: WorkCalls<Job = J>>(
        &mut self,
        calls: &Rc<C>,
        feed: &mut Feed<J>,
        mut arrived: Option<Work<J>>,
    ) -> Result<Option<Work<J>>> {
        let solved = self.solved;
        let mut fetching = pin!(async {
            loop {
                let work = match arrived.take() {
                    Some(work) => work,
                    None => calls.fetch().await?,
                };
                if solved
                    .is_none_or(|(parent, until)| work.parent != parent || Instant::now() >= until)
                {
                    return Ok(Some(work));
                }
                sleep(MOMENT).await;
            }
        });
        while self.solved == solved {
            tokio::select! {
                work = &mut fetching => return work,
                finding = feed.next() => self.hear(finding, feed),
            }
        }
        Ok(None)
    }

    /// Ends when it is time for new work, with that work if it came along.
    async fn mine<C: WorkCalls<Job = J>>(
        &mut self,
        calls: &C,
        feed: &mut Feed<J>,
        watch: &mut Watch<J>,
        renew_at: Instant,
    ) -> Result<Option<Work<J>>> {
        loop {
            self.deliver(calls, feed).await?;
            let finding = tokio::select! {
                finding = feed.next() => finding,
                work = watch.next() => return Ok(work),
                () = sleep_until(renew_at) => return Ok(None),
                () = self.outbox.filled() => continue,
            };
            self.hear(finding, feed);
            // A block calls for new work; a share does not.
            if self.live.is_empty() || self.is_spent {
                return Ok(None);
            }
        }
    }

    fn hear(&mut self, finding: Finding<J>, feed: &Feed<J>) {
        match finding {
            Finding::Winner(winner) => self.take(winner, feed),
            Finding::Spent(job) => {
                self.is_spent |= self.live.front().is_some_and(|work| Arc::ptr_eq(&work.job, &job));
            }
        }
    }

    fn post(&mut self, work: Work<J>, feed: &Feed<J>) {
        let clean = self.live.front().is_none_or(|last| last.parent != work.parent);
        feed.post(work.job.clone(), work.goal);
        feed.reporter().announce(Event::Job {
            id: work.id.clone(),
            difficulty: work.difficulty,
            clean,
        });
        self.live.truncate(MOST_LIVE_WORKS - 1);
        self.live.push_front(work);
        self.is_spent = false;
    }

    /// Puts a winner in the outbox, unless we have solved its block already.
    pub fn take(&mut self, winner: Verified<J>, feed: &Feed<J>) {
        let Some(work) = self.live.iter().find(|work| Arc::ptr_eq(&work.job, winner.job())) else {
            return feed.discard(&winner);
        };
        let hex = (work.encode)(&winner);
        self.outbox.add(winner, hex, feed);
        if work.goal == Goal::Lowest {
            // Any further winner would only compete with this block.
            self.solved = Some((work.parent, Instant::now()));
            self.live.clear();
            feed.withdraw();
        }
    }

    pub fn has_job(&self, job: &Arc<J>) -> bool {
        self.live.iter().any(|work| Arc::ptr_eq(&work.job, job))
    }

    /// Empties the outbox, then sits out the block interval. Returns the last verdict.
    async fn deliver<C: WorkCalls<Job = J>>(
        &mut self,
        calls: &C,
        feed: &Feed<J>,
    ) -> Result<Option<Verdict>> {
        let mut last = None;
        while let Some(verdict) =
            self.outbox.send_next(feed, async |submission| calls.submit(submission).await).await?
        {
            match last.insert(verdict) {
                _ if !self.live.is_empty() => {}
                Verdict::Rejected(_) => self.next_block_due = Instant::now() + BREATHER,
                // Either way the node has a block on that parent.
                verdict => {
                    self.solved =
                        self.solved.map(|(parent, _)| (parent, Instant::now() + C::LONGEST_LAG));
                    if *verdict == Verdict::Accepted {
                        self.next_block_due = Instant::now() + self.block_interval;
                    }
                }
            }
        }
        if Instant::now() < self.next_block_due {
            sleep_until(self.next_block_due).await;
        }
        Ok(last)
    }
}
