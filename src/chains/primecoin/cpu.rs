//! The search on a CPU thread. One layer of a window fits the first-level cache.

use std::ops::Range;

use anyhow::{Context, Result};
use ruint::aliases::{U256, U384};

use super::fermat;
use super::odds::HeaderCosts;
use super::plan::{Candidate, Plan, Sieve, Tuning, inverse, member, remainder};
use super::stages::{Limits, MAX_CHAINS, Outcome, Stages};
use crate::chains::bitcoin::Header;
use crate::simd::Simd;

/// Candidates are tested in batches of this, so that an easy target ends a launch early.
const BATCH: usize = 2048;

pub struct CpuStages {
    simd: Simd,
    outcome: Option<Outcome>,
}

/// What is needed to find the multipliers that one sieving prime marks.
struct Roots {
    prime: u32,
    /// The first mark in layer 0's bitmap for origin - 1, in a window that starts at multiplier 0.
    first: u32,
    step_inverse: u32,
}

fn roots(plan: &Plan) -> Vec<Roots> {
    let roots = |&prime: &u32| {
        let times = |a: u32, b: u32| (u64::from(a) * u64::from(b) % u64::from(prime)) as u32;
        let base = remainder(plan.hash, prime) << plan.first_shift;
        let both =
            Some(times(base, (plan.step % u64::from(prime)) as u32)).filter(|&both| both != 0)?;
        let first = inverse(both, prime);
        Some(Roots { prime, first, step_inverse: times(first, base) })
    };
    plan.sieve.primes().iter().filter_map(roots).collect()
}

/// Sets every `prime`th bit from `first` on.
fn mark(layer: &mut [u8], first: u32, prime: u32) {
    let mut bit = first as usize;
    let prime = prime as usize;
    if prime < layer.len() / 8 {
        // Eight marks later, the same bit of a byte comes round again.
        for _ in 0..8 {
            let mut byte = bit / 8;
            let mask = 1 << (bit % 8);
            while let Some(place) = layer.get_mut(byte) {
                *place |= mask;
                byte += prime;
            }
            bit += prime;
        }
    } else {
        while let Some(place) = layer.get_mut(bit / 8) {
            *place |= 1 << (bit % 8);
            bit += prime;
        }
    }
}

/// Sieves one window. Each layer fills two of `bitmaps`: for origin - 1, then for origin + 1.
fn sieve_window(sieve: Sieve, roots: &[Roots], start: u64, bitmaps: &mut [u64]) {
    let offset = |root: &Roots| {
        (start % u64::from(root.prime) * u64::from(root.step_inverse) % u64::from(root.prime))
            as u32
    };
    let mut places: Vec<_> =
        roots.iter().map(|root| (root.prime, root.first, root.prime - offset(root))).collect();
    bitmaps.fill(0);
    for (nth, layer) in
        bytemuck::cast_slice_mut(bitmaps).chunks_mut(sieve.width as usize / 8).enumerate()
    {
        for (prime, root, offset) in &mut places {
            let sum = *offset + if nth % 2 == 0 { *root } else { *prime - *root };
            mark(layer, sum.min(sum.wrapping_sub(*prime)), *prime);
            if nth % 2 == 1 {
                *root = (*root + *root % 2 * *prime) / 2;
            }
        }
    }
}

fn candidates(plan: &Plan) -> Vec<Candidate> {
    let sieve = plan.sieve;
    let roots = roots(plan);
    let words = plan.sieve.width as usize / 64;
    let mut bitmaps = vec![0; 2 * sieve.layers as usize * words];
    let mut row = vec![0_u64; words];
    let mut found = Vec::new();
    for &start in &plan.starts {
        sieve_window(sieve, &roots, start, &mut bitmaps);
        for (kind, layer) in sieve.rows() {
            row.fill(0);
            for (later, is_above) in (0..sieve.length).map(|nth| member(kind, nth)) {
                let bitmap =
                    &bitmaps[(2 * (layer + later) as usize + usize::from(is_above)) * words..];
                row.iter_mut().zip(bitmap).for_each(|(row, marks)| *row |= marks);
            }
            for (word, &marks) in (0..).zip(&row).filter(|(_, marks)| **marks != u64::MAX) {
                let clear = (0..64)
                    .filter(|bit| marks >> bit & 1 == 0)
                    .map(|bit| start + (64 * word + bit) * plan.step);
                found.extend(clear.map(|multiplier| Candidate {
                    multiplier,
                    shift: plan.first_shift + layer,
                    kind: kind as u32,
                }));
            }
        }
    }
    found
}

impl CpuStages {
    pub fn new(simd: Simd) -> Self {
        Self { simd: simd.lanes(), outcome: None }
    }

    fn test_all(&self, hash: U256, candidates: &[Candidate], members: u32) -> Outcome {
        let mut outcome = Outcome { reached: vec![0; members as usize + 1], chains: Vec::new() };
        for batch in candidates.chunks(BATCH) {
            let mut alive = batch.to_vec();
            for nth in 0..members {
                outcome.reached[nth as usize] += alive.len() as u64;
                let number = |candidate: &Candidate| {
                    let (later, is_above) = member(candidate.kind(), nth);
                    let origin = (U384::from(hash) * U384::from(candidate.multiplier))
                        << (candidate.shift + later);
                    if is_above { origin + U384::ONE } else { origin - U384::ONE }
                };
                let mut passed =
                    fermat::passes(self.simd, &Vec::from_iter(alive.iter().map(number)))
                        .into_iter();
                alive.retain(|_| passed.next() == Some(true));
            }
            outcome.reached[members as usize] += alive.len() as u64;
            outcome.chains.extend(alive);
            if outcome.chains.len() >= MAX_CHAINS {
                outcome.chains.truncate(MAX_CHAINS);
                break;
            }
        }
        outcome
    }
}

impl Stages for CpuStages {
    const FERMAT_WIDTHS: &[(u32, &str)] = &[(320, "fermat_320_bits_per_thread_second")];

    fn limits(&self) -> Limits {
        Limits {
            tuning: Tuning { depth: 1 << 16, extra_layers: 10 },
            in_flight: 1,
            // With fewer windows, finding the roots would take too much of a launch.
            fewest_windows: 3,
            most_windows: 1 << 10,
            most_candidates: 1 << 14,
            shortest_reported: 4,
            shortest_in_bench: 4,
        }
    }

    fn best_nonce(
        &mut self,
        header: &Header,
        nonces: Range<u64>,
        costs: &HeaderCosts,
    ) -> Result<Option<u32>> {
        Ok(costs.best_nonce(header, nonces))
    }

    fn start(&mut self, plan: &Plan, members: u32) -> Result<()> {
        self.outcome = Some(self.test_all(plan.hash, &candidates(plan), members));
        Ok(())
    }

    fn finish(&mut self) -> Result<Outcome> {
        self.outcome.take().context("no launch is in flight")
    }

    fn candidates(&mut self, plan: &Plan) -> Result<Vec<Candidate>> {
        Ok(candidates(plan))
    }

    fn test(
        &mut self,
        plan: &Plan,
        candidates: &[Candidate],
        members: u32,
        repeats: u32,
    ) -> Result<Outcome> {
        let outcomes = (0..repeats)
            .map(|_| std::hint::black_box(self.test_all(plan.hash, candidates, members)));
        outcomes.reduce(|_, last| last).context("nothing was tested")
    }
}
