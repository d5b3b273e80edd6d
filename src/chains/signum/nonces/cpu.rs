//! Makes nonces on a CPU thread, one in each SIMD lane.

use anyhow::{Context, Result};

use super::generator::{Batch, Generator, Put};
use crate::chains::signum::shabal::{self, PADDING};
use crate::chains::signum::{Poc, SCOOPS, Scoop};
use crate::os::memory::Slab;
use crate::simd::Simd;

const DIGESTS: usize = 2 * SCOOPS;
const WINDOW_BLOCKS: usize = 64;
/// Where things start, in words of one lane. The seed and its padding follow the digests, and so
/// end every message that reaches them.
const SEED: usize = 8 * DIGESTS;
const BARE_PADDING: usize = SEED + 16;
const WORDS: usize = BARE_PADDING + 16;

pub struct Lanes {
    simd: Simd,
    width: usize,
    /// The key (the digest of the whole nonce), then `WORDS` words, all interleaved by lane.
    words: Slab<u32>,
    batch: Option<Batch>,
}

impl Lanes {
    pub fn new(simd: Simd) -> Result<Self> {
        let width = shabal::width(simd);
        Ok(Self { simd: simd.lanes(), width, words: Slab::new((8 + WORDS) * width)?, batch: None })
    }
}

impl Generator for Lanes {
    fn depth(&self) -> usize {
        1
    }

    fn start(&mut self, batch: Batch) -> Result<()> {
        self.batch = Some(batch);
        Ok(())
    }

    fn poll(&mut self) -> Result<Option<f64>> {
        Ok(None)
    }

    fn finish(&mut self, put: &Put) -> Result<()> {
        let batch = self.batch.take().context("no batch is in flight")?;
        let width = self.width;
        let (key, words) = self.words.split_at_mut(8 * width);
        for lane in 0..width {
            let seed = [batch.account, batch.first.wrapping_add(lane as u64)].map(u64::to_be_bytes);
            let seed = bytemuck::must_cast::<_, [u32; 4]>(seed).into_iter().chain([PADDING]);
            for (place, word) in (SEED..).zip(seed).chain([(BARE_PADDING, PADDING)]) {
                words[place * width + lane] = word;
            }
        }

        for made in 0..DIGESTS {
            let (before, message) = words.split_at_mut((SEED - 8 * made) * width);
            let blocks = WINDOW_BLOCKS.min(made / 2);
            let last = if blocks == WINDOW_BLOCKS {
                message.len() - 16 * width
            } else {
                16 * blocks * width
            };
            let digest = before.len() - 8 * width;
            shabal::hash(
                self.simd,
                &message[..16 * blocks * width],
                &message[last..][..16 * width],
                &mut before[digest..],
            );
        }
        let (chain, tail) = words.split_at(SEED * width);
        shabal::hash(self.simd, chain, &tail[..16 * width], key);

        let mut scoops: Vec<Scoop> = vec![[0; 16]; batch.count];
        for row in 0..SCOOPS {
            let halves = [row, if batch.poc == Poc::One { row } else { SCOOPS - 1 - row }];
            for word in 0..16 {
                let lanes = chain[(16 * halves[word / 8] + word) * width..]
                    .iter()
                    .zip(&key[word % 8 * width..]);
                scoops
                    .iter_mut()
                    .zip(lanes)
                    .for_each(|(scoop, (chained, key))| scoop[word] = chained ^ key);
            }
            put(row, &scoops);
        }
        Ok(())
    }
}
