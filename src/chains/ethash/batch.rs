//! Hashes and DAG pages on a CPU, a batch at a time. Each is a chain of reads that wait for one
//! another, so a batch's chains take turns, and each prefetches its next row.

use std::array::from_fn;

use bytemuck::must_cast;

use super::epoch::{Epoch, Hash};
use super::keccak::{Block, RATE_256, RATE_512, hash_each};
use super::{ACCESSES, Node, Page};
use crate::simd::{Lanes, MOST_LANES, Routine, Simd, prefetch};

pub const BATCH: usize = MOST_LANES;
const FNV_PRIME: u32 = 0x0100_0193;

/// The remainder by a number that stays the same, without a division.
#[derive(Clone, Copy)]
pub struct Modulus {
    pub divisor: u32,
    pub reciprocal: u32,
}

impl Modulus {
    /// For a divisor from 2 to 2^31.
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

/// Where a walk's rows come from.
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
fn fnv(a: u32, b: u32) -> u32 {
    a.wrapping_mul(FNV_PRIME) ^ b
}

#[inline(always)]
fn absorb<const WORDS: usize>(mix: &mut [u32; WORDS], row: &[u32; WORDS]) {
    for word in 0..WORDS {
        mix[word] = fnv(mix[word], row[word]);
    }
}

/// The row that a walk reads at `step`.
#[inline(always)]
fn pick<const WORDS: usize>(mix: &[u32; WORDS], salt: u32, step: u32, rows: Modulus) -> u32 {
    rows.of(fnv(salt ^ step, mix[step as usize % WORDS]))
}

#[repr(align(64))]
struct Mixes<const WORDS: usize, const WALKS: usize>([[u32; WORDS]; WALKS]);

struct Walks<'a, T: ?Sized, const WORDS: usize, const WALKS: usize> {
    mixes: &'a mut Mixes<WORDS, WALKS>,
    salts: [u32; WALKS],
    steps: u32,
    table: &'a T,
    rows: Modulus,
}

impl<T: Table<WORDS> + ?Sized, const WORDS: usize, const WALKS: usize> Routine
    for Walks<'_, T, WORDS, WALKS>
{
    type Output = ();

    /// The compiler makes vectors of the rows by itself.
    #[inline(always)]
    fn run<L: Lanes>(self) {
        let Self { mixes: Mixes(mixes), salts, steps, table, rows } = self;
        let mut next: [_; WALKS] =
            from_fn(|walk| table.row(pick(&mixes[walk], salts[walk], 0, rows)));
        for step in 1..=steps {
            for walk in 0..WALKS {
                let (mix, row) = (&mut mixes[walk], next[walk]);
                // Worked out apart from the vector, so that the prefetch need not wait for it.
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
        let rows = Modulus::new(self.epoch.cache_nodes);
        let hashed = |nodes: &[Node; 2 * BATCH]| {
            let mut blocks = nodes.each_ref().map(|node| Block::new(node, &[], RATE_512));
            hash_each(self.simd, &mut blocks);
            blocks.each_ref().map(Block::digest)
        };
        let indexes = from_fn(|node| 2 * numbers[node / 2] + node as u32 % 2);
        let mut mixes = Mixes(hashed(&indexes.map(|index| {
            let mut node = *self.cache.row(rows.of(index));
            node[0] ^= index;
            node
        })));
        let (steps, table) = (self.epoch.parents, self.cache);
        self.simd.run(Walks { mixes: &mut mixes, salts: indexes, steps, table, rows });
        must_cast(hashed(&mixes.0))
    }

    /// The most significant 32 bits of the hashes of the nonces from `first` on. Without a DAG,
    /// each page is made as it is needed.
    pub fn top_words(
        self,
        dag: Option<&impl Table<32>>,
        header: &Hash,
        first: u64,
    ) -> [u32; BATCH] {
        let header: [u32; 8] = must_cast(*header);
        let mut blocks: [_; BATCH] = from_fn(|hash| {
            Block::new(
                &header,
                &must_cast::<_, [u32; 2]>(first.wrapping_add(hash as u64)),
                RATE_512,
            )
        });
        hash_each(self.simd, &mut blocks);
        let seeds = blocks.each_ref().map(Block::digest);

        let mut mixes = Mixes::<32, BATCH>(seeds.map(|seed| must_cast([seed, seed])));
        let (salts, rows) = (seeds.map(|seed| seed[0]), Modulus::new(self.epoch.pages));
        match dag {
            Some(table) => {
                self.simd.run(Walks { mixes: &mut mixes, salts, steps: ACCESSES, table, rows })
            }
            None => (0..ACCESSES).for_each(|step| {
                let pages =
                    self.pages(from_fn(|hash| pick(&mixes.0[hash], salts[hash], step, rows)));
                mixes.0.iter_mut().zip(&pages).for_each(|(mix, page)| absorb(mix, page));
            }),
        }

        for ((block, seed), mix) in blocks.iter_mut().zip(&seeds).zip(mixes.0) {
            let quads: [[u32; 4]; 8] = must_cast(mix);
            *block =
                Block::new(seed, &quads.map(|[a, b, c, d]| fnv(fnv(fnv(a, b), c), d)), RATE_256);
        }
        hash_each(self.simd, &mut blocks);
        blocks.each_ref().map(|block| block.digest()[0].swap_bytes())
    }
}
