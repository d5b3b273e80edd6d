//! Takes one block to every node that might accept it, and decides when it may be given up.

use std::rc::Rc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use super::node::Node;
use super::offer::{Answer, Block, Offer};
use crate::engine::Verdict;

/// How long a whole block that another node has refused still waits for its maker.
const MAX_WAIT_FOR_MAKER: Duration = Duration::from_secs(60);

pub type Nodes = Vec<Rc<Node>>;

/// The refusal that will be the block's verdict, unless some node accepts it.
struct Refusal {
    verdict: Verdict,
    judge: Rc<Node>,
    at: Instant,
    /// It is the maker's, or the chain has left the block behind.
    is_decisive: bool,
}

fn has(nodes: &[Rc<Node>], node: &Rc<Node>) -> bool {
    nodes.iter().any(|other| Rc::ptr_eq(other, node))
}

/// Only its maker can complete a block that is not whole. If that is not known, any node may be it.
fn takers(block: &Block, nodes: &Nodes) -> Nodes {
    let is_for_all = block.is_whole || !nodes.iter().any(|node| block.is_made_by(node));
    nodes.iter().filter(|node| is_for_all || block.is_made_by(node)).cloned().collect()
}

/// Returns the verdict, and the node that gave it. `on_delay` hears why the maker gave none.
pub async fn deliver(
    block: &Block,
    mut nodes: watch::Receiver<Nodes>,
    mut on_delay: impl FnMut(String),
) -> (Verdict, Rc<Node>) {
    let mut attempts = FuturesUnordered::new();
    let mut offered = Nodes::new();
    let mut tried = Nodes::new();
    let mut refused = Nodes::new();
    let mut refusal: Option<Refusal> = None;
    loop {
        let takers = takers(block, &nodes.borrow_and_update());
        for node in &takers {
            if !has(&offered, node) {
                offered.push(node.clone());
                attempts.push(Offer::new(node.clone(), block).attempt(block));
            }
        }
        let covers_takers = |nodes: &Nodes| takers.iter().all(|node| has(nodes, node));
        let give_up_at = refusal.as_ref().and_then(|refusal| {
            let is_final =
                covers_takers(&refused) || (refusal.is_decisive && covers_takers(&tried));
            let waited = block.is_whole.then(|| refusal.at + MAX_WAIT_FOR_MAKER);
            is_final.then_some(refusal.at).or(waited)
        });
        if let Some(last) =
            refusal.take_if(|_| give_up_at.is_some_and(|time| time <= Instant::now()))
        {
            return (last.verdict, last.judge);
        }
        let (offer, answer) = tokio::select! {
            biased;
            Some(attempt) = attempts.next() => attempt,
            () = sleep_until(give_up_at.unwrap_or(block.since)), if give_up_at.is_some() => continue,
            Ok(()) = nodes.changed() => continue,
        };
        let node = offer.node.clone();
        let is_maker = block.is_made_by(&node);
        if !has(&tried, &node) {
            tried.push(node.clone());
        }
        let (verdict, is_decisive) = match answer {
            Ok(Answer::Verdict(Verdict::Accepted)) => return (Verdict::Accepted, node),
            Ok(Answer::Verdict(verdict)) => (verdict, is_maker),
            Ok(Answer::LeftBehind) => (Verdict::Stale("the chain has left it behind".into()), true),
            unjudged => {
                if is_maker {
                    on_delay(unjudged.map_or_else(
                        |error| format!("{error:#}"),
                        |_| "the node lacks its parent".into(),
                    ));
                }
                // A node that a reload has taken away is tried no more.
                if has(&nodes.borrow(), &node) {
                    attempts.push(offer.attempt(block));
                }
                continue;
            }
        };
        refused.push(node.clone());
        if refusal.as_ref().is_none_or(|earlier| is_decisive && !earlier.is_decisive) {
            refusal = Some(Refusal { verdict, judge: node, at: Instant::now(), is_decisive });
        }
    }
}
