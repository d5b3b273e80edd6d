//! Work as servers describe it.

use anyhow::{Context, Result, ensure};
use ruint::aliases::U256;

use super::epoch::Hash;
use super::job::{Extranonce, Job};
use crate::chains::common::target::Target;
use crate::net::pool::Params;

/// It has a seed, a height, or both.
#[derive(Clone, Debug, PartialEq)]
pub struct Offer {
    pub header: Hash,
    pub target: Target,
    pub seed: Option<Hash>,
    pub height: Option<u64>,
    /// The epoch number. EIP-1571 does not say whether it counts ECIP-1099 epochs or seeds.
    pub epoch: Option<u64>,
    pub extranonce: Extranonce,
}

impl Offer {
    /// Reads a header hash, a seed, a target and perhaps a height, as `eth_getWork` gives them.
    pub fn of_getwork(params: Params) -> Result<Self> {
        Ok(Self {
            header: params.array(0, "header hash")?,
            seed: Some(params.array(1, "seed")?),
            target: read_target(params.text(2, "target")?)?,
            // Some pools put something other than a height in this position.
            height: params.optional(3).and_then(read_quantity).filter(|&height| height > 0),
            epoch: None,
            extranonce: Extranonce::default(),
        })
    }
}

/// A JSON number, or a string in hex.
pub fn read_quantity(value: &serde_json::Value) -> Option<u64> {
    value
        .as_u64()
        .or_else(|| u64::from_str_radix(value.as_str()?.trim_start_matches("0x"), 16).ok())
}

/// Reads a target in hex. Its leading zeros may be missing.
pub fn read_target(text: &str) -> Result<Target> {
    let digits = text.strip_prefix("0x").unwrap_or(text);
    ensure!(digits.len() <= 65, "the target has over 64 digits");
    let number =
        ruint::aliases::U320::from_str_radix(digits, 16).context("the target is not hex")?;
    // Difficulty 1 is 2^256, which does not quite fit.
    Target::new(U256::saturating_from(number))
}

/// Makes jobs from one server's offers, and notices when its chain has other rules than ours. It is
/// kept across connections.
pub trait JobMaker {
    /// Its winners are shares. The caller sets the block's target, if it knows one.
    fn job(&mut self, offer: &Offer) -> Result<Job>;

    fn take_warning(&mut self) -> Option<String>;

    /// What to try when the server refuses every share.
    fn advice(&self) -> String;
}
