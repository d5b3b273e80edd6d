//! What to expect of a sieve's candidates, and what a header is worth.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use ruint::aliases::U256;

use super::plan::{Plan, Sieve, hash_of, member, remainder};
use super::wheel::{LAST_THAT_PAYS, WHEEL, bits_saved_by};
use crate::chains::bitcoin::Header;

/// Costs are in thirds of a bit, so that they fit a byte.
const UNITS_PER_BIT: f64 = 3.0;
/// The bits that it costs to double the safe starts, by taking a later prime into the wheel.
const BITS_PER_DOUBLING: f64 = 0.4;
/// The typical size in bits of a chain's first member.
const DEFAULT_BITS: f64 = 300.0;
const SAMPLED_MULTIPLIERS: usize = 64;

/// Weights for estimating the cost of a hash's wheel. `HeaderCosts` in header.cl has the same layout.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct HeaderCosts {
    /// For each prime of the wheel that does not divide the hash: what it costs, and what
    /// its safe starts take off the cost of the windows.
    step: [u32; WHEEL.len()],
    starts: [u32; WHEEL.len()],
    windows: u32,
    odd_hash: u32,
}

impl HeaderCosts {
    pub fn new(sieve: Sieve, windows: usize) -> Self {
        let units = |bits: f64| (UNITS_PER_BIT * bits).round() as u32;
        let doublings = |count: usize| units(BITS_PER_DOUBLING * (count as f64).log2());
        let costs = WHEEL.map(|prime| match prime {
            ..=LAST_THAT_PAYS => {
                (units(f64::from(prime).log2()), doublings(sieve.safe_residues(prime, 1).count()))
            }
            _ => (units(bits_saved_by(prime)), 0),
        });
        Self {
            step: costs.map(|(step, _)| step),
            starts: costs.map(|(_, starts)| starts),
            windows: doublings(windows),
            odd_hash: units(1.0),
        }
    }

    /// The nonce whose hash has the lowest cost. A tie goes to the lowest nonce.
    pub fn best_nonce(&self, header: &Header, nonces: Range<u64>) -> Option<u32> {
        let cost = |nonce: u32| Some((self.of(hash_of(&header.with_nonce(nonce)))?, nonce));
        nonces.filter_map(|nonce| cost(nonce as u32)).min().map(|(_, nonce)| nonce)
    }

    /// A hash's cost; lower is better. None for a hash below 2^255, which no block may have.
    fn of(&self, hash: U256) -> Option<u32> {
        hash.bit(255).then(|| {
            let missing = (0..WHEEL.len()).filter(|&nth| remainder(hash, WHEEL[nth]) != 0);
            let (step, starts) = missing
                .fold((0, 0), |sums, nth| (sums.0 + self.step[nth], sums.1 + self.starts[nth]));
            (step + self.windows.saturating_sub(starts) + u32::from(hash.bit(0)) * self.odd_hash)
                .min(254)
        })
    }
}

/// The chances that numbers which survive a sieve are prime.
#[derive(Clone, Copy)]
pub struct Odds {
    pub sieve: Sieve,
    /// How many times likelier a survivor is to be prime than a random number of its size.
    lift: f64,
}

impl Odds {
    pub fn new(sieve: Sieve) -> Self {
        let odd_part: f64 =
            sieve.primes().iter().map(|&prime| f64::from(prime) / f64::from(prime - 1)).product();
        Self { sieve, lift: 2.0 * odd_part }
    }

    /// The chance that the first `primes` members of one of the plan's candidates are prime.
    pub fn of_chain(&self, plan: &Plan, primes: u32) -> f64 {
        let sample = |nth: usize| {
            let place = (nth as f64 + 0.5) / SAMPLED_MULTIPLIERS as f64;
            // Shuffle the windows, so that early ones do not all get early places.
            let window = (nth * 37 % SAMPLED_MULTIPLIERS) * plan.starts.len() / SAMPLED_MULTIPLIERS;
            let multiplier =
                plan.starts[window] as f64 + place * f64::from(self.sieve.width) * plan.step as f64;
            let bits = (f64::from(plan.hash) * multiplier).log2() + f64::from(plan.first_shift);
            self.summed_over_rows(bits, primes)
        };
        (0..SAMPLED_MULTIPLIERS).map(sample).sum::<f64>()
            / (SAMPLED_MULTIPLIERS * self.sieve.rows().count()) as f64
    }

    fn summed_over_rows(&self, bits: f64, primes: u32) -> f64 {
        let chance = |layer: u32| self.lift / ((bits + f64::from(layer)) * std::f64::consts::LN_2);
        let row = |(kind, first): (_, u32)| {
            (0..primes).map(|nth| chance(first + member(kind, nth).0)).product::<f64>()
        };
        self.sieve.rows().map(row).sum()
    }

    /// The number of rows in a window, each discounted because longer numbers are less often prime.
    pub fn effective_rows(&self) -> f64 {
        let shortest = self.lift / (DEFAULT_BITS * std::f64::consts::LN_2);
        self.summed_over_rows(DEFAULT_BITS, self.sieve.length)
            / shortest.powi(self.sieve.length as i32)
    }

    /// A generous estimate of the candidates in a window, for sizing buffers.
    pub fn most_candidates(&self) -> f64 {
        let wheel: f64 =
            WHEEL.iter().map(|&prime| f64::from(prime) / f64::from(prime - 1)).product();
        let survival = (2.0 * wheel / self.lift).powi(self.sieve.length as i32);
        1.5 * survival * f64::from(self.sieve.width) * self.sieve.rows().count() as f64
    }
}

/// xpmclient's estimate of chains found, from the share of candidates whose first four members pass.
pub fn chains_by_passes(candidates: f64, passed_four: f64, length: u32) -> f64 {
    let chance =
        (passed_four / candidates).powf(0.25) - 0.0003 * (f64::from(length - 1) / 2.0 - 1.5);
    candidates * chance.max(0.0).powi(length as i32)
}
