//! A wait for news, which is kept open across fetches because a node ties up a thread for each.

use std::time::Duration;

use futures_util::FutureExt;
use tokio::time::{Instant, sleep_until};

use super::calls::{Work, WorkUpdate};
use crate::engine::Job;

/// The pause before asking again for what has just failed.
pub const RETRY_PAUSE: Duration = Duration::from_secs(1);
/// Keeps a server that answers at once with nothing new from being asked in a tight loop.
pub const MIN_FETCH_GAP: Duration = Duration::from_millis(100);

pub struct Watch<J: Job> {
    update: Option<WorkUpdate<J>>,
    /// Of the work that it began with.
    parent: [u8; 32],
    /// Work on another block has been fetched since, so what it brings may be older.
    is_overtaken: bool,
    next_start: Instant,
}

impl<J: Job> Watch<J> {
    pub fn new() -> Self {
        Self { update: None, parent: [0; 32], is_overtaken: false, next_start: Instant::now() }
    }

    /// Takes up the wait that new work offers, unless one is open.
    pub fn offer(&mut self, update: Option<WorkUpdate<J>>, parent: [u8; 32], is_pushed: bool) {
        if self.update.is_some() {
            self.is_overtaken |= !is_pushed && parent != self.parent;
            return;
        }
        self.parent = parent;
        self.is_overtaken = false;
        self.update =
            update.map(|update| sleep_until(self.next_start).then(|()| update).boxed_local());
        self.next_start = self.next_start.max(Instant::now())
            + if is_pushed { Duration::ZERO } else { MIN_FETCH_GAP };
    }

    /// Ends when there is reason to look at the work again, with that work if it is fit to use.
    /// A failed wait is such a reason: asking tells whether the server is down.
    pub async fn next(&mut self) -> Option<Work<J>> {
        let Some(update) = &mut self.update else { return std::future::pending().await };
        let outcome = update.await;
        self.update = None;
        if outcome.is_err() {
            self.next_start = Instant::now() + RETRY_PAUSE;
        }
        outcome.ok().flatten().filter(|_| !self.is_overtaken)
    }
}
