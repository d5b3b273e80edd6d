//! Keeps servers connected for ever. A server is in use while all those before it are down, and
//! they go on being tried, so the devices return to the first one that recovers.

use std::cell::Cell;

use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, stream};
use tokio::sync::{mpsc, watch};

use super::connection::Connection;
use super::standings::{Health, Standing, Standings};
use super::{Server, Source};
use crate::engine::{Job, Quota, Rig};

/// Which server to put first.
#[derive(Clone, Debug, PartialEq)]
pub enum ServerChoice {
    /// The one after that in use.
    Next,
    Id(u64),
    /// As the status shows it.
    Url(String),
}

pub struct Failover<'a, J: Job> {
    rig: &'a Rig<J>,
    quota: &'a Quota,
    standings: watch::Sender<Standings>,
    new_connections: mpsc::UnboundedSender<Connection<J>>,
    last_slot: Cell<usize>,
    last_id: Cell<u64>,
}

impl<'a, J: Job> Failover<'a, J> {
    /// With the future that runs its connections, which ends only after the failover is dropped.
    pub fn new(rig: &'a Rig<J>, quota: &'a Quota) -> (Self, impl Future<Output = ()> + use<J>) {
        let (new_connections, mut added) = mpsc::unbounded_channel();
        let added = stream::poll_fn(move |context| added.poll_recv(context));
        let failover = Self {
            rig,
            quota,
            standings: watch::Sender::default(),
            new_connections,
            last_slot: Cell::new(0),
            last_id: Cell::new(0),
        };
        (failover, added.for_each_concurrent(None, Connection::run))
    }

    /// Changes to these servers, best first. One that is listed already stays connected, unless
    /// `renews_all`. The others get a moment to hear of their last shares. An error changes nothing.
    pub fn set_servers(
        &self,
        servers: &[Server],
        renews_all: bool,
        source_for: impl Fn(Server) -> Result<Box<dyn Source<J>>>,
    ) -> Result<()> {
        let mut earlier = self.standings.borrow().servers.clone();
        let mut order = Vec::new();
        let mut connections = Vec::new();
        for server in servers {
            let is_same_account = |standing: &Standing| {
                standing.server.url == server.url && standing.server.login.user == server.login.user
            };
            let known = earlier.iter().position(is_same_account).map(|nth| earlier.remove(nth));
            if let Some(standing) =
                known.clone().filter(|standing| !renews_all && standing.server == *server)
            {
                order.push(standing);
                continue;
            }
            self.last_slot.update(|slot| slot + 1);
            let id = known.map_or_else(|| self.new_id(), |standing| standing.id);
            let standing = Standing::new(self.last_slot.get(), id, server.clone());
            let handle = self.rig.source_handle(standing.slot, self.quota).for_server(id);
            connections.push(Connection::new(
                &standing,
                source_for(server.clone())?,
                handle,
                &self.standings,
            ));
            order.push(standing);
        }
        self.reorder(|old| *old = order);
        connections.into_iter().for_each(|connection| drop(self.new_connections.send(connection)));
        Ok(())
    }

    fn new_id(&self) -> u64 {
        self.last_id.update(|id| id + 1);
        self.last_id.get()
    }

    /// Puts a server first, and has it tried at once. Returns its name.
    pub fn prefer(&self, choice: &ServerChoice) -> Result<String> {
        let nth = find(&self.standings.borrow().servers, choice)?;
        self.reorder(|order| {
            match choice {
                // So that asking again and again visits them all.
                ServerChoice::Next => order.rotate_left(nth),
                _ => order[..=nth].rotate_right(1),
            }
            order[0].promotions += 1;
            if nth > 0 {
                // Until it has given work, so that the server in use stays connected.
                order[0].health = Health::Down;
            }
        });
        Ok(self.standings.borrow().servers[0].server.to_string())
    }

    fn reorder(&self, change: impl FnOnce(&mut Vec<Standing>)) {
        self.standings.send_modify(|standings| change(&mut standings.servers));
        let order = &self.standings.borrow().servers;
        self.rig.set_order(order.iter().map(|standing| standing.slot).collect());
        self.rig
            .reporter()
            .set_servers(order.iter().map(|standing| (standing.id, standing.server.to_string())));
    }

    /// Waits until [`Standings::refusal`] is other than `known`, and returns it.
    pub async fn next_refusal(&self, known: Option<String>) -> Option<String> {
        let mut standings = self.standings.subscribe();
        let changed = standings.wait_for(|standings| standings.refusal() != known);
        changed.await.ok()?.refusal()
    }
}

fn find(order: &[Standing], choice: &ServerChoice) -> Result<usize> {
    let found = match choice {
        ServerChoice::Next => {
            ensure!(order.len() > 1, "there is no other server");
            let in_use = order.iter().position(|standing| standing.health == Health::Up);
            Some((in_use.unwrap_or(0) + 1) % order.len())
        }
        ServerChoice::Id(id) => order.iter().position(|standing| standing.id == *id),
        ServerChoice::Url(url) => {
            let url = url.trim().trim_end_matches('/').to_lowercase();
            let is_named = |nth: &usize| {
                let server = &order[*nth].server;
                url == server.to_string() || url == server.url.address()
            };
            let named = Vec::from_iter((0..order.len()).filter(is_named));
            ensure!(named.len() < 2, "several servers have that URL; give an id");
            named.first().copied()
        }
    };
    found.with_context(|| {
        let known = order.iter().map(|standing| format!("{} ({})", standing.id, standing.server));
        format!("there is no such server; there are {}", Vec::from_iter(known).join(", "))
    })
}
