//! Turns what a server offers into jobs, and notices when its chain has other rules than ours.

use std::sync::Arc;

use anyhow::{Context, Result, bail};

use super::plain::Plain;
use super::rules::{KNOWN_RULES, Rules};
use crate::chains::dag::epoch::{self, Epoch};
use crate::chains::dag::job::Job;
use crate::chains::dag::light::{Light, Lights};
use crate::chains::dag::offer::{JobMaker, Offer};

pub struct Offers {
    rules: Rules,
    light_of: Box<dyn Fn(Epoch) -> Arc<Light>>,
    /// The last job's caches, held to keep them in memory while the server is away.
    held: Vec<Arc<Light>>,
    has_doubted_height: bool,
    warning: Option<String>,
}

impl Offers {
    pub fn new(rules: Rules, lights: Arc<Lights>) -> Self {
        Self::with_lights(rules, Box::new(move |epoch| lights.of(epoch)))
    }

    pub fn with_lights(rules: Rules, light_of: Box<dyn Fn(Epoch) -> Arc<Light>>) -> Self {
        Self { rules, light_of, held: Vec::new(), has_doubted_height: false, warning: None }
    }

    fn epoch_of(&mut self, offer: &Offer) -> Result<Epoch> {
        let seed = offer.seed.as_ref().map(epoch::seed_number).transpose()?;
        let ours = |rules: Rules| match (seed, offer.height) {
            (Some(seed), _) => rules.with_seed(seed).context("the seed is not one of this chain's"),
            (None, height) => Ok(rules.at_height(height.context("the job has no height")?)?),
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
            if let Some((_, flags)) = KNOWN_RULES.iter().find(|(rules, _)| fits(*rules)) {
                bail!("the job's epoch does not follow this algorithm's rules; try {flags}");
            }
            if ours(self.rules).is_ok() && !std::mem::replace(&mut self.has_doubted_height, true) {
                self.warning =
                    Some(format!("the job's height and epoch disagree; {}", self.advice()));
            }
        }
        ours(self.rules)
    }
}

impl JobMaker for Offers {
    fn job(&mut self, offer: &Offer) -> Result<Job> {
        let epoch = self.epoch_of(offer)?;
        let job = Job::new(&Plain, (self.light_of)(epoch), offer.header, offer.target);
        let next = self.rules.after(epoch).map(&self.light_of);
        self.held = [job.light.clone()].into_iter().chain(next.clone()).collect();
        Job { next, block_target: None, ..job }.spread(offer.extranonce)
    }

    fn take_warning(&mut self) -> Option<String> {
        self.warning.take()
    }

    fn advice(&self) -> String {
        let others = KNOWN_RULES.iter().filter(|(rules, _)| *rules != self.rules);
        format!(
            "this chain may need {}",
            Vec::from_iter(others.map(|(_, flags)| *flags)).join(" or ")
        )
    }
}
