//! `getblocktemplate` and `submitblock`: we build the block, and choose whom it pays.

use std::cell::Cell;
use std::marker::PhantomData;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use futures_util::FutureExt;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::Chain;
use super::block::{self, Payout};
use super::template::Template;
use crate::engine::{Goal, Index, Verdict};
use crate::net::solo::{Submission, Work, WorkCalls, random_extranonce};
use crate::net::{Misconfigured, Refusal, Rpc};

/// For fresh time and transactions. A long poll reports a new tip at once.
const LIFETIME: Duration = Duration::from_secs(30);
const LIFETIME_WITHOUT_LONG_POLL: Duration = Duration::from_secs(1);
/// The errors by which a node judges the block itself: bad parameter, undecodable, invalid.
const JUDGING_CODES: [i64; 4] = [-8, -22, -25, -26];
/// How the reasons start when only the tip has moved.
const TOO_LATE: [&str; 5] =
    ["inconclusive", "duplicate-inconclusive", "stale", "bad-prevblk", "prev-blk"];

pub struct Templates<C> {
    rpc: Rc<Rpc>,
    payout: Payout,
    /// A session needs only one proposal.
    has_proposed: Cell<bool>,
    chain: PhantomData<C>,
}

/// The parameters that ask for a template, with one more member if given.
pub fn request<C: Chain>(more: &[(&str, &str)]) -> Value {
    let mut request = json!({ "rules": C::COIN.rules, "capabilities": ["coinbasevalue", "longpoll", "proposal"] });
    more.iter().for_each(|&(name, value)| request[name] = value.into());
    json!([request])
}

impl<C: Chain> Templates<C> {
    pub fn new(rpc: Rc<Rpc>, payout: Payout) -> Self {
        Self { rpc, payout, has_proposed: Cell::new(false), chain: PhantomData }
    }

    fn work(self: &Rc<Self>, template: Rc<Template>) -> Result<Work<C::Job>> {
        let redacted =
            |fault: anyhow::Error| Misconfigured(anyhow!(self.rpc.redact(&fault.to_string())));
        template.check_rules().map_err(redacted)?;
        let header = template.header();
        let extranonce = random_extranonce()?;
        let paying = |reward| {
            block::coinbase(&template, &self.payout, reward, extranonce).map_err(Misconfigured)
        };
        let coinbase = paying(C::reward(template.reward, &header, paying(0)?.size()))?;
        let transactions = coinbase.branch.concat();
        let (job, difficulty) = C::job(header, coinbase).context("the template is malformed")?;

        let news = template.long_poll_id.as_ref().map(|id| {
            let (this, params) = (self.clone(), request::<C>(&[("longpollid", id)]));
            async move {
                let template = this.rpc.long_poll("", "getblocktemplate", params).await?.result;
                this.work(Rc::new(template)).map(Some)
            }
            .boxed_local()
        });
        // Time alone is a reason for new work only now and then.
        let era = header.with_time(header.time() / LIFETIME.as_secs() as u32);
        Ok(Work {
            content: era.bytes().iter().copied().chain(transactions).collect(),
            job: Arc::new(job),
            goal: Goal::Lowest,
            id: format!("height {}", template.height),
            difficulty,
            parent: template.parent(),
            lifetime: if news.is_some() { LIFETIME } else { LIFETIME_WITHOUT_LONG_POLL },
            news,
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

    /// Has the node check all of a block but its work (BIP23), before any is spent on it.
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

fn is_too_late(reason: &str) -> bool {
    TOO_LATE.iter().any(|start| reason.starts_with(start))
}

fn encode<C: Chain>(template: &Template, job: &C::Job, index: Index, witness: &[u8]) -> String {
    let headers = C::headers(job);
    let header = [&headers.header_at(index).bytes()[..], &C::header_tail(witness)].concat();
    hex::encode(block::assemble(template, &header, &headers.coinbase_at(index)))
}

impl<C: Chain> WorkCalls for Templates<C> {
    type Job = C::Job;

    const SUBMITS_WHOLE_BLOCKS: bool = true;

    async fn fetch(self: &Rc<Self>) -> Result<Work<C::Job>> {
        let template: Rc<Template> =
            Rc::new(self.rpc.call("getblocktemplate", request::<C>(&[])).await?.result);
        let work = self.work(template.clone())?;
        if !self.has_proposed.get() {
            self.propose(&template, &work.job).await?;
            self.has_proposed.set(true);
        }
        Ok(work)
    }

    async fn submit(&self, Submission { hex, is_repeat, .. }: Submission<'_>) -> Result<Verdict> {
        let reason = match self.rpc.call::<Box<RawValue>>("submitblock", json!([hex])).await {
            // Any other answer is a verdict too, or the block would be sent for ever.
            Ok(reply) => Some(reply.result.get().trim_matches('"'))
                .filter(|answer| !["null", "true"].contains(answer))
                .map(|reason| self.rpc.redact(reason)),
            Err(error) => match Refusal::of(&error) {
                Some(refusal) if JUDGING_CODES.contains(&refusal.code) => {
                    Some(refusal.message.clone())
                }
                _ => return Err(error),
            },
        };
        Ok(match reason {
            None => Verdict::Accepted,
            Some(reason) if reason == "duplicate" && is_repeat => Verdict::Accepted,
            Some(reason) if is_too_late(&reason) => Verdict::Stale(reason),
            Some(reason) => Verdict::Rejected(reason),
        })
    }

    fn may_resend(&self, hex: &str, parent: &[u8; 32]) -> bool {
        hex.get(8..72) == Some(&hex::encode(parent))
            && hex.contains(&hex::encode(&self.payout.script))
    }
}
