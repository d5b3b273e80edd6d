//! Notices a node that is stuck behind another. It would accept our blocks, and they would earn nothing.

use std::convert::Infallible;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, bail};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::time::{sleep, timeout};

use super::calls::{BlockHash, Place};
use super::node::Node;
use super::outbox::Outbox;
use crate::engine::Job;

const CHECK_PERIOD: Duration = Duration::from_secs(10);
/// Each new block puts a node behind for a moment, so one check proves nothing.
const CHECKS_IN_A_ROW: u32 = 3;
const MAX_CHECK_TIME: Duration = Duration::from_secs(3);

/// Ends once the node has been behind for too long.
pub async fn watch<J: Job>(node: &Rc<Node>, outbox: &Outbox<J>) -> Result<Infallible> {
    let mut failures = 0;
    loop {
        sleep(CHECK_PERIOD).await;
        let outcome = check(node, outbox).await;
        failures = if outcome.is_ok() { 0 } else { failures + 1 };
        if failures == CHECKS_IN_A_ROW {
            outcome?;
        }
    }
}

/// Fails if another node's chain is longer than this one's, counted from a block that both have.
pub async fn check<J: Job>(node: &Rc<Node>, outbox: &Outbox<J>) -> Result<()> {
    let others = outbox.nodes().into_iter().filter(|other| !Rc::ptr_eq(other, node));
    let leads = others.map(async |other| Some((lead(node, &other).await?, other)));
    let mut leads = pin!(FuturesUnordered::from_iter(leads).filter_map(std::future::ready));
    if let Ok(Some((blocks, other))) = timeout(MAX_CHECK_TIME, leads.next()).await {
        bail!("the node lags: the chain of {} is longer by {blocks}", other.name);
    }
    Ok(())
}

/// How many blocks `other` is ahead by, if it is known to be.
async fn lead(node: &Node, other: &Node) -> Option<u64> {
    let tip = node.tip.borrow().hash?;
    let (common, theirs) = match other.locate_hash(tip).await.ok()?? {
        Place::Under(theirs) => (tip, theirs),
        Place::OffChain | Place::Unknown => earlier_common_block(node, other).await?,
    };
    node.shared_tip.set(Some(common));
    if theirs == 0 {
        return None;
    }
    // The work may be old, or build below the tip on purpose, as Decred's can.
    let ours = depth(node, common).await.or((common == tip).then_some(0))?;
    theirs.checked_sub(ours).filter(|&blocks| blocks > 0)
}

/// With its depth on `other`. The node's tip may be a block of ours that it has not passed on, or on a fork.
async fn earlier_common_block(node: &Node, other: &Node) -> Option<(BlockHash, u64)> {
    if let Some(shared) = node.shared_tip.get()
        && let Some(theirs) = depth(other, shared).await
        // A restart may have cost the node that block.
        && depth(node, shared).await.is_some()
    {
        return Some((shared, theirs));
    }
    let settled = node.settled_block().await?;
    Some((settled, depth(other, settled).await?))
}

async fn depth(node: &Node, hash: BlockHash) -> Option<u64> {
    match node.locate_hash(hash).await {
        Ok(Some(Place::Under(blocks))) => Some(blocks),
        _ => None,
    }
}
