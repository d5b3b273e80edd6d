//! The blocks that have no verdict yet. Each is delivered by a task of its own, so that it holds up
//! neither new work nor another block.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::{oneshot, watch};
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::block_store::{BlockStore, Leftover};
use super::calls::{BlockHash, SavedBlock, Work};
use super::delivery::{Nodes, deliver};
use super::node::Node;
use super::offer::Block;
use crate::engine::{Goal, Job, Outcome, Reporter, Verdict, Verified};

/// How long a block without a verdict keeps the devices from making a rival on the same parent.
const RIVAL_DELAY: Duration = Duration::from_secs(5);
/// How long a saved block that only its maker can complete is kept, after other nodes refused it.
const KEPT_FOR_MAKER: Duration = Duration::from_secs(600);

const FAULT: &str = "block";

/// Reads a saved block's hex. None if it is not one of this miner's.
type ReadSaved = Box<dyn Fn(&str) -> Option<SavedBlock>>;

/// One for all of a miner's nodes. Dropping it ends the deliveries, and leaves their blocks saved.
pub struct Outbox<J: Job> {
    shared: Rc<Shared<J>>,
    read_saved: ReadSaved,
    is_store_checked: Cell<bool>,
    has_read_store: Cell<bool>,
    deliveries: RefCell<JoinSet<()>>,
}

/// What the deliveries need too.
struct Shared<J: Job> {
    store: Box<dyn BlockStore>,
    nodes: watch::Sender<Nodes>,
    pending: RefCell<Vec<Rc<Pending<J>>>>,
    last_verdict: watch::Sender<Option<LastVerdict>>,
}

struct Pending<J: Job> {
    block: Block,
    /// With the node that it was found for. None for a block of an earlier run, which is not counted.
    found: Option<(Verified<J>, Rc<Node>)>,
    /// False for a pool's block, after which the pool's work goes on.
    ends_work: bool,
    /// When it was found, or else when a node first gave work on its parent.
    rivals_held_from: Cell<Option<Instant>>,
    /// Why its maker has given no verdict.
    delay: RefCell<Option<String>>,
}

#[derive(Clone)]
pub struct LastVerdict {
    pub verdict: Verdict,
    pub parent: Option<BlockHash>,
    pub at: Instant,
}

impl<J: Job> Outbox<J> {
    pub fn new(
        store: impl BlockStore + 'static,
        read_saved: impl Fn(&str) -> Option<SavedBlock> + 'static,
    ) -> Rc<Self> {
        let shared = Shared {
            store: Box::new(store),
            nodes: watch::Sender::default(),
            pending: RefCell::default(),
            last_verdict: watch::Sender::default(),
        };
        Rc::new(Self {
            shared: Rc::new(shared),
            read_saved: Box::new(read_saved),
            is_store_checked: Cell::new(false),
            has_read_store: Cell::new(false),
            deliveries: RefCell::default(),
        })
    }

    /// Fails until blocks can be saved. A store that breaks later is no reason to stop mining.
    pub(super) fn check_store(&self) -> Result<()> {
        if !self.is_store_checked.get() {
            self.shared.store.check()?;
            self.is_store_checked.set(true);
        }
        Ok(())
    }

    pub(super) fn nodes(&self) -> Nodes {
        self.shared.nodes.borrow().clone()
    }

    /// The first node also starts the deliveries of what earlier runs have left.
    pub(super) fn add_node(&self, node: Rc<Node>) {
        let reporter = node.log.reporter().for_miner();
        self.shared.nodes.send_modify(|nodes| nodes.push(node));
        if !self.has_read_store.replace(true) {
            self.shared
                .store
                .leftovers()
                .into_iter()
                .for_each(|leftover| self.resend(leftover, &reporter));
        }
    }

    pub(super) fn remove_node(&self, node: &Rc<Node>) {
        self.shared.nodes.send_modify(|nodes| nodes.retain(|other| !Rc::ptr_eq(other, node)));
    }

    /// Takes a winner that is the block `name`. Its verdict comes on the channel.
    pub(super) fn add(
        &self,
        name: String,
        winner: Verified<J>,
        work: &Work<J>,
        maker: &Rc<Node>,
    ) -> oneshot::Receiver<Verdict> {
        let block = Block {
            name,
            hex: (work.encode)(&winner).into(),
            parent: Some(work.parent),
            is_whole: work.is_whole_block,
            maker: Some(maker.name.clone()),
            since: Instant::now(),
        };
        let reporter = maker.log.reporter().for_miner();
        self.shared.store.save(&block.name, block.hex.clone(), &reporter);
        let pending = Pending {
            rivals_held_from: Some(block.since).into(),
            block,
            found: Some((winner, maker.clone())),
            ends_work: work.goal == Goal::Lowest,
            delay: RefCell::default(),
        };
        let (sender, verdict) = oneshot::channel();
        self.spawn(pending, reporter, move |verdict| {
            let _ = sender.send(verdict.clone());
            true
        });
        verdict
    }

    fn resend(&self, Leftover { name, hex, age }: Leftover, reporter: &Reporter) {
        let Some(SavedBlock { parent, is_whole_block }) = (self.read_saved)(&hex) else { return };
        reporter.note(format!(
            "an earlier run saved block {name}; it goes to each node that knows its parent"
        ));
        let block = Block {
            name,
            hex: hex.into(),
            parent,
            is_whole: is_whole_block,
            maker: None,
            since: Instant::now(),
        };
        let pending = Pending {
            block,
            found: None,
            ends_work: true,
            rivals_held_from: Cell::new(None),
            delay: RefCell::default(),
        };
        let log = reporter.clone();
        self.spawn(pending, reporter.clone(), move |verdict| {
            log.note(match verdict {
                Verdict::Accepted => {
                    "the node accepted a block that an earlier run had saved".into()
                }
                Verdict::Rejected(why) | Verdict::Stale(why) => {
                    format!("the node refused a block that an earlier run had saved: {why}")
                }
            });
            *verdict == Verdict::Accepted || is_whole_block || age > KEPT_FOR_MAKER
        });
    }

    /// `on_verdict` returns whether the store is done with the block.
    fn spawn(
        &self,
        pending: Pending<J>,
        reporter: Reporter,
        on_verdict: impl FnOnce(&Verdict) -> bool + 'static,
    ) {
        let pending = Rc::new(pending);
        let shared = self.shared.clone();
        shared.pending.borrow_mut().push(pending.clone());
        let mut deliveries = self.deliveries.borrow_mut();
        while deliveries.try_join_next().is_some() {}
        deliveries.spawn_local(async move {
            let on_delay = |reason| shared.note_delay(&pending, reason, &reporter);
            let (verdict, judge) =
                deliver(&pending.block, shared.nodes.subscribe(), on_delay).await;
            shared.settle(&pending, verdict.clone(), &judge, &reporter);
            if on_verdict(&verdict) {
                shared.store.close(&pending.block.name, verdict == Verdict::Accepted, &reporter);
            }
        });
    }

    /// Changes with each verdict on a block that ends its work.
    pub(super) fn last_verdict(&self) -> watch::Receiver<Option<LastVerdict>> {
        self.shared.last_verdict.subscribe()
    }

    /// When the newest block that still lacks a verdict was found.
    pub(super) fn last_find(&self) -> Option<Instant> {
        let pending = self.shared.pending.borrow();
        let found = pending.iter().filter(|pending| pending.ends_work && pending.found.is_some());
        found.map(|pending| pending.block.since).max()
    }

    /// Whether work on this parent should wait, since a block of ours on it may yet be accepted.
    pub(super) fn holds_rivals(&self, parent: BlockHash) -> bool {
        let now = Instant::now();
        let holds = |pending: &Rc<Pending<J>>| {
            let from = pending.rivals_held_from.get().unwrap_or(now);
            pending.rivals_held_from.set(Some(from));
            now < from + RIVAL_DELAY
        };
        self.on_parent(parent).iter().filter(|pending| holds(pending)).count() > 0
    }

    /// Lets a rival have the places in `--blocks` of the blocks on this parent. Only one can win.
    pub(super) fn admit_rivals(&self, parent: BlockHash) {
        for pending in self.on_parent(parent) {
            pending.found.iter().for_each(|(winner, _)| winner.give_up_place());
        }
    }

    fn on_parent(&self, parent: BlockHash) -> Vec<Rc<Pending<J>>> {
        let pending = self.shared.pending.borrow();
        pending
            .iter()
            .filter(|pending| pending.ends_work && pending.block.parent == Some(parent))
            .cloned()
            .collect()
    }
}

impl<J: Job> Drop for Outbox<J> {
    fn drop(&mut self) {
        // After a reload, the next outbox finds these blocks in the store.
        for (_, maker) in
            self.shared.pending.take().iter().filter_map(|pending| pending.found.as_ref())
        {
            maker.log.reporter().for_miner().forget_fault(FAULT);
        }
    }
}

impl<J: Job> Shared<J> {
    fn note_delay(&self, pending: &Pending<J>, reason: String, reporter: &Reporter) {
        let Some((_, maker)) = pending.found.as_ref().filter(|_| pending.delay.borrow().is_none())
        else {
            return;
        };
        maker.log.record(Outcome::Silence(reason.clone()));
        pending.delay.replace(Some(reason));
        self.show_fault(reporter);
        self.store.announce(&pending.block.name, reporter);
    }

    fn settle(
        &self,
        pending: &Rc<Pending<J>>,
        verdict: Verdict,
        judge: &Node,
        reporter: &Reporter,
    ) {
        self.pending.borrow_mut().retain(|other| !Rc::ptr_eq(other, pending));
        if let Some((winner, maker)) = &pending.found {
            // A refusal is held against the node whose work it was.
            let log = if verdict == Verdict::Accepted { &judge.log } else { &maker.log };
            log.settle(winner, verdict.clone());
        }
        if pending.delay.borrow().is_some() {
            self.show_fault(reporter);
        }
        if pending.ends_work && (pending.found.is_some() || verdict == Verdict::Accepted) {
            let last = LastVerdict { verdict, parent: pending.block.parent, at: Instant::now() };
            self.last_verdict.send_replace(Some(last));
        }
    }

    fn show_fault(&self, reporter: &Reporter) {
        let reason =
            self.pending.borrow().iter().find_map(|pending| pending.delay.borrow().clone());
        reporter.set_fault(
            FAULT,
            reason.map(|reason| format!("a found block has no verdict yet: {reason}")),
        );
    }
}
