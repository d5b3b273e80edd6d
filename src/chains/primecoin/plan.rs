//! What one launch sieves.
//!
//! An origin is the header's hash times an odd multiplier times 2^shift. Layer j of the sieve marks
//! the multipliers for which hash * multiplier * 2^j, less one or plus one, has a small factor, and
//! a chain needs a run of layers without a mark. So each layer serves the chains of many shifts.

use std::sync::LazyLock;

use bytemuck::{Pod, Zeroable};
use ruint::aliases::U256;

use crate::chains::bitcoin::Header;
use crate::chains::bitcoin::merkle::sha256d;
use crate::reference::primecoin::Kind;

/// The chain length at which miners are compared. Mainnet has stayed near it.
pub const DEFAULT_LENGTH: u32 = 10;

/// The multipliers in a full window. This and `MAX_LAYERS` must match the kernels.
pub const WINDOW: u32 = 1 << 18;
pub const MAX_LAYERS: u32 = 24;
pub const DEEPEST: u32 = 1 << 20;
const NARROWEST_WINDOW: u32 = WINDOW / 32;

/// The odd primes below [`DEEPEST`].
pub static PRIMES: LazyLock<Vec<u32>> = LazyLock::new(|| {
    let mut is_prime = vec![true; DEEPEST as usize];
    for factor in (3..=DEEPEST.isqrt() as usize).step_by(2) {
        (factor * factor..is_prime.len())
            .step_by(factor)
            .for_each(|multiple| is_prime[multiple] = false);
    }
    (3..DEEPEST).step_by(2).filter(|&number| is_prime[number as usize]).collect()
});

/// A device's sieve parameters, for chains of length 10. [`Sieve::new`] scales them to others.
#[derive(Clone, Copy)]
pub struct Tuning {
    pub depth: u32,
    /// The layers to sieve beyond the chain's length.
    pub extra_layers: u32,
}

/// The sieve for one length of chain.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sieve {
    pub length: u32,
    pub layers: u32,
    /// The multipliers in a window: a power of two.
    pub width: u32,
    /// The sieve uses the primes below this.
    pub depth: u32,
}

impl Sieve {
    pub fn usual(tuning: Tuning) -> Self {
        Self::new(DEFAULT_LENGTH, tuning)
    }

    /// Short chains leave so many candidates that their sieve is made narrow and deep.
    pub fn new(length: u32, tuning: Tuning) -> Self {
        let width = (NARROWEST_WINDOW << (2 * (length - 2)).min(5)).min(WINDOW);
        let depth =
            (u64::from(tuning.depth) << 10 >> length).min(DEEPEST.min(4 * width).into()) as u32;
        let layers = (length + tuning.extra_layers.min(2 * (length - 2))).min(MAX_LAYERS);
        Self { length, layers, width, depth }
    }

    pub fn primes(self) -> &'static [u32] {
        &PRIMES[..PRIMES.partition_point(|&prime| prime < self.depth)]
    }

    /// The sieve's rows: each kind of chain, with each first layer that leaves room for it.
    pub fn rows(self) -> impl Iterator<Item = (Kind, u32)> {
        Kind::ALL.into_iter().flat_map(move |kind| {
            (0..self.layers - member(kind, self.length - 1).0).map(move |layer| (kind, layer))
        })
    }

    /// The share of a row's chains that no prime from the `first` on marks. Those must be past the wheel's.
    pub fn survival_from(self, first: usize) -> f64 {
        let spared = |&prime: &u32| 1.0 - f64::from(self.length) / f64::from(prime);
        self.primes().iter().skip(first).map(spared).product()
    }

    /// The residues modulo `prime` of the multipliers that it marks in no layer.
    pub fn safe_residues(self, prime: u32, base: u32) -> impl Iterator<Item = u32> {
        let is_safe = move |&residue: &u32| {
            let doublings = std::iter::successors(Some(base * residue % prime), move |origin| {
                Some(2 * origin % prime)
            });
            doublings.take(self.layers as usize).all(|origin| origin != 1 && origin != prime - 1)
        };
        (0..prime).filter(is_safe)
    }
}

/// Where a chain's `nth` member is: its layer, counted from the chain's first, and whether it is that
/// layer's origin + 1 rather than origin - 1.
pub fn member(kind: Kind, nth: u32) -> (u32, bool) {
    match kind {
        Kind::First => (nth, false),
        Kind::Second => (nth, true),
        Kind::BiTwin => (nth / 2, nth % 2 == 1),
    }
}

/// A chain that survived the sieve, with origin hash * `multiplier` * 2^`shift`. As in lists.cl.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C)]
pub struct Candidate {
    pub multiplier: u64,
    pub shift: u32,
    pub kind: u32,
}

impl Candidate {
    pub fn kind(self) -> Kind {
        Kind::ALL[self.kind as usize % 3]
    }
}

pub fn hash_of(header: &Header) -> U256 {
    U256::from_le_bytes(sha256d(&[header.bytes()]))
}

pub fn remainder(hash: U256, prime: u32) -> u32 {
    let words: [u32; 8] = bytemuck::must_cast(hash.into_limbs());
    words.iter().rev().fold(0, |rest, &word| (rest << 32 | u64::from(word)) % u64::from(prime))
        as u32
}

/// The inverse of `number` modulo a prime that does not divide it.
pub fn inverse(number: u32, prime: u32) -> u32 {
    let mut old = (prime, 0_i64);
    let mut new = (number % prime, 1_i64);
    while new.0 > 1 {
        (old, new) = (new, (old.0 % new.0, old.1 - i64::from(old.0 / new.0) * new.1));
    }
    new.1.rem_euclid(prime.into()) as u32
}

pub struct Plan {
    pub sieve: Sieve,
    pub hash: U256,
    /// The shift of layer 0. An origin must be even, so it is 1 for an odd hash.
    pub first_shift: u32,
    pub step: u64,
    /// Each window's first multiplier.
    pub starts: Vec<u64>,
}
