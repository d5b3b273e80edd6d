//! What failover needs from a server.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::Result;
use futures_util::future::LocalBoxFuture;

use super::options::Options;
use crate::engine::{Job, SourceHandle};

/// How long a stalled server is passed over, in units of the time that each new try may waste.
const REST_FACTOR: u32 = 6;
/// A longer silence probably includes a time when mining was paused.
const MAX_WASTE: Duration = Duration::from_secs(30 * 60);

/// One server, spoken to in one protocol.
pub trait Source<J: Job> {
    /// Connects afresh and works until something fails. It may be cancelled at any await.
    fn session<'a>(
        &'a mut self,
        handle: &'a mut SourceHandle<J>,
    ) -> LocalBoxFuture<'a, Result<Infallible>>;

    /// Between sessions, deals with the winners that were under way and any that still arrive.
    fn offline<'a>(&'a mut self, handle: &'a mut SourceHandle<J>)
    -> LocalBoxFuture<'a, Infallible>;

    /// What the user can try when the server takes none of our work.
    fn advice(&self) -> String;
}

/// The server is up, but its work no longer changes, or its verdicts no longer come. It would give the
/// next connection a job too, and so take the devices straight back from a backup.
#[derive(Debug)]
pub struct Stalled {
    pub(super) rest: Duration,
    /// Set if it is the verdicts that have stopped: the number of shares that have had none.
    pub(super) ignored_shares: Option<usize>,
}

impl Stalled {
    pub fn new(options: &Options) -> Self {
        Self { rest: options.work_timeout * REST_FACTOR, ignored_shares: None }
    }

    /// For a pool that has left these shares unanswered, over this time.
    pub fn ignoring(shares: usize, wasted: Duration) -> Self {
        Self { rest: wasted.min(MAX_WASTE) * REST_FACTOR, ignored_shares: Some(shares) }
    }
}

impl std::fmt::Display for Stalled {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self.ignored_shares {
            Some(shares) => write!(f, "the pool has confirmed none of the last {shares} shares"),
            None => f.write_str("the server sent no new work in time"),
        }
    }
}

impl std::error::Error for Stalled {}
