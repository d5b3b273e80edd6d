//! `eth_getWork` over HTTP, for a node or a pool.

use std::cell::{Cell, RefCell};
use std::convert::Infallible;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::offers::Offers;
use crate::chains::common::SoloSettings;
use crate::chains::dag::epoch::Hash;
use crate::chains::dag::job::{Job, scale};
use crate::chains::dag::offer::{JobMaker, Offer};
use crate::chains::dag::settings::reports_rate;
use crate::chains::dag::wire;
use crate::chains::dag::wire::POLL_INTERVAL;
use crate::engine::{Event, Goal, Reporter, Verdict};
use crate::net::pool::Params;
use crate::net::solo::{
    BlockFolder, NoStore, Outbox, SavedBlock, SoloServer, Submission, SubmitCalls, Work, WorkCalls,
};
use crate::net::{Refusal, Rpc, Server, Source, Stalled};

/// How often the hash rate is reported. geth forgets it after 10 s.
const REPORT_PERIOD: Duration = Duration::from_secs(5);

const MAX_WORK_BYTES: usize = 1 << 20;

pub fn outbox(settings: &SoloSettings) -> Result<Rc<Outbox<Job>>> {
    Ok(Outbox::new(BlockFolder::new(settings.block_folder.join("ethash"))?, read_saved))
}

/// A solution names no parent, so the node decides: it accepts work of recent heights only.
pub fn read_saved(hex: &str) -> Option<SavedBlock> {
    (hex.split(' ').count() == 3).then_some(SavedBlock { parent: None, is_whole_block: false })
}

/// A pool has to be told whom to pay, and over HTTP that goes in the path.
fn is_node(server: &Server) -> bool {
    server.url.path.trim_matches('/').is_empty()
}

pub fn source(
    server: Server,
    offers: Offers,
    nodes_outbox: &Rc<Outbox<Job>>,
    block_interval: Duration,
) -> Box<dyn Source<Job>> {
    let name = server.to_string();
    let advice = offers.advice();
    let outbox =
        if is_node(&server) { nodes_outbox.clone() } else { Outbox::new(NoStore, |_| None) };
    let memory = Memory::new(offers);
    let open = Rc::new(move |reporter: &Reporter| {
        anyhow::Ok(Getwork::new(Rpc::new(&server, reporter)?, memory.clone(), reporter))
    });
    let open_for_session = open.clone();
    let open_calls = move |reporter: &Reporter| Ok(Rc::new(open(reporter)?) as Rc<dyn SubmitCalls>);
    SoloServer { name, outbox, open_calls: Rc::new(open_calls), block_interval, advice }.source(
        async move |solo, handle| solo.run(open_for_session(handle.reporter())?, handle).await,
    )
}

/// The state that is kept from one session to the next.
pub struct Memory {
    offers: RefCell<Offers>,
    rig_id: String,
    /// The header hash of the latest work.
    latest: Cell<Option<Hash>>,
}

impl Memory {
    pub fn new(offers: Offers) -> Rc<Self> {
        let rig_id = wire::random_rig_id();
        Rc::new(Self { offers: offers.into(), rig_id, latest: Cell::new(None) })
    }
}

pub struct Getwork {
    rpc: Rpc,
    is_node: bool,
    memory: Rc<Memory>,
    /// When this session last got different work.
    changed_at: Cell<Option<Instant>>,
    reporter: Reporter,
}

impl Getwork {
    pub fn new(rpc: Rpc, memory: Rc<Memory>, reporter: &Reporter) -> Self {
        Self {
            is_node: is_node(rpc.server()),
            rpc: rpc.version_2(),
            memory,
            changed_at: Cell::new(None),
            reporter: reporter.clone(),
        }
    }

    /// Reports the hash rate periodically, ignoring failures. Ends if the server lacks the call.
    async fn report_rates(&self) {
        // go-ethereum 1.9 has only the second spelling.
        for method in ["eth_submitHashrate", "eth_submitHashRate"] {
            loop {
                tokio::time::sleep(REPORT_PERIOD).await;
                let params = wire::rate_report(self.reporter.snapshot().rate, &self.memory.rig_id);
                let outcome = self.rpc.call::<IgnoredAny>(method, params).await;
                if outcome.is_err_and(|error| Refusal::is_unknown_method(&error)) {
                    break;
                }
            }
        }
    }

    async fn ask_verdict(&self, hex: &str) -> Result<Verdict> {
        let solution: Vec<_> = hex.split(' ').collect();
        let reason = match self
            .rpc
            .call::<Box<RawValue>>("eth_submitWork", Value::from(solution.clone()))
            .await
        {
            Ok(reply) if reply.result.get() == "true" => None,
            Ok(_) => Some("no reason given".into()),
            Err(error) => {
                Some(Refusal::of(&error).map(|refusal| refusal.message.clone()).ok_or(error)?)
            }
        };
        let is_latest =
            self.memory.latest.get().is_some_and(|header| solution[1] == wire::prefixed(&header));
        Ok(match reason {
            None => Verdict::Accepted,
            Some(reason) if is_latest && !reason.to_lowercase().contains("stale") => {
                Verdict::Rejected(reason)
            }
            Some(reason) => Verdict::Stale(reason),
        })
    }

    fn job(&self, offer: &Offer) -> Result<Arc<Job>> {
        let mut offers = self.memory.offers.borrow_mut();
        let job = offers.job(offer);
        offers.take_warning().into_iter().for_each(|text| self.reporter.warn(text));
        Ok(Arc::new(Job { block_target: self.is_node.then_some(offer.target), ..job? }))
    }
}

impl WorkCalls for Getwork {
    type Job = Job;

    /// After quick blocks, geth waits for the clock to catch up with their timestamps.
    const MAX_LAG: Duration = Duration::from_secs(5);

    async fn fetch(self: &Rc<Self>) -> Result<Work<Job>> {
        let answer: Box<RawValue> = self.rpc.call("eth_getWork", json!([])).await?.result;
        ensure!(answer.get().len() <= MAX_WORK_BYTES, "eth_getWork: the answer is over 1 MiB");
        let answer: Value = serde_json::from_str(answer.get())?;
        let offer = Offer::of_getwork(Params::of(&answer)).context("eth_getWork")?;
        let job = self.job(&offer)?;
        let options = &self.rpc.server().options;
        let is_same = self.memory.latest.replace(Some(offer.header)) == Some(offer.header);
        match self.changed_at.get() {
            Some(time) if is_same => {
                ensure!(time.elapsed() < options.work_timeout, Stalled::new(options))
            }
            earlier => {
                self.changed_at.set(Some(Instant::now()));
                if earlier.is_none() {
                    self.reporter
                        .announce(Event::Connected { server: self.rpc.server().to_string() });
                }
            }
        }
        let mut parent = offer.header;
        if let Some(height) = offer.height {
            parent = bytemuck::must_cast([height; 4]);
        }
        Ok(Work {
            job,
            goal: if self.is_node { Goal::Lowest } else { Goal::Every },
            id: offer.height.map_or_else(
                || wire::short_name(&offer.header),
                |height| format!("height {height}"),
            ),
            difficulty: scale().difficulty_of(offer.target),
            parent,
            content: format!("{offer:?}").into(),
            lifetime: options.poll_interval.unwrap_or(POLL_INTERVAL),
            update: None,
            is_whole_block: false,
            encode: Box::new(|winner| wire::solution(winner).join(" ")),
        })
    }

    async fn alongside(&self) -> Infallible {
        if reports_rate(&self.rpc.server().options) {
            self.report_rates().await;
        }
        std::future::pending().await
    }
}

impl SubmitCalls for Getwork {
    fn submit<'a>(&'a self, submission: Submission<'a>) -> LocalBoxFuture<'a, Result<Verdict>> {
        self.ask_verdict(submission.hex).boxed_local()
    }
}
