//! The lowest hit among scoops, a scoop in each SIMD lane.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::chains::signum::Scoop;
use crate::chains::signum::shabal::{self, PADDING};
use crate::reference::signum::{self as reference, Signature};
use crate::simd::{Lanes, MAX_LANES, Routine, Simd};

/// The lowest hit, and the index of its scoop.
pub fn lowest(simd: Simd, signature: &Signature, scoops: &[Scoop]) -> Option<(u64, usize)> {
    simd.run(Lowest { simd, signature: bytemuck::must_cast(*signature), scoops })
}

struct Lowest<'a> {
    simd: Simd,
    signature: [u32; 8],
    scoops: &'a [Scoop],
}

impl Routine for Lowest<'_> {
    type Output = Option<(u64, usize)>;

    #[inline(always)]
    fn run<L: Lanes>(self) -> Self::Output {
        let Self { simd, signature, scoops } = self;
        // The signature, the scoop and padding make two blocks, for each of Shabal's two streams.
        let mut message = [[L::splat(0); 2]; 32];
        let mut digest = [[L::splat(0); 2]; 8];
        for word in 0..8 {
            message[word] = [L::splat(signature[word]); 2];
        }
        message[24] = [L::splat(PADDING); 2];
        let mut best: Option<(u64, usize)> = None;
        for (nth, group) in scoops.chunks(2 * L::COUNT).enumerate() {
            // Spare lanes repeat the last scoop.
            let place =
                |stream: usize, lane: usize| (stream * L::COUNT + lane).min(group.len() - 1);
            for stream in 0..2 {
                for quad in 0..4 {
                    let words = L::gather(|lane| group[place(stream, lane)].as_chunks().0[quad]);
                    for word in 0..4 {
                        message[8 + 4 * quad + word][stream] = words[word];
                    }
                }
            }
            let (block, last) = bytemuck::cast_slice(&message).split_at(32 * L::COUNT);
            shabal::hash(simd, block, last, bytemuck::cast_slice_mut(&mut digest));
            for (stream, (low, high)) in digest[0].into_iter().zip(digest[1]).enumerate() {
                let highest_wanted = best.map_or(u32::MAX, |(hit, _)| (hit >> 32) as u32);
                if high.at_most(L::splat(highest_wanted)) != 0 {
                    let [low, high] = [low.to_array(), high.to_array()];
                    for lane in 0..L::COUNT {
                        let found = (
                            u64::from(high[lane]) << 32 | u64::from(low[lane]),
                            2 * L::COUNT * nth + place(stream, lane),
                        );
                        best = Some(best.map_or(found, |best| best.min(found)));
                    }
                }
            }
        }
        best
    }
}

fn made_up_scoops(count: usize) -> Vec<Scoop> {
    let mut rng = fastrand::Rng::with_seed(count as u64);
    (0..count).map(|_| [(); 16].map(|()| rng.u32(..))).collect()
}

fn agrees_on(simd: Simd, count: usize) -> bool {
    let signature = [0x5a; 32];
    let scoops = made_up_scoops(count);
    lowest(simd, &signature, &scoops)
        == scoops.iter().map(|scoop| reference::hit(&signature, scoop)).zip(0..).min()
}

pub fn self_test(simd: Simd) -> Result<()> {
    ensure!(agrees_on(simd, 5 * MAX_LANES + 3), "self-test failed: the best hit was not found");
    Ok(())
}

/// The scoops that one thread hashes in a second, from memory.
pub fn scan_rate(simd: Simd, time: Duration) -> Result<f64> {
    self_test(simd)?;
    let scoops = made_up_scoops(crate::chains::signum::plot::MAX_SPAN);
    let began = Instant::now();
    let mut scanned = 0;
    while scanned == 0 || began.elapsed() < time {
        std::hint::black_box(lowest(simd.lanes(), &[0; 32], &scoops));
        scanned += scoops.len();
    }
    Ok(scanned as f64 / began.elapsed().as_secs_f64())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_level_finds_the_plain_checks_best_hit_at_every_length() {
        for simd in Simd::supported() {
            assert!((0..100).chain([1000]).all(|count| agrees_on(simd, count)), "{simd:?}");
        }
    }
}
