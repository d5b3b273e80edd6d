//! Ethash on a CPU, a batch of nonces at a time.

use std::array::from_fn;

use bytemuck::must_cast;

use crate::chains::dag::batch::{BATCH, Hasher, Mixes, Modulus, Walks, absorb, fnv, pick};
use crate::chains::dag::cpu::CpuHash;
use crate::chains::dag::host_dag::Chunks;
use crate::chains::dag::job::Job;
use crate::chains::dag::keccak::{Block, RATE_256, RATE_512, hash_each};
use crate::reference::ethash::{ACCESSES, Page};

/// The hashes that take turns. Their reads overlap, and a DAG's pages take long to arrive.
const WALKS: usize = 4 * BATCH;

pub struct CpuEthash;

impl CpuHash for CpuEthash {
    const PAGES_PER_HASH: i64 = ACCESSES as i64;
    const NONCES_AT_ONCE: usize = WALKS;

    fn top_words(
        &mut self,
        job: &Job,
        hasher: Hasher,
        dag: Option<&Chunks>,
        first: u64,
    ) -> impl IntoIterator<Item = u32> {
        let header: [u32; 8] = must_cast(job.header);
        let mut blocks: [_; WALKS] = from_fn(|hash| {
            Block::new(
                &header,
                &must_cast::<_, [u32; 2]>(first.wrapping_add(hash as u64)),
                RATE_512,
            )
        });
        hash_each(hasher.simd, &mut blocks);
        let seeds = blocks.each_ref().map(Block::digest);

        let mut mixes = Mixes::<32, WALKS>(seeds.map(|seed| must_cast([seed, seed])));
        let salts = seeds.map(|seed| seed[0]);
        let rows = Modulus::new(hasher.epoch.pages);
        match dag {
            Some(table) => {
                hasher.simd.run(Walks { mixes: &mut mixes, salts, steps: ACCESSES, table, rows })
            }
            None => (mixes.0.chunks_mut(BATCH).zip(salts.chunks(BATCH)))
                .for_each(|(mixes, salts)| walk_without_dag(hasher, mixes, salts, rows)),
        }

        for ((block, seed), mix) in blocks.iter_mut().zip(&seeds).zip(mixes.0) {
            let quads: [[u32; 4]; 8] = must_cast(mix);
            *block =
                Block::new(seed, &quads.map(|[a, b, c, d]| fnv(fnv(fnv(a, b), c), d)), RATE_256);
        }
        hash_each(hasher.simd, &mut blocks);
        blocks.each_ref().map(|block| block.digest()[0].swap_bytes())
    }
}

fn walk_without_dag(hasher: Hasher, mixes: &mut [Page], salts: &[u32], rows: Modulus) {
    for step in 0..ACCESSES {
        let pages = hasher.pages(from_fn(|hash| pick(&mixes[hash], salts[hash], step, rows)));
        mixes.iter_mut().zip(&pages).for_each(|(mix, page)| absorb(mix, page));
    }
}
