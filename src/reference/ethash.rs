//! Ethash and Etchash: epochs, the cache, and a hash from the cache alone.

use std::array::from_fn;

use bytemuck::must_cast;
use sha3::{Digest, Keccak256, Keccak512};

use super::error::{Error, require};

/// The number of blocks that share a seed.
const SEED_SPAN: u64 = 30_000;
/// The last epoch in the nodes' size tables. Its DAG has 17 GiB.
pub const LAST_EPOCH: u32 = 2047;
const CACHE_ROUNDS: usize = 3;
/// The number of DAG pages that a hash reads.
pub const ACCESSES: u32 = 64;

pub type Hash = [u8; 32];
pub type Node = [u32; 16];
/// Two nodes of the DAG.
pub type Page = [u32; 32];

/// All that a cache and its DAG depend on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Epoch {
    pub number: u32,
    /// How many times zero is hashed to give the epoch's seed.
    pub seed_number: u32,
    pub cache_nodes: u32,
    pub pages: u32,
    /// The number of cache nodes that are mixed into each DAG node.
    pub parents: u32,
}

impl Epoch {
    /// `first_pages` is the size that the DAG grows from. Ethash has 2^23, and 256 parents.
    pub fn new(number: u32, seed_number: u32, first_pages: u32, parents: u32) -> Self {
        Self {
            number,
            seed_number,
            cache_nodes: prime_below((1 << 18) + (number << 11)),
            pages: prime_below(first_pages + (number << 16)),
            parents,
        }
    }

    pub fn seed(self) -> Hash {
        seeds().nth(self.seed_number as usize).expect("there is no last seed")
    }

    pub fn cache_bytes(self) -> u64 {
        64 * u64::from(self.cache_nodes)
    }

    pub fn dag_bytes(self) -> u64 {
        128 * u64::from(self.pages)
    }
}

fn prime_below(limit: u32) -> u32 {
    let is_prime = |n: &u32| (2..=n.isqrt()).all(|divisor| !n.is_multiple_of(divisor));
    (2..limit).rev().find(is_prime).unwrap_or(2)
}

/// The epoch seeds in order: zero, then each the Keccak-256 of the one before.
pub fn seeds() -> impl Iterator<Item = Hash> {
    std::iter::successors(Some([0; 32]), |seed| Some(Keccak256::digest(seed).into()))
}

/// A chain's epochs. From ECIP-1099's activation on they are twice as long.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rules {
    activation: u64,
}

impl Rules {
    pub const ETHASH: Self = Self { activation: u64::MAX };
    pub const CLASSIC: Self = Self { activation: 11_700_000 };
    pub const MORDOR: Self = Self { activation: 2_520_000 };

    pub fn doubling_at(activation: u64) -> Result<Self, Error> {
        let span = 2 * SEED_SPAN;
        require!(
            activation.is_multiple_of(span),
            "ECIP-1099 can start only at a multiple of {span}"
        );
        Ok(Self { activation })
    }

    pub fn at_height(self, height: u64) -> Result<Epoch, Error> {
        let seeds_each = if height < self.activation { 1 } else { 2 };
        let number = height / (seeds_each * SEED_SPAN);
        require!(
            number <= LAST_EPOCH.into(),
            "height {height} is in epoch {number}, and the last is {LAST_EPOCH}"
        );
        Ok(Epoch::new(number as u32, (number * seeds_each) as u32, 1 << 23, 256))
    }

    /// The epoch with this seed, or None if these rules never use it.
    pub fn with_seed(self, seed_number: u32) -> Option<Epoch> {
        let epoch = self.at_height(u64::from(seed_number) * SEED_SPAN).ok();
        epoch.filter(|epoch| epoch.seed_number == seed_number)
    }

    pub fn after(self, epoch: Epoch) -> Option<Epoch> {
        [1, 2].into_iter().find_map(|step| self.with_seed(epoch.seed_number + step))
    }

    pub fn first_height(self, number: u32) -> u64 {
        let doubled = 2 * SEED_SPAN * u64::from(number);
        if doubled >= self.activation { doubled } else { doubled / 2 }
    }
}

pub struct Outcome {
    pub hash: Hash,
    pub mix_hash: Hash,
}

fn fnv(a: u32, b: u32) -> u32 {
    a.wrapping_mul(0x0100_0193) ^ b
}

fn keccak_512(bytes: &[u8]) -> Node {
    must_cast(<[u8; 64]>::from(Keccak512::digest(bytes)))
}

/// Builds the epoch's cache, in a second or two. Fails early once `is_wanted` returns false.
pub fn cache(epoch: Epoch, is_wanted: impl Fn() -> bool) -> Result<Vec<Node>, Error> {
    let count = epoch.cache_nodes as usize;
    let mut cache = Vec::new();
    require!(cache.try_reserve_exact(count).is_ok(), "there is no memory for the cache");
    let next = |node: &Node| Some(keccak_512(bytemuck::bytes_of(node)));
    cache.extend(std::iter::successors(Some(keccak_512(&epoch.seed())), next).take(count));
    for _ in 0..CACHE_ROUNDS {
        require!(is_wanted(), "the cache is no longer wanted");
        for place in 0..count {
            let before = cache[(place + count - 1) % count];
            let partner = cache[cache[place][0] as usize % count];
            let mixed: Node = from_fn(|word| before[word] ^ partner[word]);
            cache[place] = keccak_512(bytemuck::bytes_of(&mixed));
        }
    }
    Ok(cache)
}

pub fn page(epoch: Epoch, cache: &[Node], number: u32) -> Page {
    must_cast(nodes::<2>(epoch, cache, 2 * number))
}

/// Computes the DAG's nodes from `first` on. They are made side by side, so that their reads overlap.
pub fn nodes<const COUNT: usize>(epoch: Epoch, cache: &[Node], first: u32) -> [Node; COUNT] {
    let parent = |word: u32| &cache[(word % epoch.cache_nodes) as usize];
    let indexes: [u32; COUNT] = from_fn(|i| first + i as u32);
    let mut nodes = indexes.map(|index| {
        let mut node = *parent(index);
        node[0] ^= index;
        keccak_512(bytemuck::bytes_of(&node))
    });
    let mut parents: [_; COUNT] = from_fn(|i| parent(fnv(indexes[i], nodes[i][0])));
    for step in 1..=epoch.parents {
        // Each read waits for the last, so the word that picks the next is worked out first.
        let now = parents;
        let word = step as usize % 16;
        parents = from_fn(|i| parent(fnv(indexes[i] ^ step, fnv(nodes[i][word], now[i][word]))));
        for (node, parent) in nodes.iter_mut().zip(now) {
            *node = from_fn(|word| fnv(node[word], parent[word]));
        }
    }
    nodes.map(|node| keccak_512(bytemuck::bytes_of(&node)))
}

pub fn hash(epoch: Epoch, cache: &[Node], header: &Hash, nonce: u64) -> Outcome {
    let seed = keccak_512(&[&header[..], &nonce.to_le_bytes()].concat());
    let mut mix: Page = must_cast([seed, seed]);
    for step in 0..ACCESSES {
        let page = page(epoch, cache, fnv(step ^ seed[0], mix[step as usize % 32]) % epoch.pages);
        mix = from_fn(|word| fnv(mix[word], page[word]));
    }
    let fold = |i: usize| fnv(fnv(fnv(mix[4 * i], mix[4 * i + 1]), mix[4 * i + 2]), mix[4 * i + 3]);
    let mix_hash: Hash = must_cast::<[u32; 8], _>(from_fn(fold));
    let hash =
        Keccak256::new_with_prefix(bytemuck::bytes_of(&seed)).chain_update(mix_hash).finalize();
    Outcome { hash: hash.into(), mix_hash }
}
