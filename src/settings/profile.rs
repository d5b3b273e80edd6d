//! The settings of one miner: an algorithm, its devices and its servers.

use std::time::Duration;

use crate::chains::AlgorithmId;
use crate::chains::common::SoloSettings;
use crate::engine::Watchdog;
use crate::hardware::HardwareSettings;
use crate::hardware::sensors::Thermostat;
use crate::keys::{AnyKey, Key, Values, parse};
use crate::net::Server;

pub static ALGO: Key<AlgorithmId> =
    Key::choice("algo", "NAME").help("The algorithm").short('a').default(AlgorithmId::DEFAULT);
pub static LOCAL: Key<bool> =
    Key::switch("local").help("Mine a built-in practice chain, with no network and no account");
pub static SHARES: Key<u64> =
    Key::new("shares", "N", parse::positive).help("Stop at this many accepted shares");
pub static BLOCKS: Key<u64> =
    Key::new("blocks", "N", parse::positive).help("Stop at this many accepted blocks");
pub static TIME_LIMIT: Key<Duration> =
    Key::new("time-limit", "SECONDS", parse::seconds).help("Stop after this long");
pub static STATUS_INTERVAL: Key<Duration> = Key::new("status-interval", "SECONDS", parse::seconds)
    .help("The time between reports of the rate")
    .default("10");

pub static KEYS: &[&dyn AnyKey] = &[&ALGO, &LOCAL, &SHARES, &BLOCKS, &TIME_LIMIT, &STATUS_INTERVAL];

#[derive(Clone, PartialEq)]
pub struct Profile {
    /// Its section's, or else the algorithm's.
    pub name: String,
    pub algo: AlgorithmId,
    /// Best first. With none, it mines the practice chain.
    pub servers: Vec<Server>,
    pub solo: SoloSettings,
    pub hardware: HardwareSettings,
    /// The values of the family's own keys, but for those that each server has.
    pub family: Values,
    pub shares: Option<u64>,
    pub blocks: Option<u64>,
    pub time_limit: Option<Duration>,
    pub status_interval: Duration,
    pub watchdog: Watchdog,
    pub thermostat: Option<Thermostat>,
}

impl Profile {
    pub fn is_practice(&self) -> bool {
        self.servers.is_empty()
    }
}
