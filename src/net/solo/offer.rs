//! Offers one block to one node, again and again.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use super::calls::{BlockHash, Place, Submission};
use super::node::{Node, Tip};
use crate::engine::Verdict;

/// A block's maker usually takes it at once, and then passes it on by itself.
const MAKERS_HEAD_START: Duration = Duration::from_millis(200);
/// Between these, the pause after an attempt is a tenth of the block's age.
const MIN_PAUSE: Duration = Duration::from_millis(50);
const MAX_PAUSE: Duration = Duration::from_secs(30);
/// With so many blocks on its parent a block earns nothing, not even as an uncle on Ethash.
const LEFT_BEHIND_DEPTH: u64 = 7;

pub struct Block {
    pub name: String,
    pub hex: Arc<str>,
    /// None if it was saved in a form that does not tell.
    pub parent: Option<BlockHash>,
    pub is_whole: bool,
    /// The name of the node whose work it solves. None for a block of an earlier run.
    pub maker: Option<String>,
    /// When this run found it, or read it.
    pub since: Instant,
}

impl Block {
    pub fn is_made_by(&self, node: &Node) -> bool {
        self.maker.as_ref() == Some(&node.name)
    }
}

pub enum Answer {
    /// From a node that knows the block's parent.
    Verdict(Verdict),
    LeftBehind,
    /// The node lags, or is on another chain.
    LacksParent,
}

pub struct Offer {
    pub node: Rc<Node>,
    tip: watch::Receiver<Tip>,
    is_repeat: bool,
    /// The count of the node's tips when it last gave work on the block's parent.
    parent_seen_at: Option<u64>,
}

impl Offer {
    pub fn new(node: Rc<Node>, block: &Block) -> Self {
        let tip = node.tip.subscribe();
        let parent_seen_at = block.is_made_by(&node).then(|| tip.borrow().count);
        Self { node, tip, is_repeat: false, parent_seen_at }
    }

    /// Makes the next attempt, when it is due.
    pub async fn attempt(mut self, block: &Block) -> (Self, Result<Answer>) {
        if self.is_repeat {
            sleep(MIN_PAUSE).await;
            let pause = (block.since.elapsed() / 10).min(MAX_PAUSE);
            let _ = timeout(pause.saturating_sub(MIN_PAUSE), self.tip.changed()).await;
        } else if block.maker.is_some() && !block.is_made_by(&self.node) {
            sleep(MAKERS_HEAD_START).await;
        }
        let answer = self.ask(block).await;
        self.is_repeat = true;
        (self, answer)
    }

    async fn ask(&mut self, block: &Block) -> Result<Answer> {
        let tip = *self.tip.borrow_and_update();
        if tip.hash.is_some() && tip.hash == block.parent {
            self.parent_seen_at = Some(tip.count);
        }
        let node = &self.node;
        let submit = || node.submit(Submission { hex: &block.hex, is_whole_block: block.is_whole });
        let Some(parent) = block.parent.filter(|_| self.is_repeat || !block.is_made_by(node))
        else {
            return submit().await.map(Answer::Verdict);
        };
        // The block may have arrived by another way, or without our hearing the answer.
        let own_place = node.locate(&block.name).await?;
        if let Some(Place::Under(_)) = own_place {
            return Ok(Answer::Verdict(Verdict::Accepted));
        }
        let seen_place = self.parent_seen_at.map(|count| Place::Under(tip.count - count));
        let parents_place = node.locate_hash(parent).await?.or(seen_place);
        let verdict = match parents_place {
            Some(Place::Under(LEFT_BEHIND_DEPTH..)) => return Ok(Answer::LeftBehind),
            Some(Place::Unknown) => return Ok(Answer::LacksParent),
            None if !block.is_whole => return Ok(Answer::LacksParent),
            _ => submit().await?,
        };
        Ok(match verdict {
            // Nodes call a block a duplicate even if it has lost its race.
            Verdict::Accepted
                if own_place == Some(Place::OffChain)
                    && node.locate(&block.name).await? == own_place =>
            {
                Answer::Verdict(Verdict::Stale("another block has taken its place".into()))
            }
            Verdict::Rejected(_) | Verdict::Stale(_) if parents_place.is_none() => {
                Answer::LacksParent
            }
            verdict => Answer::Verdict(verdict),
        })
    }
}
