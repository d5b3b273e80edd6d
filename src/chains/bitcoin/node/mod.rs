//! A server that is spoken to over HTTP: finds out which chain it follows and which call it has.

mod block;
mod getwork;
mod template;
mod templates;

use std::convert::Infallible;
use std::marker::PhantomData;
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use self::block::{LONGEST_TEXT, Payout};
use self::getwork::Getwork;
use self::templates::Templates;
use super::ProofOfWork;
use super::address::Address;
use super::job::Job;
use super::network::Network;
use crate::chains::SourceOptions;
use crate::chains::block_store::BlockStore;
use crate::chains::outbox::Outbox;
use crate::chains::solo::Solo;
use crate::engine::{Event, Feed};
use crate::net::{self, Misconfigured, Refusal, Rpc, Server, Source};

/// What all of a run's nodes have in common.
#[derive(Clone)]
pub struct Setup<P> {
    address: Option<Address>,
    text: Vec<u8>,
    network: Option<&'static Network>,
    /// Shared, so that a block goes to whichever node answers first.
    blocks: Outbox<Job>,
    proof_of_work: PhantomData<P>,
}

impl<P: ProofOfWork> Setup<P> {
    /// Refuses what can be seen to be wrong before any node is asked.
    pub fn new(options: &SourceOptions) -> Result<Self> {
        let address = options.payout_address.as_deref().map(Address::parse).transpose();
        let length = options.coinbase_text.len();
        ensure!(
            length <= LONGEST_TEXT,
            "--coinbase-sig has {length} bytes, and may have {LONGEST_TEXT}"
        );
        let setup = Self {
            address: address.context("--coinbase-addr is not a valid address")?,
            text: options.coinbase_text.clone().into(),
            network: options.network.as_deref().map(|name| P::COIN.network(name)).transpose()?,
            blocks: Outbox::new(BlockStore::new(options.block_folder.join(P::NAME))),
            proof_of_work: PhantomData,
        };
        if let Some(address) = &setup.address {
            let is_ours = P::COIN.networks.iter().any(|network| address.script(network).is_some());
            ensure!(
                is_ours,
                "--coinbase-addr is for another chain: it is not a {} address; check -a",
                P::COIN.name
            );
            setup.network.map(|network| setup.payout(address, network)).transpose()?;
        }
        Ok(setup)
    }

    fn payout(&self, address: &Address, network: &Network) -> Result<Payout> {
        let script = address.script(network).with_context(|| {
            format!(
                "--coinbase-addr is for another chain, not for {} {}",
                P::COIN.name,
                network.names[0]
            )
        })?;
        Ok(Payout { script, text: self.text.clone() })
    }

    pub fn source(&self, server: Server, options: &SourceOptions) -> Box<dyn Source<Job>> {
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
        let by_port = || P::COIN.networks.iter().find(|network| network.rpc_port == server.port);
        P::COIN.usual_cookie(self.network.or_else(by_port)?).filter(|_| server.is_loopback())
    }
}

struct Node<P> {
    setup: Setup<P>,
    server: Server,
    options: net::Options,
    cookie: Option<PathBuf>,
    templates: Solo<Job>,
    getwork: Solo<Job>,
}

impl<P: ProofOfWork> Node<P> {
    async fn mine(&mut self, feed: &mut Feed<Job>) -> Result<Infallible> {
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
        if (chain.is_none() || self.setup.address.is_none()) && !has_templates::<P>(&rpc).await? {
            if self.setup.address.is_some() {
                reporter.warn("the server has only getwork, so it chooses whom blocks pay, not --coinbase-addr");
            }
            return self.getwork.run(&Rc::new(Getwork::<P>::new(rpc)), feed).await;
        }
        let payout = self.payout(chain.as_deref()).map_err(Misconfigured)?;
        let protocol = Templates::<P>::new(rpc, payout, self.templates.outbox().store(), &reporter);
        self.templates.run(&Rc::new(protocol), feed).await
    }

    fn payout(&self, chain: Option<&str>) -> Result<Payout> {
        let address = self
            .setup
            .address
            .as_ref()
            .context("add --coinbase-addr, the address that your blocks should pay")?;
        match (chain.map(|name| P::COIN.network(name)).transpose()?, self.setup.network) {
            (Some(said), Some(given)) if said != given => {
                bail!("the node is on {}, but --network says {}", said.names[0], given.names[0])
            }
            (Some(network), _) | (None, Some(network)) => self.setup.payout(address, network),
            (None, None) => self.setup.payout(address, &P::COIN.networks[0]).map_err(|error| {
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
        reply => Ok(reply?.result.and_then(|info| info.chain)),
    }
}

async fn has_templates<P: ProofOfWork>(rpc: &Rpc) -> Result<bool> {
    match rpc.call::<IgnoredAny>("getblocktemplate", templates::request::<P>(&[])).await {
        Err(error) if Refusal::of(&error).is_some() => Ok(!Refusal::is_unknown_method(&error)),
        reply => reply.map(|_| true),
    }
}

impl<P: ProofOfWork> Source<Job> for Node<P> {
    fn name(&self) -> String {
        self.server.to_string()
    }

    fn session<'a>(
        &'a mut self,
        feed: &'a mut Feed<Job>,
    ) -> LocalBoxFuture<'a, Result<Infallible>> {
        self.mine(feed).boxed_local()
    }

    fn offline<'a>(&'a mut self, feed: &'a mut Feed<Job>) -> LocalBoxFuture<'a, Infallible> {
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
