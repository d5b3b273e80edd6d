//! A server that is spoken to over HTTP: finds out which chain it follows and which call it has.

pub mod block;
mod chain;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod getwork;
pub mod template;
mod templates;

use std::convert::Infallible;
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use self::block::{LONGEST_TEXT, Payout};
pub use self::chain::Chain;
pub use self::templates::Templates;
use super::address::Address;
use super::network::Network;
use crate::chains::SourceOptions;
use crate::engine::{Event, Feed};
use crate::net::solo::{BlockStore, Outbox, Solo};
use crate::net::{self, Misconfigured, Refusal, Rpc, Server, Source};

/// What all of a run's nodes have in common.
pub struct Setup<C: Chain> {
    address: Option<Address>,
    text: Vec<u8>,
    network: Option<&'static Network>,
    /// Shared, so that a block goes to whichever node answers first.
    blocks: Outbox<C::Job>,
}

impl<C: Chain> Setup<C> {
    /// Refuses what can be seen to be wrong before any node is asked.
    pub fn new(options: &SourceOptions) -> Result<Rc<Self>> {
        let address = options.payout_address.as_deref().map(Address::parse).transpose();
        let length = options.coinbase_text.len();
        ensure!(
            length <= LONGEST_TEXT,
            "--coinbase-sig has {length} bytes, and may have {LONGEST_TEXT}"
        );
        let setup = Self {
            address: address.context("--coinbase-addr is not a valid address")?,
            text: options.coinbase_text.clone().into(),
            network: options.network.as_deref().map(|name| C::COIN.network(name)).transpose()?,
            blocks: Outbox::new(BlockStore::new(options.block_folder.join(C::NAME))),
        };
        if let Some(address) = &setup.address {
            let is_ours = C::COIN.networks.iter().any(|network| address.script(network).is_some());
            ensure!(
                is_ours,
                "--coinbase-addr is for another chain: it is not a {} address; check -a",
                C::COIN.name
            );
            setup.network.map(|network| setup.payout(address, network)).transpose()?;
        }
        Ok(Rc::new(setup))
    }

    fn payout(&self, address: &Address, network: &Network) -> Result<Payout> {
        let script = address.script(network).with_context(|| {
            format!(
                "--coinbase-addr is for another chain, not for {} {}",
                C::COIN.name,
                network.names[0]
            )
        })?;
        Ok(Payout { script, text: self.text.clone() })
    }

    pub fn source(
        self: &Rc<Self>,
        server: Server,
        options: &SourceOptions,
    ) -> Box<dyn Source<C::Job>> {
        let own_outbox = Outbox::new(self.blocks.store().clone());
        Box::new(Node {
            cookie: options.cookie.clone().or_else(|| self.usual_cookie(&server)),
            templates: Solo::new(self.blocks.clone(), options.block_interval),
            getwork: Solo::new(own_outbox, options.block_interval),
            setup: self.clone(),
            options: options.net.clone(),
            server,
        })
    }

    /// Only for a node on this machine: the cookie is as good as its password.
    fn usual_cookie(&self, server: &Server) -> Option<PathBuf> {
        let by_port = || C::COIN.networks.iter().find(|network| network.rpc_port == server.port);
        C::COIN.usual_cookie(self.network.or_else(by_port)?).filter(|_| server.is_loopback())
    }
}

struct Node<C: Chain> {
    setup: Rc<Setup<C>>,
    server: Server,
    options: net::Options,
    cookie: Option<PathBuf>,
    templates: Solo<C::Job>,
    getwork: Solo<C::Job>,
}

impl<C: Chain> Node<C> {
    async fn mine(&mut self, feed: &mut Feed<C::Job>) -> Result<Infallible> {
        let reporter = feed.reporter().clone();
        let rpc = Rc::new(Rpc::new(
            &self.server,
            self.cookie.clone(),
            getwork::headers(),
            &self.options,
            &reporter,
        )?);
        let chain = chain_name(&rpc).await?;
        reporter.announce(Event::Connected { server: self.server.to_string() });

        // A node that names its chain is new enough to have templates. Not asking it for one
        // lets a waiting block go out while the node has no peers and gives none.
        if (chain.is_none() || self.setup.address.is_none()) && !has_templates::<C>(&rpc).await? {
            let getwork = C::getwork(rpc)
                .ok_or_else(|| Misconfigured(anyhow!("the server has no getblocktemplate")))?;
            if self.setup.address.is_some() {
                reporter.warn("the server has only getwork, so it chooses whom blocks pay, not --coinbase-addr");
            }
            return self.getwork.run(&Rc::new(getwork), feed).await;
        }
        let payout = self.payout(chain.as_deref()).map_err(Misconfigured)?;
        self.templates.run(&Rc::new(Templates::<C>::new(rpc, payout)), feed).await
    }

    fn payout(&self, chain: Option<&str>) -> Result<Payout> {
        let address = self
            .setup
            .address
            .as_ref()
            .context("add --coinbase-addr, the address that your blocks should pay")?;
        match (chain.map(|name| C::COIN.network(name)).transpose()?, self.setup.network) {
            (Some(said), Some(given)) if said != given => {
                bail!("the node is on {}, but --network says {}", said.names[0], given.names[0])
            }
            (Some(network), _) | (None, Some(network)) => self.setup.payout(address, network),
            (None, None) => self.setup.payout(address, &C::COIN.networks[0]).map_err(|error| {
                anyhow!("{error}; the node does not name its chain, so add --network")
            }),
        }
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

async fn has_templates<C: Chain>(rpc: &Rpc) -> Result<bool> {
    match rpc.call::<IgnoredAny>("getblocktemplate", templates::request::<C>(&[])).await {
        Err(error) if Refusal::of(&error).is_some() => Ok(!Refusal::is_unknown_method(&error)),
        reply => reply.map(|_| true),
    }
}

impl<C: Chain> Source<C::Job> for Node<C> {
    fn name(&self) -> String {
        self.server.to_string()
    }

    fn session<'a>(
        &'a mut self,
        feed: &'a mut Feed<C::Job>,
    ) -> LocalBoxFuture<'a, Result<Infallible>> {
        self.mine(feed).boxed_local()
    }

    fn offline<'a>(&'a mut self, feed: &'a mut Feed<C::Job>) -> LocalBoxFuture<'a, Infallible> {
        async {
            loop {
                let winner = feed.next_winner().await;
                let solo = if self.getwork.has_job(winner.job()) {
                    &mut self.getwork
                } else {
                    &mut self.templates
                };
                solo.take(winner, feed);
            }
        }
        .boxed_local()
    }
}
