//! Mining for a server that is asked for work, rather than one that pushes it: the loop of asking,
//! waiting for news, and submitting. A [`Protocol`] supplies the calls.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::outbox::{Outbox, Parcel};
use crate::engine::{Event, Feed, Finding, Goal, Job, Verdict, Verified};

/// Winners are only ever a launch or two behind.
const MOST_LIVE_WORKS: usize = 4;
/// The pause before asking again for what has just failed.
const BREATHER: Duration = Duration::from_secs(1);
/// Keeps a server that answers at once with nothing new from being asked in a tight loop.
const MOMENT: Duration = Duration::from_millis(100);

/// How long pushed work may take to follow a block. dcrd first waits up to 5.5 s for votes.
const LONGEST_PUSH: Duration = Duration::from_secs(6);

/// Ends when the server has news, with the new work if that came along.
pub type News<J> = LocalBoxFuture<'static, Result<Option<Work<J>>>>;

type Encode<J> = Box<dyn Fn(&Verified<J>) -> String>;

pub struct Work<J: Job> {
    pub job: Arc<J>,
    /// `Lowest` if every winner is a block.
    pub goal: Goal,
    /// For the log.
    pub id: String,
    pub difficulty: f64,
    /// The block that this one builds on.
    pub parent: [u8; 32],
    /// Equal for work that would search the same space again.
    pub content: Vec<u8>,
    /// When to ask again, if there is no news before.
    pub lifetime: Duration,
    pub news: Option<News<J>>,
    /// Makes the hex that is submitted for a winner.
    pub encode: Encode<J>,
}

/// From the system, so that no two rigs of one owner ever search the same block.
pub fn random_extranonce() -> Result<u64> {
    getrandom::u64().map_err(|error| anyhow::anyhow!("the system gave no random numbers: {error}"))
}

pub trait Protocol {
    type Job: Job;

    /// Whether news is a stream that is never out of date, and that follows each accepted block.
    /// It is then waited for, and work is fetched only when it fails.
    const IS_PUSHED: bool = false;

    /// How long a node may go on offering work for a height at which it has a block.
    const LONGEST_LAG: Duration = Duration::from_secs(2);

    async fn fetch(self: &Rc<Self>) -> Result<Work<Self::Job>>;

    /// An error means that there was no verdict.
    async fn submit(&self, parcel: &Parcel<Self::Job>) -> Result<Verdict>;
}

/// What outlasts a session with one server.
pub struct Solo<J: Job> {
    outbox: Outbox<J>,
    /// Newest first. Empty once a block is found, until there is new work.
    live: VecDeque<Work<J>>,
    block_interval: Duration,
    next_block_due: Instant,
    /// The parent of our last block, and until when work on it is taken for a leftover.
    solved: Option<([u8; 32], Instant)>,
}

/// A wait for news, which is kept open across fetches because a node ties up a thread for each.
struct Watch<J: Job> {
    news: Option<News<J>>,
    /// Work has been fetched since it began, so what it brings may be older than what we have.
    is_overtaken: bool,
    next_start: Instant,
}

impl<J: Job> Watch<J> {
    /// Takes up the wait that new work offers, unless one is open.
    fn offer(&mut self, news: Option<News<J>>, is_pushed: bool) {
        self.is_overtaken = self.news.is_some() && !is_pushed;
        if self.news.is_none() {
            self.news = news.map(|news| sleep_until(self.next_start).then(|()| news).boxed_local());
            self.next_start = self.next_start.max(Instant::now())
                + if is_pushed { Duration::ZERO } else { MOMENT };
        }
    }

    /// Ends when there is reason to look at the work again, with that work if it is fit to use.
    /// A failed wait is such a reason: asking tells whether the server is down.
    async fn next(&mut self) -> Option<Work<J>> {
        let Some(news) = &mut self.news else { return std::future::pending().await };
        let outcome = news.await;
        self.news = None;
        if outcome.is_err() {
            self.next_start = Instant::now() + BREATHER;
        }
        outcome.ok().flatten().filter(|_| !self.is_overtaken)
    }
}

/// Why the work in hand was left.
enum Turn<J: Job> {
    /// With the new work, if that came along.
    Outdated(Option<Work<J>>),
    Spent,
}

impl<J: Job> Solo<J> {
    pub fn new(outbox: Outbox<J>, block_interval: Duration) -> Self {
        Self {
            outbox,
            live: VecDeque::new(),
            block_interval,
            next_block_due: Instant::now(),
            solved: None,
        }
    }

    pub fn outbox(&self) -> &Outbox<J> {
        &self.outbox
    }

    /// Mines until a call fails.
    pub async fn run<P: Protocol<Job = J>>(
        &mut self,
        protocol: &Rc<P>,
        feed: &mut Feed<J>,
    ) -> Result<Infallible> {
        let mut watch = Watch { news: None, is_overtaken: false, next_start: Instant::now() };
        let mut turn = None;
        loop {
            let verdict = self.deliver(&**protocol, feed).await?;
            let (is_first, was_spent) = (turn.is_none(), matches!(turn, Some(Turn::Spent)));
            let arrived = match (turn, verdict) {
                (Some(Turn::Outdated(work)), None) => work,
                (Some(_), Some(Verdict::Accepted)) if P::IS_PUSHED => {
                    timeout(LONGEST_PUSH, watch.next()).await.ok().flatten()
                }
                _ => None,
            };
            let Some(mut work) = self.fresh_work(protocol, feed, arrived).await? else {
                turn = Some(Turn::Outdated(None));
                continue;
            };
            watch.offer(work.news.take(), P::IS_PUSHED);

            let is_repeat =
                !is_first && self.live.front().is_some_and(|last| last.content == work.content);
            let renew_at =
                Instant::now() + if is_repeat && was_spent { BREATHER } else { work.lifetime };
            if !is_repeat {
                self.post(work, feed);
            }
            turn = Some(self.mine(&**protocol, feed, &mut watch, renew_at).await?);
        }
    }

    /// The work that has arrived, or else fetched work. None if a block was found meanwhile: the
    /// devices are still at the old work, and a block must not wait for a slow answer.
    async fn fresh_work<P: Protocol<Job = J>>(
        &mut self,
        protocol: &Rc<P>,
        feed: &mut Feed<J>,
        mut arrived: Option<Work<J>>,
    ) -> Result<Option<Work<J>>> {
        let solved = self.solved;
        let mut fetching = pin!(async {
            loop {
                let work = match arrived.take() {
                    Some(work) => work,
                    None => protocol.fetch().await?,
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
                winner = feed.next_winner() => self.take(winner, feed),
            }
        }
        Ok(None)
    }

    async fn mine<P: Protocol<Job = J>>(
        &mut self,
        protocol: &P,
        feed: &mut Feed<J>,
        watch: &mut Watch<J>,
        renew_at: Instant,
    ) -> Result<Turn<J>> {
        loop {
            self.deliver(protocol, feed).await?;
            let finding = tokio::select! {
                finding = feed.next() => finding,
                work = watch.next() => return Ok(Turn::Outdated(work)),
                () = sleep_until(renew_at) => return Ok(Turn::Outdated(None)),
            };
            match finding {
                Finding::Winner(winner) => self.take(winner, feed),
                Finding::Spent(job)
                    if self.live.front().is_some_and(|work| Arc::ptr_eq(&work.job, &job)) =>
                {
                    return Ok(Turn::Spent);
                }
                Finding::Spent(_) => {}
            }
            // A block calls for new work; a share does not.
            if self.live.is_empty() {
                return Ok(Turn::Outdated(None));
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

    /// Between sessions.
    pub async fn keep_winners(&mut self, feed: &mut Feed<J>) -> Infallible {
        loop {
            self.take(feed.next_winner().await, feed);
        }
    }

    pub fn has_job(&self, job: &Arc<J>) -> bool {
        self.live.iter().any(|work| Arc::ptr_eq(&work.job, job))
    }

    /// Empties the outbox, then sits out the block interval. Returns the last verdict.
    async fn deliver<P: Protocol<Job = J>>(
        &mut self,
        protocol: &P,
        feed: &Feed<J>,
    ) -> Result<Option<Verdict>> {
        let mut last = None;
        while let Some(verdict) =
            self.outbox.send_next(feed, async |parcel| protocol.submit(parcel).await).await?
        {
            match last.insert(verdict) {
                _ if !self.live.is_empty() => {}
                Verdict::Rejected(_) => self.next_block_due = Instant::now() + BREATHER,
                // Either way the node has a block on that parent.
                verdict => {
                    self.solved =
                        self.solved.map(|(parent, _)| (parent, Instant::now() + P::LONGEST_LAG));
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
