//! `getblocktemplate` and `submitblock`: we build the block, and choose whom it pays.

use std::cell::Cell;
use std::marker::PhantomData;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use futures_util::FutureExt;
use serde_json::{Value, json};

use super::block::{self, Payout};
use super::submit::is_too_late;
use super::template::Template;
use super::tip::{self, TipWatch};
use super::{Chain, mempool};
use crate::chains::bitcoin::merkle::Digest;
use crate::engine::{Goal, Index};
use crate::net::Rpc;
use crate::net::solo::{Work, WorkCalls, WorkUpdate, random_extranonce};
use crate::util::Misconfigured;

/// How often a template is refetched, for fresh time and transactions.
const LIFETIME: Duration = Duration::from_secs(30);
/// The same, where nothing else tells of a new tip.
const LIFETIME_UNWATCHED: Duration = Duration::from_secs(1);

pub struct Templates<C> {
    rpc: Rc<Rpc>,
    payout: Payout,
    tip_watch: TipWatch,
    /// The parent of the latest template.
    tip: Cell<Digest>,
    /// Whether the next template must hold what is in the mempool now. It outlasts a session.
    awaits_mempool: Rc<Cell<bool>>,
    /// Whether the node has checked a block proposal. One per session is enough.
    has_proposed: Cell<bool>,
    chain: PhantomData<C>,
}

/// The parameters of `getblocktemplate`, with the members in `more` added.
pub fn request<C: Chain>(more: &[(&str, &str)]) -> Value {
    let mut request = json!({ "rules": C::COIN.rules, "capabilities": ["coinbasevalue", "longpoll", "proposal"] });
    more.iter().for_each(|&(name, value)| request[name] = value.into());
    json!([request])
}

impl<C: Chain> Templates<C> {
    pub fn new(
        rpc: Rc<Rpc>,
        payout: Payout,
        tip_watch: TipWatch,
        awaits_mempool: Rc<Cell<bool>>,
    ) -> Self {
        Self {
            rpc,
            payout,
            tip_watch,
            tip: Cell::default(),
            awaits_mempool,
            has_proposed: Cell::new(false),
            chain: PhantomData,
        }
    }

    fn work(self: &Rc<Self>, template: Rc<Template>) -> Result<Work<C::Job>> {
        let redacted =
            |fault: anyhow::Error| Misconfigured(anyhow!(self.rpc.redact(&fault.to_string())));
        template.check_rules().map_err(redacted)?;
        template.check_payout(&self.payout.script).map_err(Misconfigured)?;
        let header = template.header();
        let extranonce = random_extranonce()?;
        let paying = |reward| {
            block::coinbase(&template, &self.payout, reward, extranonce, C::MIN_COINBASE_BYTES)
                .map_err(Misconfigured)
        };
        let coinbase = paying(C::reward(template.reward, &header, paying(0)?.size()))?;
        let transactions = coinbase.branch.concat();
        let (job, difficulty) = C::job(header, coinbase).context("the template is malformed")?;

        self.tip.set(template.parent());
        let update = self.update(&template);
        let unwatched = self.rpc.server().options.poll_interval.unwrap_or(LIFETIME_UNWATCHED);
        // Round the time, so that it alone makes a template count as new only once per `LIFETIME`.
        let era = header.with_time(header.time() / LIFETIME.as_secs() as u32);
        Ok(Work {
            content: era.bytes().iter().copied().chain(transactions).collect(),
            job: Arc::new(job),
            goal: Goal::Lowest,
            id: format!("height {}", template.height),
            difficulty,
            parent: template.parent(),
            lifetime: if update.is_some() { LIFETIME } else { unwatched },
            update,
            is_whole_block: true,
            encode: Box::new(move |winner| {
                encode::<C>(
                    &template,
                    winner.job(),
                    C::header_index(winner),
                    &winner.score().witness,
                )
            }),
        })
    }

    fn update(self: &Rc<Self>, template: &Template) -> Option<WorkUpdate<C::Job>> {
        let this = self.clone();
        match self.tip_watch {
            TipWatch::Poll => Some(
                async move { tip::until_new(&this.rpc, &this.tip).await.map(|()| None) }
                    .boxed_local(),
            ),
            TipWatch::LongPoll => {
                let params = request::<C>(&[("longpollid", template.long_poll_id.as_ref()?)]);
                let long_poll = async move {
                    let template = this.rpc.long_poll("", "getblocktemplate", params).await?.result;
                    this.work(Rc::new(template)).map(Some)
                };
                Some(long_poll.boxed_local())
            }
            TipWatch::None => None,
        }
    }

    /// Has the node check all of a block but its proof of work (BIP23), before any hashing is spent.
    async fn propose(&self, template: &Template, job: &C::Job) -> Result<()> {
        if !template.capabilities.iter().any(|capability| capability == "proposal") {
            return Ok(());
        }
        let params =
            request::<C>(&[("mode", "proposal"), ("data", &encode::<C>(template, job, 0, &[]))]);
        let reply = self.rpc.call::<Option<String>>("getblocktemplate", params).await;
        match reply.context("the node could not check our block")?.result {
            Some(reason) if !is_too_late(&reason) => {
                bail!("the node would refuse our blocks: {}", self.rpc.redact(&reason))
            }
            _ => Ok(()),
        }
    }
}

fn encode<C: Chain>(template: &Template, job: &C::Job, index: Index, witness: &[u8]) -> String {
    let headers = C::headers(job);
    let header = [&headers.header_at(index).bytes()[..], &C::header_tail(witness)].concat();
    hex::encode(block::assemble(template, &header, &headers.coinbase_at(index)))
}

impl<C: Chain> WorkCalls for Templates<C> {
    type Job = C::Job;

    async fn fetch(self: &Rc<Self>) -> Result<Work<C::Job>> {
        let fetch = async || Ok(self.rpc.call("getblocktemplate", request::<C>(&[])).await?.result);
        let template = Rc::new(match self.awaits_mempool.get() {
            true => mempool::fresh_template(&self.rpc, fetch).await?,
            false => fetch().await?,
        });
        self.awaits_mempool.set(false);
        let work = self.work(template.clone())?;
        if !self.has_proposed.get() {
            self.propose(&template, &work.job).await?;
            self.has_proposed.set(true);
        }
        Ok(work)
    }
}
