//! Walks and DAG pages on a CPU, a batch at a time. Each is a chain of reads that wait for one
//! another, so a batch's chains take turns, and each prefetches its next row.

use std::array::from_fn;

use bytemuck::must_cast;

use super::epoch::Epoch;
use super::keccak::{Block, RATE_512, hash_each};
use crate::reference::ethash::{Node, Page};
use crate::simd::{Lanes, MAX_LANES, Routine, Simd, prefetch};

pub const BATCH: usize = MAX_LANES;
const FNV_PRIME: u32 = 0x0100_0193;

/// Computes remainders by a fixed divisor with a multiplication instead of a division.
#[derive(Clone, Copy)]
pub struct Modulus {
    pub divisor: u32,
    pub reciprocal: u32,
}

impl Modulus {
    /// `divisor` must be from 2 to 2^31.
    pub fn new(divisor: u32) -> Self {
        Self { divisor, reciprocal: ((1 << 32) / u64::from(divisor)) as u32 }
    }

    #[inline(always)]
    pub fn of(self, number: u32) -> u32 {
        // The quotient is at most one short.
        let quotient = ((u64::from(number) * u64::from(self.reciprocal)) >> 32) as u32;
        let rest = number - quotient * self.divisor;
        rest.min(rest.wrapping_sub(self.divisor))
    }
}

/// The rows that a walk reads: the cache's nodes or the DAG's pages.
pub trait Table<const WORDS: usize> {
    /// Must be `#[inline(always)]`.
    fn row(&self, number: u32) -> &[u32; WORDS];
}

impl Table<16> for [Node] {
    #[inline(always)]
    fn row(&self, number: u32) -> &Node {
        &self[number as usize]
    }
}

#[inline(always)]
pub fn fnv(a: u32, b: u32) -> u32 {
    a.wrapping_mul(FNV_PRIME) ^ b
}

#[inline(always)]
pub fn absorb<const WORDS: usize>(mix: &mut [u32; WORDS], row: &[u32; WORDS]) {
    for word in 0..WORDS {
        mix[word] = fnv(mix[word], row[word]);
    }
}

/// The row that a walk reads at `step`.
#[inline(always)]
pub fn pick<const WORDS: usize>(mix: &[u32; WORDS], salt: u32, step: u32, rows: Modulus) -> u32 {
    rows.of(fnv(salt ^ step, mix[step as usize % WORDS]))
}

#[repr(align(64))]
pub struct Mixes<const WORDS: usize, const WALKS: usize>(pub [[u32; WORDS]; WALKS]);

pub struct Walks<'a, T: ?Sized, const WORDS: usize, const WALKS: usize> {
    pub mixes: &'a mut Mixes<WORDS, WALKS>,
    pub salts: [u32; WALKS],
    pub steps: u32,
    pub table: &'a T,
    pub rows: Modulus,
}

impl<T: Table<WORDS> + ?Sized, const WORDS: usize, const WALKS: usize> Routine
    for Walks<'_, T, WORDS, WALKS>
{
    type Output = ();

    /// Plain loops are enough here: the compiler vectorises the rows by itself.
    #[inline(always)]
    fn run<L: Lanes>(self) {
        let Self { mixes: Mixes(mixes), salts, steps, table, rows } = self;
        let mut next: [_; WALKS] =
            from_fn(|walk| table.row(pick(&mixes[walk], salts[walk], 0, rows)));
        for step in 1..=steps {
            for walk in 0..WALKS {
                let mix = &mut mixes[walk];
                let row = next[walk];
                // Compute the next row's number first, so that the prefetch need not wait for the mix.
                let word = step as usize % WORDS;
                next[walk] = table.row(rows.of(fnv(salts[walk] ^ step, fnv(mix[word], row[word]))));
                for line in (0..WORDS).step_by(16) {
                    prefetch(&next[walk][line]);
                }
                absorb(mix, &{ *row });
            }
        }
    }
}

#[derive(Clone, Copy)]
pub struct Hasher<'a> {
    pub simd: Simd,
    pub epoch: Epoch,
    pub cache: &'a [Node],
}

impl Hasher<'_> {
    pub fn pages(self, numbers: [u32; BATCH]) -> [Page; BATCH] {
        must_cast(
            self.nodes::<{ 2 * BATCH }>(from_fn(|node| 2 * numbers[node / 2] + node as u32 % 2)),
        )
    }

    pub fn nodes<const COUNT: usize>(self, indexes: [u32; COUNT]) -> [Node; COUNT] {
        let rows = Modulus::new(self.epoch.cache_nodes);
        let hashed = |nodes: &[Node; COUNT]| {
            let mut blocks = nodes.each_ref().map(|node| Block::new(node, &[], RATE_512));
            hash_each(self.simd, &mut blocks);
            blocks.each_ref().map(Block::digest)
        };
        let mut mixes = Mixes(hashed(&indexes.map(|index| {
            let mut node = *self.cache.row(rows.of(index));
            node[0] ^= index;
            node
        })));
        let steps = self.epoch.parents;
        let table = self.cache;
        self.simd.run(Walks { mixes: &mut mixes, salts: indexes, steps, table, rows });
        hashed(&mixes.0)
    }
}
