//! Encodings that the protocols of Ethash and ProgPoW share.

use std::time::Duration;

use serde_json::{Value, json};

use super::epoch::Hash;
use super::job::Job;
use crate::engine::Verified;

/// How often `eth_getWork` is asked for work.
pub const POLL_INTERVAL: Duration = Duration::from_millis(500);

/// The delay before the first hash rate report to a pool, which lets the rate settle.
pub const FIRST_REPORT: Duration = Duration::from_secs(10);
pub const REPORT_PERIOD: Duration = Duration::from_secs(60);

pub fn prefixed(bytes: &[u8]) -> String {
    format!("0x{}", hex::encode(bytes))
}

pub fn nonce_digits(winner: &Verified<Job>) -> String {
    format!("{:016x}", winner.job().nonce_at(*winner.proof()))
}

/// The nonce, the header hash and the mix hash.
pub fn solution(winner: &Verified<Job>) -> [String; 3] {
    [
        format!("0x{}", nonce_digits(winner)),
        prefixed(&winner.job().header),
        prefixed(&winner.score().witness),
    ]
}

/// A name for a job that has no id: the start of its header hash.
pub fn short_name(header: &Hash) -> String {
    hex::encode(&header[..4])
}

/// Lets a server add up its miners' rates. It is new in each run, and says nothing of the rig.
pub fn random_rig_id() -> String {
    prefixed(&[(); 32].map(|()| fastrand::u8(..)))
}

/// The parameters of `eth_submitHashrate`.
pub fn rate_report(rate: f64, rig_id: &str) -> Value {
    json!([format!("{:#x}", rate as u64), rig_id])
}
