//! Mining for a server that is asked for work, rather than one that pushes it: the loop of asking,
//! waiting for news, and submitting. A [`Protocol`] supplies the calls.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use tokio::time::{Instant, sleep, sleep_until};

use super::outbox::{Outbox, Parcel};
use crate::engine::{Event, Feed, Finding, Goal, Job, Verdict, Verified};

/// Winners are only ever a launch or two behind.
const MOST_LIVE_WORKS: usize = 4;
/// Keeps a server that refuses every block, or that answers at once with nothing new, from being
/// asked in a tight loop.
const BREATHER: Duration = Duration::from_secs(1);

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
    /// Ends when the server has news, with the new work if that came along.
    pub news: Option<LocalBoxFuture<'static, Result<Option<Work<J>>>>>,
    /// Makes the hex that is submitted for a winner.
    pub encode: Box<dyn Fn(&Verified<J>) -> String>,
}

pub trait Protocol {
    type Job: Job;

    async fn fetch(self: &Rc<Self>) -> Result<Work<Self::Job>>;

    /// An error means that there was no verdict.
    async fn submit(&self, parcel: &Parcel<Self::Job>) -> Result<Verdict>;
}

/// What outlasts a session with one server.
pub struct Solo<J: Job> {
    outbox: Outbox<J>,
    /// Newest first.
    live: VecDeque<Work<J>>,
    block_interval: Duration,
    next_block_due: Instant,
}

/// A wait for news, which is kept open across fetches because a node ties up a thread for each.
struct Watch<J: Job> {
    news: LocalBoxFuture<'static, Result<Option<Work<J>>>>,
    /// Work has been fetched since it began, so what it brings may be older than what we have.
    is_overtaken: bool,
}

impl<J: Job> Solo<J> {
    pub fn new(outbox: Outbox<J>, block_interval: Duration) -> Self {
        Self { outbox, live: VecDeque::new(), block_interval, next_block_due: Instant::now() }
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
        let (mut watch, mut arrived) = (None::<Watch<J>>, None);
        let mut is_posted = false;
        let mut is_spent = false;
        loop {
            if self.deliver(&**protocol, feed).await? {
                (arrived, is_posted) = (None, false);
            }
            let mut work = match arrived.take() {
                Some(work) => work,
                None => protocol.fetch().await?,
            };
            let previous = self.live.front();
            let clean = previous.is_none_or(|previous| previous.parent != work.parent);
            let is_repeat =
                is_posted && previous.is_some_and(|previous| previous.content == work.content);
            match (&mut watch, work.news.take()) {
                (Some(watch), _) => watch.is_overtaken = true,
                (None, news) => {
                    let pause = sleep(if clean { Duration::ZERO } else { BREATHER });
                    watch = news.map(|news| Watch {
                        news: pause.then(|()| news).boxed_local(),
                        is_overtaken: false,
                    });
                }
            }
            let renew_at =
                Instant::now() + if is_repeat && is_spent { BREATHER } else { work.lifetime };
            if !is_repeat {
                self.post(work, clean, feed);
                (is_posted, is_spent) = (true, false);
            }

            loop {
                let news = async {
                    if let Some(watch) = &mut watch {
                        (&mut watch.news).await
                    } else {
                        std::future::pending().await
                    }
                };
                tokio::select! {
                    biased;
                    finding = feed.next() => match finding {
                        Finding::Winner(winner) => {
                            // A block calls for new work; a share does not.
                            if self.take(winner, feed) == Some(Goal::Lowest) {
                                break;
                            }
                            self.deliver(&**protocol, feed).await?;
                        }
                        Finding::Spent(job) if self.live.front().is_some_and(|work| Arc::ptr_eq(&work.job, &job)) => {
                            is_spent = true;
                            break;
                        }
                        Finding::Spent(_) => {}
                    },
                    // A failed wait is only a reason to ask: that tells whether the server is down.
                    news = news => {
                        arrived = news.ok().flatten().filter(|_| watch.as_ref().is_some_and(|watch| !watch.is_overtaken));
                        watch = None;
                        break;
                    }
                    () = sleep_until(renew_at) => break,
                }
                if Instant::now() >= renew_at {
                    break;
                }
            }
        }
    }

    fn post(&mut self, work: Work<J>, clean: bool, feed: &Feed<J>) {
        feed.post(work.job.clone(), work.goal);
        feed.reporter().announce(Event::Job {
            id: work.id.clone(),
            difficulty: work.difficulty,
            clean,
        });
        self.live.truncate(MOST_LIVE_WORKS - 1);
        self.live.push_front(work);
    }

    /// Puts a winner in the outbox, unless we have solved its block already. Returns its goal.
    pub fn take(&mut self, winner: Verified<J>, feed: &Feed<J>) -> Option<Goal> {
        let Some(work) = self.live.iter().find(|work| Arc::ptr_eq(&work.job, winner.job())) else {
            feed.discard(&winner);
            return None;
        };
        let (hex, goal) = ((work.encode)(&winner), work.goal);
        self.outbox.add(winner, hex, feed);
        if goal == Goal::Lowest {
            // Any further winner would only compete with this block.
            self.live.clear();
            feed.withdraw();
        }
        Some(goal)
    }

    pub fn has_job(&self, job: &Arc<J>) -> bool {
        self.live.iter().any(|work| Arc::ptr_eq(&work.job, job))
    }

    /// Empties the outbox, then sits out the block interval. True if anything was sent.
    pub async fn deliver<P: Protocol<Job = J>>(
        &mut self,
        protocol: &P,
        feed: &Feed<J>,
    ) -> Result<bool> {
        let mut has_sent = false;
        while let Some(verdict) =
            self.outbox.send_next(feed, async |parcel| protocol.submit(parcel).await).await?
        {
            has_sent = true;
            if self.live.is_empty() {
                self.next_block_due = Instant::now()
                    + match verdict {
                        Verdict::Accepted => self.block_interval,
                        Verdict::Rejected(_) => BREATHER,
                        Verdict::Stale(_) => Duration::ZERO,
                    };
            }
        }
        if Instant::now() < self.next_block_due {
            sleep_until(self.next_block_due).await;
        }
        Ok(has_sent)
    }
}
