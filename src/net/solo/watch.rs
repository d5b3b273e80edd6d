//! A wait for news, which is kept open across fetches because a node ties up a thread for each.

use std::time::Duration;

use futures_util::FutureExt;
use tokio::time::{Instant, sleep_until};

use super::{BREATHER, MOMENT, News, Work};
use crate::engine::Job;

pub struct Watch<J: Job> {
    news: Option<News<J>>,
    /// Of the work that it began with.
    parent: [u8; 32],
    /// Work on another block has been fetched since, so what it brings may be older.
    is_overtaken: bool,
    next_start: Instant,
}

impl<J: Job> Watch<J> {
    pub fn new() -> Self {
        Self { news: None, parent: [0; 32], is_overtaken: false, next_start: Instant::now() }
    }

    /// Takes up the wait that new work offers, unless one is open.
    pub fn offer(&mut self, news: Option<News<J>>, parent: [u8; 32], is_pushed: bool) {
        if self.news.is_some() {
            self.is_overtaken |= !is_pushed && parent != self.parent;
            return;
        }
        (self.parent, self.is_overtaken) = (parent, false);
        self.news = news.map(|news| sleep_until(self.next_start).then(|()| news).boxed_local());
        self.next_start =
            self.next_start.max(Instant::now()) + if is_pushed { Duration::ZERO } else { MOMENT };
    }

    /// Ends when there is reason to look at the work again, with that work if it is fit to use.
    /// A failed wait is such a reason: asking tells whether the server is down.
    pub async fn next(&mut self) -> Option<Work<J>> {
        let Some(news) = &mut self.news else { return std::future::pending().await };
        let outcome = news.await;
        self.news = None;
        if outcome.is_err() {
            self.next_start = Instant::now() + BREATHER;
        }
        outcome.ok().flatten().filter(|_| !self.is_overtaken)
    }
}
