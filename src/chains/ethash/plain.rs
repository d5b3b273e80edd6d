//! The plain check: a hash from the cache alone, as the specification gives it.

use std::array::from_fn;

use bytemuck::must_cast;
use sha3::{Digest, Keccak256, Keccak512};

use super::epoch::{Epoch, Hash};
use super::{ACCESSES, Node, Page};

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

/// A page's two nodes are made side by side, so that their reads overlap.
pub fn page(epoch: Epoch, cache: &[Node], number: u32) -> Page {
    let parent = |word: u32| &cache[(word % epoch.cache_nodes) as usize];
    let indexes = [2 * number, 2 * number + 1];
    let mut nodes = indexes.map(|index| {
        let mut node = *parent(index);
        node[0] ^= index;
        keccak_512(bytemuck::bytes_of(&node))
    });
    let mut parents = [0, 1].map(|i| parent(fnv(indexes[i], nodes[i][0])));
    for step in 1..=epoch.parents {
        // Each read waits for the last, so the word that picks the next is worked out first.
        let (now, word) = (parents, step as usize % 16);
        parents = [0, 1].map(|i| parent(fnv(indexes[i] ^ step, fnv(nodes[i][word], now[i][word]))));
        for (node, parent) in nodes.iter_mut().zip(now) {
            *node = from_fn(|word| fnv(node[word], parent[word]));
        }
    }
    must_cast(nodes.map(|node| keccak_512(bytemuck::bytes_of(&node))))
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
