//! Chooses the nonces of a new plot. A random place among 2^63 keeps it clear of the plots that
//! cannot be seen, on other disks and machines.

use std::ops::Range;

use anyhow::{Context, Result};

use super::layout::Layout;

/// New nonces stay below 2^63, since some programs read a larger one as negative.
const END: u128 = 1 << 63;

#[derive(Clone, Copy)]
pub struct Shard {
    pub index: u64,
    pub count: u64,
}

impl Shard {
    /// The shard's nonces. There is one more range than shards, so that they may count from 0 or 1.
    fn nonces(self) -> Range<u128> {
        let width = END / (u128::from(self.count) + 1);
        u128::from(self.index) * width..(u128::from(self.index) + 1) * width
    }
}

/// Picks the start of a free range of `total` nonces at random. `taken` must be sorted.
pub fn random_start(total: u128, shard: Option<Shard>, taken: &[Layout]) -> Result<u128> {
    // Use the system's randomness: two machines that boot alike could seed their generators alike.
    let random = getrandom::u64().context("the system gave no random number")?;
    let starts = free_starts(total, shard.map_or(0..END, Shard::nonces), taken);
    pick(&starts, random).with_context(|| format!("there is no free range of {total} nonces"))
}

fn free_starts(total: u128, allowed: Range<u128>, taken: &[Layout]) -> Vec<Range<u128>> {
    let mut gaps = Vec::new();
    let mut from = allowed.start;
    for layout in taken.iter().filter(|layout| u128::from(layout.start) < allowed.end) {
        gaps.push(from..layout.start.into());
        from = from.max(u128::from(layout.last()) + 1);
    }
    gaps.push(from..allowed.end);
    let starts = gaps.into_iter().map(|gap| gap.start..(gap.end + 1).saturating_sub(total));
    starts.filter(|starts| !starts.is_empty()).collect()
}

fn pick(ranges: &[Range<u128>], random: u64) -> Option<u128> {
    let choices: u128 = ranges.iter().map(|range| range.end - range.start).sum();
    let mut nth = u128::from(random).checked_rem(choices)?;
    ranges.iter().find_map(|range| match nth.checked_sub(range.end - range.start) {
        Some(rest) => {
            nth = rest;
            None
        }
        None => Some(range.start + nth),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::chains::signum::Poc;

    #[test]
    fn every_free_place_in_the_shard_can_be_chosen_and_no_other() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut full = 0;
        for _ in 0..2000 {
            // Each has 127 nonces.
            let shard = Shard { index: rng.u64(..3), count: 1 << 56 }.nonces();
            let total = rng.u128(1..60);
            let layout =
                |_| Layout::new(1, rng.u64(..400), rng.u64(1..80), None, Poc::Two).unwrap();
            let mut taken = Vec::from_iter((0..4).map(layout));
            taken.sort();
            let is_free = |&start: &u128| {
                let is_clear = |layout: &Layout| {
                    start + total <= layout.start.into() || start > layout.last().into()
                };
                taken.iter().all(is_clear) && start + total <= shard.end
            };
            let free = Vec::from_iter(shard.clone().filter(is_free));
            let starts = free_starts(total, shard.clone(), &taken);
            let picked = (0..free.len().max(1) as u64).filter_map(|random| pick(&starts, random));
            assert_eq!(Vec::from_iter(picked), free);
            full += u32::from(free.is_empty());
        }
        assert!((1..1000).contains(&full), "{full}");
    }
}
