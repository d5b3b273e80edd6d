//! A server that is spoken to over HTTP: finds out which chain it follows and which call it has.

pub mod block;
mod chain;
mod getblocktemplate;
mod getwork;
mod mempool;
mod payout;
mod submit;
pub mod template;
#[cfg(any(test, fuzzing))]
pub mod tests;
mod tip;

use std::cell::Cell;
use std::convert::Infallible;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use self::block::{MAX_TEXT_BYTES, Payout};
pub use self::chain::Chain;
pub use self::getblocktemplate::Templates;
use self::submit::Submitter;
use self::tip::TipWatch;
use super::address::Address;
use super::network::Network;
use crate::chains::common::SoloSettings;
use crate::engine::{Event, Reporter, SourceHandle};
use crate::net::solo::{BlockFolder, Outbox, Solo, SoloServer, SubmitCalls, USUAL_ADVICE};
use crate::net::{Refusal, Rpc, Server, Source};
use crate::util::Misconfigured;

/// What all of a run's nodes have in common.
pub struct Setup<C: Chain> {
    address: Option<Address>,
    text: Vec<u8>,
    network: Option<&'static Network>,
    outbox: Rc<Outbox<C::Job>>,
    block_interval: Duration,
    /// Set until the run's first template.
    awaits_mempool: Rc<Cell<bool>>,
}

impl<C: Chain> Setup<C> {
    /// Validates the settings as far as is possible without asking a node.
    pub fn new(settings: &SoloSettings) -> Result<Rc<Self>> {
        let address = settings.payout_address.as_deref().map(Address::parse).transpose();
        let address = address.context("--coinbase-addr is not a valid address")?;
        let length = settings.coinbase_text.len();
        ensure!(
            length <= MAX_TEXT_BYTES,
            "--coinbase-sig has {length} bytes, and may have {MAX_TEXT_BYTES}"
        );
        let payee = address.as_ref().map(|address| address.hash.clone());
        let store = BlockFolder::new(settings.block_folder.join(C::NAME))?;
        Ok(Rc::new(Self {
            address,
            text: settings.coinbase_text.clone().into(),
            network: settings.network.as_deref().map(|name| C::COIN.network(name)).transpose()?,
            outbox: Outbox::new(store, move |hex| submit::read_saved(hex, payee.as_deref())),
            block_interval: settings.block_interval,
            awaits_mempool: Rc::new(Cell::new(true)),
        }))
    }

    pub fn source(self: &Rc<Self>, mut server: Server) -> Box<dyn Source<C::Job>> {
        server.options.cookie = server.options.cookie.take().or_else(|| self.usual_cookie(&server));
        server.options.headers.extend(getwork::headers());
        let submitting = server.clone();
        let open_calls = move |reporter: &Reporter| {
            Ok(Rc::new(Submitter(Rpc::new(&submitting, reporter)?)) as Rc<dyn SubmitCalls>)
        };
        let setup = self.clone();
        SoloServer {
            name: server.to_string(),
            outbox: self.outbox.clone(),
            open_calls: Rc::new(open_calls),
            block_interval: self.block_interval,
            advice: USUAL_ADVICE.into(),
        }
        .source(async move |solo, handle| {
            setup.mine(&server, solo, handle).await.map_err(add_remedy)
        })
    }

    /// The default cookie file, but only for a local node: the cookie is as good as its password.
    fn usual_cookie(&self, server: &Server) -> Option<PathBuf> {
        let by_port =
            || C::COIN.networks.iter().find(|network| network.rpc_port == server.url.port);
        C::COIN.usual_cookie(self.network.or_else(by_port)?).filter(|_| server.is_local())
    }

    async fn mine(
        &self,
        server: &Server,
        solo: &mut Solo<C::Job>,
        handle: &mut SourceHandle<C::Job>,
    ) -> Result<Infallible> {
        let reporter = handle.reporter().clone();
        let rpc = Rc::new(Rpc::new(server, &reporter)?);
        let chain = chain_name(&rpc).await?;
        let connected = Event::Connected { server: server.to_string() };
        // A node that names its chain is new enough to have templates.
        if (chain.is_none() || self.address.is_none())
            && let Some(refusal) = lack_of_templates::<C>(&rpc).await?
        {
            let is_forbidden = Refusal::of(&refusal).is_some_and(|refusal| refusal.is_forbidden);
            let getwork = match C::getwork(rpc.clone()) {
                Some(getwork)
                    if !is_forbidden
                        || rpc.call::<IgnoredAny>("getwork", json!([])).await.is_ok() =>
                {
                    getwork
                }
                _ if is_forbidden => return Err(refusal),
                _ => {
                    return Err(Misconfigured(anyhow!("the server has no getblocktemplate")).into());
                }
            };
            reporter.announce(connected);
            if self.address.is_some() {
                reporter.warn("the server has only getwork, so it chooses whom blocks pay, not --coinbase-addr");
            }
            return solo.run(getwork, handle).await;
        }
        reporter.announce(connected);
        let payout = self.payout(&rpc, chain.as_deref()).await?;
        // On a main chain a block is too rare to wait for a payment, and the mempool too large to fetch.
        if chain.is_none_or(|name| C::COIN.networks[0].names.contains(&name.as_str())) {
            self.awaits_mempool.set(false);
        }
        let tip_watch = TipWatch::detect(&rpc).await?;
        solo.run(Templates::<C>::new(rpc, payout, tip_watch, self.awaits_mempool.clone()), handle)
            .await
    }

    async fn payout(&self, rpc: &Rpc, chain: Option<&str>) -> Result<Payout> {
        let missing = || {
            Misconfigured(anyhow!("add --coinbase-addr, the address that your blocks should pay"))
        };
        let address = self.address.as_ref().ok_or_else(missing)?;
        let validation = payout::validate(rpc, address).await?;
        let script = payout::script(&C::COIN, address, validation, chain, self.network)
            .map_err(Misconfigured)?;
        Ok(Payout { script, text: self.text.clone() })
    }
}

fn add_remedy(error: anyhow::Error) -> anyhow::Error {
    match Refusal::of(&error) {
        Some(refusal) if refusal.is_forbidden => anyhow!(
            "the node does not admit this rig; add the rig's address to its -rpcallowip, or the call to \
             its -rpcwhitelist ({error:#})"
        ),
        // Litecoin's node asks for this rule, and only scrypt's requests declare it.
        Some(refusal) if refusal.message.contains("mweb rule") => {
            anyhow!("this is a Litecoin node; give -a scrypt ({error:#})")
        }
        _ => error,
    }
}

async fn chain_name(rpc: &Rpc) -> Result<Option<String>> {
    #[derive(Deserialize)]
    struct Info {
        chain: Option<String>,
    }
    match rpc.call::<Option<Info>>("getblockchaininfo", json!([])).await {
        Err(error) if Refusal::is_unknown_method(&error) => Ok(None),
        reply => Ok(reply?.result.and_then(|info| info.chain).map(|name| rpc.redact(&name))),
    }
}

/// The server's refusal, if it has no templates for us.
async fn lack_of_templates<C: Chain>(rpc: &Rpc) -> Result<Option<anyhow::Error>> {
    match rpc.call::<IgnoredAny>("getblocktemplate", getblocktemplate::request::<C>(&[])).await {
        Err(error) if Refusal::of(&error).is_some() => {
            Ok(Some(error).filter(Refusal::is_unknown_method))
        }
        reply => reply.map(|_| None),
    }
}
