//! `eth_getWork` over HTTP, for a node or a pool.

use std::cell::{Cell, RefCell};
use std::convert::Infallible;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::epoch::Hash;
use super::job::{Job, scale};
use super::offers::{Offer, Offers};
use super::{POLL_INTERVAL, wire};
use crate::chains::SourceOptions;
use crate::engine::{Event, Goal, Reporter, Verdict};
use crate::net::solo::{self, Submission, Work, WorkCalls};
use crate::net::stratum::Params;
use crate::net::{self, Refusal, Rejections, Rpc, Server, Source, Stalled};

/// geth forgets a rate after 10 s.
const REPORT_PERIOD: Duration = Duration::from_secs(5);

const LONGEST_WORK: usize = 1 << 20;

pub fn source(server: Server, offers: Offers, options: &SourceOptions) -> Box<dyn Source<Job>> {
    let (name, net) = (server.to_string(), options.net.clone());
    let memory = Memory::new(offers);
    let connect =
        async move |reporter: &Reporter| Getwork::new(&server, &net, memory.clone(), reporter);
    solo::source(name, options.block_folder.join("ethash"), options.block_interval, connect)
}

/// What outlasts a session.
struct Memory {
    offers: RefCell<Offers>,
    rejections: RefCell<Rejections>,
    rig_id: String,
}

impl Memory {
    fn new(offers: Offers) -> Rc<Self> {
        let rig_id = wire::random_rig_id();
        Rc::new(Self { offers: offers.into(), rejections: RefCell::default(), rig_id })
    }
}

struct Getwork {
    rpc: Rpc,
    is_node: bool,
    name: String,
    options: net::Options,
    memory: Rc<Memory>,
    /// The header hash of the latest work.
    latest: Cell<Option<Hash>>,
    changed_at: Cell<Instant>,
    reporter: Reporter,
}

#[cfg(any(test, fuzzing))]
pub fn scripted(node: &net::Scripted, offers: Offers) -> impl WorkCalls<Job = Job> + use<> {
    Getwork::new(&node.server, &node.options, Memory::new(offers), &node.reporter).unwrap()
}

impl Getwork {
    fn new(
        server: &Server,
        options: &net::Options,
        memory: Rc<Memory>,
        reporter: &Reporter,
    ) -> Result<Self> {
        Ok(Self {
            rpc: Rpc::new(server, None, Default::default(), options, reporter)?.version_2(),
            // A pool has to be told whom to pay, and over HTTP that goes in the path.
            is_node: server.path.trim_matches('/').is_empty(),
            name: server.to_string(),
            options: options.clone(),
            memory,
            latest: Cell::new(None),
            changed_at: Cell::new(Instant::now()),
            reporter: reporter.clone(),
        })
    }

    /// Ends if the server does not know the call. A report that fails harms nothing.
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

    fn job(&self, offer: &Offer) -> Result<Arc<Job>> {
        let mut offers = self.memory.offers.borrow_mut();
        let job = offers.job(offer, self.is_node);
        offers.take_warning().into_iter().for_each(|text| self.reporter.warn(text));
        job
    }
}

impl WorkCalls for Getwork {
    type Job = Job;

    /// After quick blocks, geth waits for the clock to catch up with their timestamps.
    const LONGEST_LAG: Duration = Duration::from_secs(5);

    async fn fetch(self: &Rc<Self>) -> Result<Work<Job>> {
        let answer: Box<RawValue> = self.rpc.call("eth_getWork", json!([])).await?.result;
        ensure!(answer.get().len() <= LONGEST_WORK, "eth_getWork: the answer is over 1 MiB");
        let answer: Value = serde_json::from_str(answer.get())?;
        let offer = Offer::of_getwork(Params::of(&answer)).context("eth_getWork")?;
        let job = self.job(&offer)?;
        let earlier = self.latest.replace(Some(offer.header));
        if earlier != Some(offer.header) {
            self.changed_at.set(Instant::now());
        } else if self.changed_at.get().elapsed() >= self.options.work_timeout {
            return Err(Stalled::new(&self.options).into());
        }
        if earlier.is_none() {
            self.reporter.announce(Event::Connected { server: self.name.clone() });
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
            lifetime: self.options.poll_interval.unwrap_or(POLL_INTERVAL),
            news: None,
            encode: Box::new(|winner| wire::solution(winner).join(" ")),
        })
    }

    async fn submit(&self, submission: Submission<'_>) -> Result<Verdict> {
        let solution: Vec<_> = submission.hex.split(' ').collect();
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
            self.latest.get().is_some_and(|header| solution[1] == wire::prefixed(&header));
        let verdict = match reason {
            None => Verdict::Accepted,
            Some(reason) if is_latest && !reason.to_lowercase().contains("stale") => {
                Verdict::Rejected(reason)
            }
            Some(reason) => Verdict::Stale(reason),
        };
        let advice = || self.memory.offers.borrow().advice();
        let warning = self.memory.rejections.borrow_mut().hear(&verdict, advice);
        warning.into_iter().for_each(|text| self.reporter.warn(text));
        Ok(verdict)
    }

    /// A solution names no parent. A node keeps its work for some heights, and refuses any other.
    fn may_resend(&self, hex: &str, _parent: &[u8; 32]) -> bool {
        self.is_node && hex.split(' ').count() == 3
    }

    async fn alongside(&self) -> Infallible {
        if self.options.report_rate {
            self.report_rates().await;
        }
        std::future::pending().await
    }
}
