//! What a family supplies for solo mining: its calls to the server, and the work that they bring.

use std::convert::Infallible;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures_util::future::LocalBoxFuture;

use crate::engine::{Goal, Job, Verdict, Verified};

/// Ends when the server has news, with the new work if that came along.
pub type WorkUpdate<J> = LocalBoxFuture<'static, Result<Option<Work<J>>>>;

type Encode<J> = Box<dyn Fn(&Verified<J>) -> String>;

/// In a header's byte order. Nodes name a block by the reverse.
pub type BlockHash = [u8; 32];

pub struct Work<J: Job> {
    pub job: Arc<J>,
    /// `Lowest` if every winner is a block.
    pub goal: Goal,
    /// For the log.
    pub id: String,
    pub difficulty: f64,
    /// The block that this one builds on.
    pub parent: BlockHash,
    /// Equal for work that would search the same space again.
    pub content: Vec<u8>,
    /// When to ask again, if there is no news before.
    pub lifetime: Duration,
    pub update: Option<WorkUpdate<J>>,
    /// Makes the hex that is submitted for a winner.
    pub encode: Encode<J>,
    /// Whether any node can judge that hex, rather than only the one that made the work.
    pub is_whole_block: bool,
}

/// From the system, so that no two rigs of one owner ever search the same block.
pub fn random_extranonce() -> Result<u64> {
    getrandom::u64().map_err(|error| anyhow::anyhow!("the system gave no random numbers: {error}"))
}

/// How a session gets its work.
pub trait WorkCalls {
    type Job: Job;

    /// For a server that pushes a stream of updates, which is never out of date: how long one may take
    /// to follow an accepted block. Work is then fetched only when the stream fails.
    const MAX_PUSH_DELAY: Option<Duration> = None;
    /// How long a node may go on offering work for a height at which it has a block.
    const MAX_LAG: Duration = Duration::from_secs(2);

    async fn fetch(self: &Rc<Self>) -> Result<Work<Self::Job>>;

    /// Runs for as long as the session does.
    async fn alongside(&self) -> Infallible {
        std::future::pending().await
    }
}

/// A winner, as a server is to get it.
#[derive(Clone, Copy)]
pub struct Submission<'a> {
    pub hex: &'a str,
    pub is_whole_block: bool,
}

/// Where a block stands in a node's view.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    Unknown,
    /// The node has heard of it, but its chain does not run through it.
    OffChain,
    /// In the node's chain, under this many blocks.
    Under(u64),
}

/// How winners reach a server. These calls need no session, so a node on standby takes blocks too.
pub trait SubmitCalls {
    /// An error means that there was no verdict, as from a node that lacks the block's parent.
    fn submit<'a>(&'a self, submission: Submission<'a>) -> LocalBoxFuture<'a, Result<Verdict>>;

    /// Looks a block up by its name. None if the server has no way to.
    fn locate<'a>(&'a self, _name: &'a str) -> LocalBoxFuture<'a, Result<Option<Place>>> {
        Box::pin(async { Ok(None) })
    }

    /// The name of a block so far below the tip that it comes before any fork.
    fn settled_block(&self) -> LocalBoxFuture<'_, Result<Option<String>>> {
        Box::pin(async { Ok(None) })
    }
}

/// What a family reads from a block that an earlier run saved.
pub struct SavedBlock {
    /// None if the hex does not tell.
    pub parent: Option<BlockHash>,
    pub is_whole_block: bool,
}
