//! Solo mining for Ravencoin, Evrmore and Firo. The node builds the block, and takes its seal through
//! `pprpcsb`.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, Result, anyhow, bail};
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;

use super::offers::Offers;
use crate::chains::common::SoloSettings;
use crate::chains::common::locate::{locate, settled_block};
use crate::chains::common::target::Target;
use crate::chains::dag::epoch::Hash;
use crate::chains::dag::job::{Extranonce, Job, scale};
use crate::chains::dag::offer::{JobMaker, Offer};
use crate::chains::dag::wire::{self, POLL_INTERVAL};
use crate::engine::{Event, Goal, Reporter, Verdict, Verified};
use crate::net::solo::{
    BlockFolder, Outbox, Place, SavedBlock, SoloServer, Submission, SubmitCalls, Work, WorkCalls,
};
use crate::net::{Refusal, Rpc, Server, Source};
use crate::reference::bitcoin::sha256d;
use crate::util::Misconfigured;

/// RPC errors that are a verdict on the seal: a bad parameter, a hash above the target, an invalid block.
const JUDGING_CODES: [i64; 4] = [-32602, -8, -22, -25];
/// The part of a block's header that its header hash covers. The nonce follows.
const HASHED_BYTES: usize = 80;

pub fn outbox(name: &str, settings: &SoloSettings) -> Result<Rc<Outbox<Job>>> {
    Ok(Outbox::new(BlockFolder::new(settings.block_folder.join(name))?, read_saved))
}

pub fn read_saved(text: &str) -> Option<SavedBlock> {
    Some(SavedBlock { parent: Some(Seal::read(text)?.parent), is_whole_block: false })
}

/// `address` is for a node that is told whom to pay.
pub fn source(
    server: Server,
    offers: Offers,
    address: Option<String>,
    outbox: Rc<Outbox<Job>>,
    block_interval: Duration,
) -> Box<dyn Source<Job>> {
    let name = server.to_string();
    let advice = offers.advice();
    let offers = Rc::new(RefCell::new(offers));
    let submitting = server.clone();
    let open_calls = move |reporter: &Reporter| {
        Ok(Rc::new(Submitter(Rpc::new(&submitting, reporter)?)) as Rc<dyn SubmitCalls>)
    };
    SoloServer { name, outbox, open_calls: Rc::new(open_calls), block_interval, advice }.source(
        async move |solo, handle| {
            let rpc = Rpc::new(&server, handle.reporter())?;
            solo.run(
                Templates::new(rpc, offers.clone(), address.clone(), handle.reporter()),
                handle,
            )
            .await
        },
    )
}

/// A solved block. It is saved as the three parameters of `pprpcsb`, then its height and its parent.
struct Seal<'a> {
    parameters: [&'a str; 3],
    height: u64,
    parent: Hash,
}

impl<'a> Seal<'a> {
    fn write(winner: &Verified<Job>, parent: &Hash) -> String {
        let job = winner.job();
        let [header, mix_hash] = [&job.header[..], &winner.score().witness].map(hex::encode);
        let parent = hex::encode(reversed(*parent));
        // Without its 0x, Firo's node would read the nonce as decimal or octal.
        format!("{header} {mix_hash} 0x{} {} {parent}", wire::nonce_digits(winner), job.height)
    }

    fn read(text: &'a str) -> Option<Self> {
        let [header, mix_hash, nonce, height, parent] =
            Vec::from_iter(text.split(' ')).try_into().ok()?;
        let parent = reversed(hex::decode(parent).ok()?.try_into().ok()?);
        Some(Self { parameters: [header, mix_hash, nonce], height: height.parse().ok()?, parent })
    }

    /// Whether this header of a block has our header hash and our nonce.
    fn is_on(&self, header: &[u8]) -> bool {
        let [header_hash, _, nonce] = self.parameters;
        let Some((hashed, rest)) = header.split_at_checked(HASHED_BYTES) else { return false };
        let their_nonce =
            rest.first_chunk().map(|&bytes| format!("{:#018x}", u64::from_le_bytes(bytes)));
        hex::encode(reversed(sha256d(&[hashed]))) == header_hash
            && their_nonce.as_deref() == Some(nonce)
    }
}

fn reversed(mut hash: Hash) -> Hash {
    hash.reverse();
    hash
}

#[derive(Deserialize)]
struct Template {
    height: u64,
    #[serde(rename = "previousblockhash", with = "hex")]
    parent: Hash,
    #[serde(with = "hex")]
    bits: [u8; 4],
    #[serde(rename = "pprpcheader")]
    header_hash: Option<String>,
    #[serde(rename = "pprpcepoch")]
    epoch: Option<u64>,
}

pub struct Templates {
    rpc: Rpc,
    offers: Rc<RefCell<Offers>>,
    address: Option<String>,
    reporter: Reporter,
    has_answered: Cell<bool>,
}

impl Templates {
    pub fn new(
        rpc: Rpc,
        offers: Rc<RefCell<Offers>>,
        address: Option<String>,
        reporter: &Reporter,
    ) -> Self {
        Self { rpc, offers, address, reporter: reporter.clone(), has_answered: Cell::new(false) }
    }

    async fn template(&self) -> Result<Template> {
        let params = [json!({ "rules": ["segwit"] })]
            .into_iter()
            .chain(self.address.as_deref().map(Into::into));
        match self.rpc.call("getblocktemplate", params.collect()).await {
            Err(error) if Refusal::of(&error).is_some_and(|refusal| refusal.is_forbidden) => {
                Err(error.context(
                    "the node does not admit this rig; add the rig's address to its -rpcallowip",
                ))
            }
            Err(error) if Refusal::is_unknown_method(&error) => {
                bail!(Misconfigured(anyhow!(
                    "the server has no getblocktemplate; Quai is mined only for a pool or a Stratum proxy"
                )))
            }
            reply => Ok(reply?.result),
        }
    }
}

/// A request from any rig can make the node forget the header hashes that the others are mining. So all
/// rigs ask at the same moments by the clock, and get the new one together.
fn until_next_poll(clock: Duration, interval: Duration) -> Duration {
    // The node counts its wait for a new template in whole seconds, so no poll should straddle one.
    const OFFSET: Duration = Duration::from_millis(250);
    interval - Duration::from_nanos_u128((clock + OFFSET).as_nanos() % interval.as_nanos())
}

impl WorkCalls for Templates {
    type Job = Job;

    async fn fetch(self: &Rc<Self>) -> Result<Work<Job>> {
        let template = self.template().await?;
        if !self.has_answered.replace(true) {
            self.reporter.announce(Event::Connected { server: self.rpc.server().to_string() });
        }
        let remedy = if self.address.is_some() {
            "check --coinbase-addr"
        } else {
            "start it with -miningaddress"
        };
        let missing = || {
            Misconfigured(anyhow!(
                "the node gives no header hash to mine; {remedy}, and check that its chain has begun this algorithm"
            ))
        };
        let mut header = [0; 32];
        hex::decode_to_slice(template.header_hash.ok_or_else(missing)?, &mut header)
            .context("the header hash is malformed")?;
        let target = Target::from_compact(u32::from_be_bytes(template.bits))?;
        let offer = Offer {
            header,
            target,
            seed: None,
            height: Some(template.height),
            epoch: template.epoch,
            extranonce: Extranonce::default(),
        };
        let mut offers = self.offers.borrow_mut();
        let job = offers.job(&offer).map_err(Misconfigured)?;
        offers.take_warning().into_iter().for_each(|text| self.reporter.warn(text));
        let parent = reversed(template.parent);
        let interval = self.rpc.server().options.poll_interval.unwrap_or(POLL_INTERVAL);
        Ok(Work {
            job: Arc::new(Job { block_target: Some(target), ..job }),
            goal: Goal::Lowest,
            id: format!("height {}", template.height),
            difficulty: scale().difficulty_of(target),
            parent,
            content: header.into(),
            lifetime: until_next_poll(UNIX_EPOCH.elapsed().unwrap_or_default(), interval),
            update: None,
            encode: Box::new(move |winner| Seal::write(winner, &parent)),
            is_whole_block: false,
        })
    }
}

pub struct Submitter(pub Rpc);

impl Submitter {
    async fn ask_verdict(&self, text: &str) -> Result<Verdict> {
        let seal = Seal::read(text).context("the saved block is malformed")?;
        let reason = match self.0.call::<Box<RawValue>>("pprpcsb", json!(seal.parameters)).await {
            Ok(reply) if ["true", "null"].contains(&reply.result.get()) => {
                return Ok(Verdict::Accepted);
            }
            Ok(reply) => self.0.redact(reply.result.get().trim_matches('"')),
            Err(error) => match Refusal::of(&error) {
                Some(refusal) if JUDGING_CODES.contains(&refusal.code) => refusal.message.clone(),
                _ => return Err(error),
            },
        };
        // Firo calls even a new block a duplicate, and any node forgets the work of a block that it has.
        if self.is_in_chain(&seal).await? {
            return Ok(Verdict::Accepted);
        }
        let is_late =
            ["duplicate", "inconclusive", "not found"].iter().any(|word| reason.contains(word));
        Ok(if is_late && !reason.contains("invalid") {
            Verdict::Stale(reason)
        } else {
            Verdict::Rejected(reason)
        })
    }

    async fn is_in_chain(&self, seal: &Seal<'_>) -> Result<bool> {
        let header = async {
            let name: String = self.0.call("getblockhash", json!([seal.height])).await?.result;
            anyhow::Ok(self.0.call::<String>("getblockheader", json!([name, false])).await?.result)
        };
        match header.await {
            Err(error) if Refusal::of_ready_server(&error).is_some() => Ok(false),
            header => Ok(hex::decode(header?).is_ok_and(|header| seal.is_on(&header))),
        }
    }
}

impl SubmitCalls for Submitter {
    fn submit<'a>(&'a self, submission: Submission<'a>) -> LocalBoxFuture<'a, Result<Verdict>> {
        self.ask_verdict(submission.hex).boxed_local()
    }

    fn locate<'a>(&'a self, name: &'a str) -> LocalBoxFuture<'a, Result<Option<Place>>> {
        locate(&self.0, name).boxed_local()
    }

    fn settled_block(&self) -> LocalBoxFuture<'_, Result<Option<String>>> {
        settled_block(&self.0).boxed_local()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rigs_poll_at_the_same_moments_whenever_they_last_asked() {
        let next = |clock| {
            let clock = Duration::from_millis(clock);
            (clock + until_next_poll(clock, POLL_INTERVAL)).as_millis()
        };
        assert_eq!([7250, 7251, 7500, 7749, 7750].map(next), [7750, 7750, 7750, 7750, 8250]);
    }
}
