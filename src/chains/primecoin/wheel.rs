//! The windows of one header's hash, in an order that never repeats a multiplier.
//!
//! A window is a progression of multipliers. Its step is the product of the smallest primes, the
//! wheel, and its start is one that none of those marks in any layer, so they need no sieving.
//! Primes that divide the hash drop out of the wheel, which makes every number shorter and so
//! likelier to be prime. That is why headers are searched for such hashes, and a good one is kept.

use ruint::aliases::U256;

use super::plan::{Plan, Sieve, inverse, remainder};

pub const WHEEL: [u32; 18] = [3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37, 41, 43, 47, 53, 59, 61, 67];
/// The largest prime that is always worth having in the wheel. Later ones save a little less than they
/// add to the step, and join only when the safe starts run out, since each multiplies those.
pub const LAST_THAT_PAYS: u32 = 53;
/// The most bits in a multiplier. With the most layers, every member then has at most 343 bits.
pub const MULTIPLIER_BITS: u32 = 62;

/// The gain from a prime that no longer marks candidates, as the equivalent bits of their length.
pub fn bits_saved_by(prime: u32) -> f64 {
    240.0 / f64::from(prime)
}

pub struct Wheel {
    sieve: Sieve,
    hash: U256,
    step: u64,
    /// Each prime of the step, with the residues that a start may have.
    spokes: Vec<(u32, Vec<u32>)>,
    /// The primes that are in neither the hash nor the step, largest first.
    left_out: Vec<u32>,
    /// Multipliers below this belonged to a smaller wheel.
    floor: u64,
    starts_used: u64,
}

impl Wheel {
    pub fn new(sieve: Sieve, hash: U256) -> Self {
        let left_out = WHEEL.into_iter().rev().filter(|&prime| remainder(hash, prime) != 0);
        // Multipliers are odd, or one would repeat the chains of its half.
        let step = 2;
        let spokes = vec![(2, vec![1])];
        let left_out = left_out.collect();
        let mut wheel = Self { sieve, hash, step, spokes, left_out, floor: 0, starts_used: 0 };
        while wheel.left_out.last() <= Some(&LAST_THAT_PAYS) && wheel.grow() {}
        wheel
    }

    /// Grows the wheel until it has this many windows left, or can grow no more. False if it has none.
    pub fn make_room(&mut self, windows: usize) -> bool {
        while self.starts_left() < windows as u64 && self.grow() {}
        self.starts_left() > 0
    }

    /// The wheel's cost in bits, for comparing headers. Lower is better.
    pub fn cost(&self) -> f64 {
        let length =
            (f64::from(self.hash) * self.step as f64).log2() + f64::from(self.first_shift());
        length + self.left_out.iter().map(|&prime| bits_saved_by(prime)).sum::<f64>()
    }

    /// The next windows, or as many as are left.
    pub fn take(&mut self, windows: usize) -> Plan {
        self.make_room(windows);
        // By the Chinese remainder theorem, a start is a sum of one term for each spoke.
        let terms_of = |(prime, residues): &(u32, Vec<u32>)| {
            let others = self.step / u64::from(*prime);
            let unit = inverse((others % u64::from(*prime)) as u32, *prime);
            Vec::from_iter(
                residues.iter().map(|residue| others * u64::from(residue * unit % prime)),
            )
        };
        let terms = Vec::from_iter(self.spokes.iter().map(terms_of));
        let start = |mut nth: u64| {
            let mut sum = 0;
            for terms in &terms {
                sum += terms[(nth % terms.len() as u64) as usize];
                nth /= terms.len() as u64;
            }
            self.floor + sum % self.step
        };
        let numbers = self.starts_used..self.starts_used + self.starts_left().min(windows as u64);
        let starts = numbers.clone().map(start).collect();
        self.starts_used = numbers.end;
        let Self { sieve, hash, step, .. } = *self;
        Plan { sieve, hash, first_shift: self.first_shift(), step, starts }
    }

    fn first_shift(&self) -> u32 {
        u32::from(self.hash.bit(0))
    }

    fn starts_left(&self) -> u64 {
        let all: u64 = self.spokes.iter().map(|(_, residues)| residues.len() as u64).product();
        all - self.starts_used
    }

    /// Adds the next prime to the wheel. False if none is left or fits; the sieve then handles it.
    fn grow(&mut self) -> bool {
        let Some(&prime) = self.left_out.last() else { return false };
        let step = self.step * u64::from(prime);
        let width = u64::from(self.sieve.width);
        let end = self.floor + if self.starts_used > 0 { self.step * width } else { 0 };
        let floor = end.next_multiple_of(step);
        if step.saturating_mul(width).saturating_add(floor) > 1 << MULTIPLIER_BITS {
            return false;
        }
        let base = (remainder(self.hash, prime) << self.first_shift()) % prime;
        self.spokes.push((prime, self.sieve.safe_residues(prime, base).collect()));
        self.left_out.pop();
        self.step = step;
        self.floor = floor;
        self.starts_used = 0;
        true
    }
}
