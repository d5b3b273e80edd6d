//! The settings for mining blocks of one's own.

use std::convert::identity;
use std::path::PathBuf;
use std::time::Duration;

use crate::keys::{AnyKey, Key, Needs, Values, parse};
use crate::os::folders;

static COINBASE_ADDR: Key<String> = Key::new("coinbase-addr", "ADDRESS", parse::text)
    .help("The address that your blocks pay")
    .needs(Needs::Http);
static COINBASE_SIG: Key<String> = Key::new("coinbase-sig", "TEXT", parse::text)
    .help("Text to put in your blocks")
    .needs(Needs::Http);
static NETWORK: Key<String> = Key::new("network", "NAME", parse::text)
    .help("The chain, where the server cannot say: mainnet, testnet, regtest, signet, ...");
static BLOCK_INTERVAL: Key<Duration> =
    Key::new("block-interval", "SECONDS", parse::seconds_or_zero)
        .help("Rest this long after each accepted block")
        .default("0")
        .needs(Needs::OwnBlocks);
static BLOCK_DIR: Key<PathBuf> = Key::path("block-dir", "DIR", identity)
    .help("Where found blocks wait for a verdict [default: orecart/blocks in your data folder]")
    .variable("ORECART_BLOCK_DIR")
    .needs(Needs::Http);

pub static SOLO_KEYS: &[&dyn AnyKey] =
    &[&COINBASE_ADDR, &COINBASE_SIG, &NETWORK, &BLOCK_INTERVAL, &BLOCK_DIR];

#[derive(Clone, PartialEq)]
pub struct SoloSettings {
    /// The network's name, for a server that cannot report it.
    pub network: Option<String>,
    pub payout_address: Option<String>,
    pub coinbase_text: String,
    /// The least time from one of our blocks to the next.
    pub block_interval: Duration,
    /// Where found blocks wait for a node's verdict.
    pub block_folder: PathBuf,
}

impl SoloSettings {
    pub fn read(values: &Values) -> Self {
        Self {
            network: values.given(&NETWORK),
            payout_address: values.given(&COINBASE_ADDR),
            coinbase_text: values.given(&COINBASE_SIG).unwrap_or_default(),
            block_interval: values.get(&BLOCK_INTERVAL),
            block_folder: values
                .given(&BLOCK_DIR)
                .unwrap_or_else(|| folders::data().join("blocks")),
        }
    }
}
