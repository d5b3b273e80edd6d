//! What a miner's connections know of each other, from which each decides whether it is needed.

use super::Server;

#[derive(Default)]
pub struct Standings {
    /// Best first.
    pub servers: Vec<Standing>,
    pub has_had_work: bool,
}

#[derive(Clone)]
pub struct Standing {
    /// On the job board. No two connections ever have the same.
    pub slot: usize,
    pub id: u64,
    pub server: Server,
    pub health: Health,
    /// How often the user has put it first.
    pub promotions: u32,
}

#[derive(Clone, PartialEq)]
pub enum Health {
    /// It has not failed since its last job, or is on standby.
    Up,
    Down,
    /// It answers, but the settings do not suit it, for this reason.
    Misconfigured(String),
}

impl Standing {
    pub fn new(slot: usize, id: u64, server: Server) -> Self {
        Self { slot, id, server, health: Health::Up, promotions: 0 }
    }
}

impl Standings {
    /// Why the settings suit no server, if none has ever given work either.
    pub fn refusal(&self) -> Option<String> {
        let reasons = self.servers.iter().map(|standing| match &standing.health {
            Health::Misconfigured(reason) => Some(format!("{}: {reason}", standing.server)),
            _ => None,
        });
        let reasons = reasons.collect::<Option<Vec<_>>>()?;
        (!reasons.is_empty() && !self.has_had_work).then(|| reasons.join("; "))
    }

    /// None once a reload has taken the server away.
    pub fn rank(&self, slot: usize) -> Option<usize> {
        self.servers.iter().position(|standing| standing.slot == slot)
    }

    pub fn needs(&self, slot: usize) -> bool {
        self.rank(slot).is_some_and(|rank| !any_is_up(&self.servers[..rank]))
    }

    pub fn has_backup_for(&self, slot: usize) -> bool {
        self.rank(slot).is_some_and(|rank| any_is_up(&self.servers[rank + 1..]))
    }

    pub fn promotions(&self, slot: usize) -> Option<u32> {
        self.rank(slot).map(|rank| self.servers[rank].promotions)
    }

    pub fn set_health(&mut self, slot: usize, health: Health) {
        if let Some(rank) = self.rank(slot) {
            self.servers[rank].health = health;
        }
    }
}

fn any_is_up(servers: &[Standing]) -> bool {
    servers.iter().any(|standing| standing.health == Health::Up)
}
