//! One server as the deliveries of blocks see it, whether it is in use or on standby.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use anyhow::Result;
use tokio::sync::watch;

use super::calls::{BlockHash, Place, Submission, SubmitCalls};
use crate::engine::{Reporter, Verdict, VerdictLog};

/// Makes a server's calls, without connecting. It is called again after each failure.
pub type OpenCalls = Rc<dyn Fn(&Reporter) -> Result<Rc<dyn SubmitCalls>>>;

pub struct Node {
    pub name: String,
    pub log: VerdictLog,
    /// Also changes when a session gets its first work, since the node may just have come back.
    pub tip: watch::Sender<Tip>,
    /// The latest of its tips that another node is known to have too, or else its first.
    pub shared_tip: Cell<Option<BlockHash>>,
    open: OpenCalls,
    calls: RefCell<Option<Rc<dyn SubmitCalls>>>,
    /// Cleared once the server has shown that it cannot, since some count unknown methods.
    can_locate: Cell<bool>,
}

/// What the server's latest work builds on.
#[derive(Clone, Copy, Default)]
pub struct Tip {
    pub hash: Option<BlockHash>,
    /// How many different ones there have been in a row.
    pub count: u64,
}

impl Node {
    pub fn new(name: String, log: VerdictLog, open: OpenCalls) -> Self {
        Self {
            name,
            log,
            tip: watch::Sender::default(),
            shared_tip: Cell::new(None),
            open,
            calls: RefCell::default(),
            can_locate: Cell::new(true),
        }
    }

    pub fn note_tip(&self, hash: BlockHash, is_new_session: bool) {
        self.shared_tip.update(|shared| shared.or(Some(hash)));
        self.tip.send_if_modified(|tip| {
            let has_moved = tip.hash.replace(hash) != Some(hash);
            tip.count += u64::from(has_moved);
            has_moved || is_new_session
        });
    }

    pub async fn submit(&self, submission: Submission<'_>) -> Result<Verdict> {
        self.calls()?.submit(submission).await.inspect_err(|_| self.reset())
    }

    pub async fn locate(&self, name: &str) -> Result<Option<Place>> {
        if !self.can_locate.get() {
            return Ok(None);
        }
        let place = self.calls()?.locate(name).await.inspect_err(|_| self.reset())?;
        self.can_locate.set(place.is_some());
        Ok(place)
    }

    pub async fn locate_hash(&self, mut hash: BlockHash) -> Result<Option<Place>> {
        hash.reverse();
        self.locate(&hex::encode(hash)).await
    }

    /// None if the server does not tell.
    pub async fn settled_block(&self) -> Option<BlockHash> {
        let name = self.calls().ok()?.settled_block().await.ok()??;
        let mut hash = BlockHash::try_from(hex::decode(name).ok()?).ok()?;
        hash.reverse();
        Some(hash)
    }

    /// Forgets the server's address and abilities, which a restart may have changed.
    pub fn reset(&self) {
        self.calls.take();
        self.can_locate.set(true);
    }

    fn calls(&self) -> Result<Rc<dyn SubmitCalls>> {
        let calls = self.calls.take().map_or_else(|| (self.open)(self.log.reporter()), Ok)?;
        self.calls.replace(Some(calls.clone()));
        Ok(calls)
    }
}
