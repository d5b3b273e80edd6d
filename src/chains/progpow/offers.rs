//! Turns what a server offers into jobs, and notices when it is for another variant.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::variants::{COINS, Coin};
use crate::chains::dag::epoch::{Epoch, seed_number};
use crate::chains::dag::job::Job;
use crate::chains::dag::light::Light;
use crate::chains::dag::offer::{JobMaker, Offer};
use crate::reference::progpow::Variant;

pub struct Offers {
    coin: &'static Coin,
    /// That of the network which the user named.
    variant: &'static Variant,
    light_of: Box<dyn Fn(Epoch) -> Arc<Light>>,
    /// The last job's caches, held to keep them in memory while the server is away.
    held: Vec<Arc<Light>>,
    has_doubted_seed: bool,
    warning: Option<String>,
}

/// Whether the server's seed and epoch number, where it gives them, are this variant's at the height.
fn fits(variant: &Variant, offer: &Offer, height: u64) -> bool {
    let seed = offer.seed.as_ref().map(|seed| seed_number(seed).ok());
    let is_match = |epoch: Epoch| {
        seed.is_none_or(|seed| seed == Some(epoch.seed_number))
            && offer.epoch.is_none_or(|number| number == u64::from(epoch.seed_number))
    };
    // Servers differ on whether the seed is the new block's or its parent's.
    [height, height.saturating_sub(1)]
        .into_iter()
        .any(|height| variant.epoch_at(height).is_ok_and(is_match))
}

fn flags<'a>(coins: impl Iterator<Item = &'a Coin>) -> String {
    Vec::from_iter(coins.map(|coin| format!("-a {}", coin.variant.name))).join(" or ")
}

impl Offers {
    pub fn new(
        coin: &'static Coin,
        variant: &'static Variant,
        light_of: impl Fn(Epoch) -> Arc<Light> + 'static,
    ) -> Self {
        Self {
            coin,
            variant,
            light_of: Box::new(light_of),
            held: Vec::new(),
            has_doubted_seed: false,
            warning: None,
        }
    }

    fn others(&self) -> impl Iterator<Item = &'static Coin> {
        COINS.into_iter().filter(|other| other.variant.name != self.variant.name)
    }

    /// The height decides. The seed only tells a coin's chains apart, and shows up a wrong variant.
    fn variant_for(&mut self, offer: &Offer, height: u64) -> Result<&'static Variant> {
        let chains = self.coin.test_chains.iter().map(|&(_, variant)| variant);
        let mut ours = [self.variant, self.coin.variant].into_iter().chain(chains);
        if let Some(variant) = ours.find(|variant| fits(variant, offer, height)) {
            return Ok(variant);
        }
        let fitting = flags(self.others().filter(|other| fits(other.variant, offer, height)));
        ensure!(
            fitting.is_empty(),
            "the job's epoch is not {}'s at height {height}; try {fitting}",
            self.variant.name
        );
        if !std::mem::replace(&mut self.has_doubted_seed, true) {
            self.warning = Some(format!(
                "the job's height and epoch disagree, so the height decides; {}",
                self.advice()
            ));
        }
        Ok(self.variant)
    }
}

impl JobMaker for Offers {
    fn job(&mut self, offer: &Offer) -> Result<Job> {
        let height =
            offer.height.context("the job has no height; is the server one of Ethash's?")?;
        let variant = self.variant_for(offer, height)?;
        let epoch = variant.epoch_at(height)?;
        let job = Job::new(variant, (self.light_of)(epoch), offer.header, offer.target);
        let next =
            variant.epoch_at(height + variant.epoch_length).ok().filter(|&next| next != epoch);
        let next = next.map(&self.light_of);
        self.held = [job.light.clone()].into_iter().chain(next.clone()).collect();
        Job { height, has_successors: true, next, block_target: None, ..job }
            .spread(offer.extranonce)
    }

    fn take_warning(&mut self) -> Option<String> {
        self.warning.take()
    }

    fn advice(&self) -> String {
        format!(
            "the likely cause is the wrong variant: this chain may need {}",
            flags(self.others())
        )
    }
}
