//! What a family supplies for solo mining: its calls to the server, and the work that they bring.

use std::convert::Infallible;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures_util::future::LocalBoxFuture;

use super::Submission;
use crate::engine::{Goal, Job, Verdict, Verified};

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

pub trait WorkCalls {
    type Job: Job;

    /// Whether news is a stream that is never out of date, and that follows each accepted block.
    /// It is then waited for, and work is fetched only when it fails.
    const IS_PUSHED: bool = false;

    /// How long a node may go on offering work for a height at which it has a block.
    const LONGEST_LAG: Duration = Duration::from_secs(2);

    /// Whether any node can judge what is submitted, rather than only the one that made the work.
    const SUBMITS_WHOLE_BLOCKS: bool = false;

    async fn fetch(self: &Rc<Self>) -> Result<Work<Self::Job>>;

    /// An error means that there was no verdict.
    async fn submit(&self, submission: Submission<'_>) -> Result<Verdict>;

    /// Whether a file that an earlier run saved may hold a block of ours on this parent.
    fn may_resend(&self, hex: &str, parent: &[u8; 32]) -> bool;

    /// Runs for as long as the session does.
    async fn alongside(&self) -> Infallible {
        std::future::pending().await
    }
}
