//! Turns what a server offers into jobs, and notices when its chain has other rules than ours.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use ruint::aliases::U256;

use super::epoch::{self, Epoch, Hash, Rules};
use super::job::{Extranonce, Job};
use super::light::{Light, Lights};
use crate::chains::target::Target;
use crate::net::stratum::Params;

/// Work as a server describes it. It has a seed, a height, or both.
#[derive(Clone, Debug, PartialEq)]
pub struct Offer {
    pub header: Hash,
    pub target: Target,
    pub seed: Option<Hash>,
    pub height: Option<u64>,
    /// EIP-1571 does not say whether this counts sizes or seeds.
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
            // Pools put other things here too.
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

/// Its leading zeros may be missing.
pub fn read_target(text: &str) -> Result<Target> {
    let digits = text.strip_prefix("0x").unwrap_or(text);
    ensure!(digits.len() <= 65, "the target has over 64 digits");
    let number =
        ruint::aliases::U320::from_str_radix(digits, 16).context("the target is not hex")?;
    // Difficulty 1 is 2^256, which does not quite fit.
    Target::new(U256::saturating_from(number))
}

/// One for each server. It outlasts connections.
pub struct Offers {
    rules: Rules,
    light_of: Box<dyn Fn(Epoch) -> Arc<Light>>,
    /// Keeps its caches in memory while the server is away.
    last: Option<Arc<Job>>,
    has_doubted_height: bool,
    warning: Option<String>,
}

impl Offers {
    pub fn new(rules: Rules, lights: Arc<Lights>) -> Self {
        Self::with_lights(rules, Box::new(move |epoch| lights.of(epoch)))
    }

    pub fn with_lights(rules: Rules, light_of: Box<dyn Fn(Epoch) -> Arc<Light>>) -> Self {
        Self { rules, light_of, last: None, has_doubted_height: false, warning: None }
    }

    pub fn job(&mut self, offer: &Offer, is_block: bool) -> Result<Arc<Job>> {
        let epoch = self.epoch_of(offer)?;
        let job = Job::new((self.light_of)(epoch), offer.header, offer.target);
        let next = self.rules.after(epoch).map(&self.light_of);
        let job = Job { next, is_block, ..job }.spread(offer.extranonce)?;
        Ok(self.last.insert(Arc::new(job)).clone())
    }

    pub fn take_warning(&mut self) -> Option<String> {
        self.warning.take()
    }

    fn epoch_of(&mut self, offer: &Offer) -> Result<Epoch> {
        let seed = offer.seed.as_ref().map(epoch::seed_number).transpose()?;
        let ours = |rules: Rules| match (seed, offer.height) {
            (Some(seed), _) => rules.with_seed(seed).context("the seed is not one of this chain's"),
            (None, height) => rules.at_height(height.context("the job has no height")?),
        };
        let fits = |rules: Rules| {
            let Ok(epoch) = ours(rules) else { return false };
            // Servers differ on whether a height is the new block's or its parent's.
            let near = |height: u64| [height.saturating_sub(1), height, height.saturating_add(1)];
            let is_at = |height| rules.at_height(height).is_ok_and(|other| other == epoch);
            offer.height.is_none_or(|height| near(height).into_iter().any(is_at))
                && offer
                    .epoch
                    .is_none_or(|n| [epoch.number, epoch.seed_number].map(u64::from).contains(&n))
        };
        if !fits(self.rules) {
            if let Some((_, flags)) = Rules::KNOWN.iter().find(|(rules, _)| fits(*rules)) {
                bail!("the job's epoch does not follow this algorithm's rules; try {flags}");
            }
            if ours(self.rules).is_ok() && !std::mem::replace(&mut self.has_doubted_height, true) {
                self.warning =
                    Some(format!("the job's height and epoch disagree; {}", self.advice()));
            }
        }
        ours(self.rules)
    }

    pub fn advice(&self) -> String {
        let others = Rules::KNOWN.iter().filter(|(rules, _)| *rules != self.rules);
        format!(
            "this chain may need {}",
            Vec::from_iter(others.map(|(_, flags)| *flags)).join(" or ")
        )
    }
}
