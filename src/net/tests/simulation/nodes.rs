//! Nodes that lag, restart, answer errors or sit on another chain, and the fate of each found block.

use std::cell::{Cell, RefCell, RefMut};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use tokio::time::{Instant, sleep};

use super::chain::Chain;
use super::puzzle::{Puzzle, hash, name};
use super::servers::{Servers, Tally};
use crate::engine::{Goal, Reporter, Verdict};
use crate::net::Source;
use crate::net::solo::{
    BlockStore, Leftover, Outbox, Place, SavedBlock, SoloServer, Submission, SubmitCalls, Work,
    WorkCalls,
};
use crate::util::Misconfigured;

const TIMEOUT: Duration = Duration::from_secs(15);
const LATENCY: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, PartialEq)]
enum Behaviour {
    Good,
    Down,
    /// It hears of no block and passes none on, and may have lost its last few.
    Lags,
    OnAnotherChain,
    /// Its work makes blocks that no node takes.
    GivesBadWork,
    RejectsBlocks,
    FailsOnBlocks,
    HangsOnBlocks,
    LosesAnswers,
}

struct Node {
    behaviour: Behaviour,
    since: Instant,
    /// Its view, while that is not the network's.
    own_chain: Option<Chain>,
}

struct Found {
    parent: u64,
    is_valid: bool,
    at: Instant,
    is_saved: bool,
    /// A node that knows its parent has accepted or refused it.
    is_judged: bool,
    /// Since when a good node would have taken it.
    takeable_since: Option<Instant>,
}

pub struct Nodes {
    nodes: Vec<RefCell<Node>>,
    network: RefCell<Chain>,
    found: RefCell<BTreeMap<u64, Found>>,
    /// The ticks for each block of other miners, on average. None if there are none.
    ticks_per_block: Option<u32>,
    miner_started: Cell<Instant>,
    find_time: Duration,
    last_number: Rc<Cell<u64>>,
    tally: Rc<Tally>,
}

impl Nodes {
    pub fn new(count: usize, last_number: Rc<Cell<u64>>, tally: Rc<Tally>) -> Self {
        let node = || Node { behaviour: Behaviour::Good, since: Instant::now(), own_chain: None };
        Self {
            nodes: (0..count).map(|_| node().into()).collect(),
            network: Chain::new().into(),
            found: RefCell::default(),
            ticks_per_block: fastrand::bool().then(|| fastrand::u32(20..80)),
            miner_started: Instant::now().into(),
            find_time: Duration::from_secs(fastrand::u64(20..40)),
            last_number,
            tally,
        }
    }

    fn behaviour(&self, server: usize) -> Behaviour {
        self.nodes[server].borrow().behaviour
    }

    fn chain(&self, server: usize) -> RefMut<'_, Chain> {
        let own =
            RefMut::filter_map(self.nodes[server].borrow_mut(), |node| node.own_chain.as_mut());
        own.unwrap_or_else(|_| self.network.borrow_mut())
    }

    fn judge(&self, server: usize, block: u64) -> Result<Verdict> {
        let behaviour = self.behaviour(server);
        let mut all_found = self.found.borrow_mut();
        let found = all_found.get_mut(&block).unwrap();
        let mut chain = self.chain(server);
        ensure!(
            behaviour != Behaviour::OnAnotherChain && chain.knows(found.parent),
            "prev-blk-not-found"
        );
        found.is_judged = true;
        if !found.is_valid || behaviour == Behaviour::RejectsBlocks {
            return Ok(Verdict::Rejected("bad".into()));
        }
        let is_duplicate = chain.knows(block);
        chain.add(block, found.parent);
        if chain.tip == block && !is_duplicate {
            self.tally.count(match found.at {
                at if at < self.miner_started.get() => "a saved block is accepted",
                at if at.elapsed() > Duration::from_secs(1) => "a block is accepted late",
                _ => "a block is accepted",
            });
        }
        Ok(if is_duplicate || chain.tip == block {
            Verdict::Accepted
        } else {
            Verdict::Stale("inconclusive".into())
        })
    }
}

impl Servers for Nodes {
    fn find_time(&self) -> Duration {
        self.find_time
    }

    /// Three rejected blocks and one more when it is tried again, or for a node that lags, three checks.
    fn max_waste(&self, _: usize) -> Duration {
        4 * self.find_time + Duration::from_secs(45)
    }

    fn start_miner(self: Rc<Self>) -> Box<dyn Fn(usize) -> Box<dyn Source<Puzzle>>> {
        self.miner_started.set(Instant::now());
        let found = self.clone();
        let outbox = Outbox::new(Store(self.clone()), move |hex| {
            let parent = found.found.borrow()[&hex.parse().unwrap()].parent;
            Some(SavedBlock { parent: Some(hash(parent)), is_whole_block: true })
        });
        Box::new(move |server| {
            let calls = Calls { nodes: self.clone(), server };
            let submitter = calls.clone();
            let solo_server = SoloServer {
                name: server.to_string(),
                outbox: outbox.clone(),
                open_calls: Rc::new(move |_| Ok(Rc::new(submitter.clone()))),
                block_interval: Duration::ZERO,
                advice: String::new(),
            };
            solo_server.source(async move |solo, handle| solo.run(calls.clone(), handle).await)
        })
    }

    fn change(&self, server: usize, is_good: bool) {
        use Behaviour::*;
        let bad = [
            Down,
            Down,
            Lags,
            Lags,
            OnAnotherChain,
            GivesBadWork,
            RejectsBlocks,
            FailsOnBlocks,
            FailsOnBlocks,
            HangsOnBlocks,
            LosesAnswers,
        ];
        let behaviour = if is_good { Good } else { fastrand::choice(bad).unwrap() };
        let mut network = self.network.borrow_mut();
        let mut node = self.nodes[server].borrow_mut();
        node.own_chain.iter().for_each(|own| network.learn_from(own));
        let own_chain = (behaviour == Lags).then(|| network.without_last(fastrand::usize(..3)));
        *node = Node { behaviour, since: Instant::now(), own_chain };
    }

    fn is_good(&self, server: usize) -> bool {
        self.behaviour(server) == Behaviour::Good
    }

    fn is_dead_end(&self, server: usize) -> bool {
        let height = self.chain(server).height();
        self.behaviour(server) == Behaviour::GivesBadWork || height < self.network.borrow().height()
    }

    fn tick(&self) {
        let mut network = self.network.borrow_mut();
        if self.ticks_per_block.is_some_and(|ticks| fastrand::u32(..ticks) == 0) {
            self.last_number.update(|number| number + 1);
            let tip = network.tip;
            network.add(self.last_number.get(), tip);
        }
        // A call that began before the node turned good may hang until its timeout.
        let is_ready = |node: &RefCell<Node>| {
            node.borrow().behaviour == Behaviour::Good && node.borrow().since.elapsed() > TIMEOUT
        };
        let has_taker = self.nodes.iter().any(is_ready);
        for (block, found) in self.found.borrow_mut().iter_mut() {
            let is_takeable =
                has_taker && found.is_valid && !found.is_judged && found.parent == network.tip;
            found.takeable_since =
                is_takeable.then(|| found.takeable_since.unwrap_or_else(Instant::now));
            let waited = found
                .takeable_since
                .map_or(Duration::ZERO, |since| since.max(self.miner_started.get()).elapsed());
            assert!(
                waited < Duration::from_secs(2) + found.at.elapsed() / 10,
                "block {block} is lost"
            );
        }
    }

    fn assert_settled(&self) {
        let network = self.network.borrow();
        for (block, found) in self.found.borrow().iter() {
            let is_recent = found.at.elapsed() < Duration::from_secs(5);
            assert!(
                is_recent || !found.is_saved,
                "block {block} on {:?} has no verdict",
                network.locate(found.parent)
            );
        }
    }
}

/// It outlasts a miner, as a disk does.
struct Store(Rc<Nodes>);

fn number(name: &str) -> u64 {
    u64::from_str_radix(name, 16).unwrap()
}

impl BlockStore for Store {
    fn check(&self) -> Result<()> {
        Ok(())
    }

    fn leftovers(&self) -> Vec<Leftover> {
        let found = self.0.found.borrow();
        let saved = found.iter().filter(|(_, found)| found.is_saved);
        saved
            .map(|(&block, found)| Leftover {
                name: name(block),
                hex: block.to_string(),
                age: found.at.elapsed(),
            })
            .collect()
    }

    fn save(&self, name: &str, _: Arc<str>, _: &Reporter) {
        self.0.found.borrow_mut().get_mut(&number(name)).unwrap().is_saved = true;
    }

    fn announce(&self, _: &str, _: &Reporter) {
        self.0.tally.count("a block's maker gives no verdict");
    }

    fn close(&self, name: &str, is_accepted: bool, _: &Reporter) {
        let nodes = &self.0;
        let mut all_found = nodes.found.borrow_mut();
        let found = all_found.get_mut(&number(name)).unwrap();
        found.is_saved = false;
        if !found.is_judged {
            assert!(!is_accepted, "block {name} counts as accepted, and no node has it");
            assert_ne!(nodes.network.borrow().tip, found.parent, "block {name} is given up");
            nodes.tally.count("a block is left behind");
        }
    }
}

#[derive(Clone)]
struct Calls {
    nodes: Rc<Nodes>,
    server: usize,
}

impl Calls {
    async fn reach(&self) -> Result<Behaviour> {
        sleep(LATENCY).await;
        let behaviour = self.nodes.behaviour(self.server);
        ensure!(behaviour != Behaviour::Down, "could not connect");
        Ok(behaviour)
    }
}

impl WorkCalls for Calls {
    type Job = Puzzle;

    async fn fetch(self: &Rc<Self>) -> Result<Work<Puzzle>> {
        let behaviour = self.reach().await?;
        ensure!(behaviour != Behaviour::OnAnotherChain, Misconfigured(anyhow!("another chain")));
        let parent = self.nodes.chain(self.server).tip;
        let is_valid = behaviour != Behaviour::GivesBadWork;
        let nodes = self.nodes.clone();
        Ok(Work {
            job: Arc::new(Puzzle { server: self.server, is_block: true }),
            goal: Goal::Lowest,
            id: String::new(),
            difficulty: 1.0,
            parent: hash(parent),
            content: format!("{parent} {is_valid}").into(),
            lifetime: Duration::from_secs(1),
            update: None,
            is_whole_block: true,
            encode: Box::new(move |winner| {
                let block = *winner.proof() as u64;
                let found = Found {
                    parent,
                    is_valid,
                    at: Instant::now(),
                    is_saved: false,
                    is_judged: false,
                    takeable_since: None,
                };
                nodes.found.borrow_mut().insert(block, found);
                block.to_string()
            }),
        })
    }
}

impl SubmitCalls for Calls {
    fn submit<'a>(&'a self, submission: Submission<'a>) -> LocalBoxFuture<'a, Result<Verdict>> {
        async move {
            let judge = || self.nodes.judge(self.server, submission.hex.parse().unwrap());
            match self.reach().await? {
                Behaviour::FailsOnBlocks => bail!("error -1"),
                Behaviour::HangsOnBlocks => sleep(TIMEOUT - LATENCY).await,
                Behaviour::LosesAnswers => drop(judge()),
                _ => return judge(),
            }
            bail!("no answer in time")
        }
        .boxed_local()
    }

    fn locate<'a>(&'a self, name: &'a str) -> LocalBoxFuture<'a, Result<Option<Place>>> {
        async move {
            Ok(Some(match self.reach().await? {
                Behaviour::OnAnotherChain => Place::Unknown,
                _ => self.nodes.chain(self.server).locate(number(name)),
            }))
        }
        .boxed_local()
    }

    fn settled_block(&self) -> LocalBoxFuture<'_, Result<Option<String>>> {
        async { self.reach().await.map(|_| Some(name(0))) }.boxed_local()
    }
}
