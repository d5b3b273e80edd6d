//! scrypt on CPU lanes. Each lane mixes its own hash, so Salsa needs no shuffles; rows are
//! transposed on their way to memory, so that each is two whole cache lines.

use super::pbkdf2::{Head, Keyed, ROWS};
use crate::chains::bitcoin::job::Job;
use crate::chains::common::scan::keep;
use crate::engine::{Index, Inline, Lease, ReportThreshold, Searcher};
use crate::simd::{Lanes, MAX_LANES, Routine, Simd, prefetch, unroll};

/// How many vectors of hashes are interleaved, so that one's rows load while another is mixed.
const BATCHES: usize = 2;

#[derive(Clone, Copy)]
#[repr(align(128))]
struct Row([[u32; 4]; 8]);

pub fn searcher(simd: Simd) -> Box<dyn Searcher<Job>> {
    let mut scratch = Vec::new();
    Box::new(Inline::new(
        (BATCHES * MAX_LANES) as u64,
        move |job: &Job, lease: Lease, threshold| {
            simd.run(Search {
                head: Head::new(&job.header_at(lease.start)),
                lease,
                threshold,
                scratch: &mut scratch,
            })
        },
    ))
}

struct Search<'a> {
    head: Head,
    lease: Lease,
    threshold: ReportThreshold,
    scratch: &'a mut Vec<Row>,
}

impl Routine for Search<'_> {
    type Output = Vec<Index>;

    #[inline(always)]
    fn run<L: Lanes>(self) -> Vec<Index> {
        let Self { head, lease, threshold, scratch } = self;
        scratch.resize(BATCHES * ROWS * L::COUNT, Row([[0; 4]; 8]));
        let mut found = Vec::new();
        for first in (0..lease.count).step_by(BATCHES * L::COUNT) {
            let offsets: [u64; BATCHES] =
                std::array::from_fn(|batch| first + (batch * L::COUNT) as u64);
            let mut keys = Vec::new();
            let mut rows = [[L::splat(0); 32]; BATCHES];
            for (offset, row) in offsets.into_iter().zip(&mut rows) {
                let nonces = L::splat((lease.start + Index::from(offset)) as u32)
                    + L::from_fn(|lane| lane as u32);
                let key = Keyed::new(&head, nonces);
                *row = key.expand(&head);
                keys.push(key);
            }
            ro_mix(&mut rows, scratch);
            for ((offset, row), key) in offsets.into_iter().zip(&rows).zip(&keys) {
                keep(
                    key.top_words(row).at_most(L::splat(threshold.value)),
                    offset,
                    lease,
                    &mut found,
                );
            }
        }
        found
    }
}

/// A batch's part of `scratch` holds row 0 of each lane, then row 1 of each, and so on.
#[inline(always)]
fn ro_mix<L: Lanes>(batches: &mut [[L; 32]; BATCHES], scratch: &mut [Row]) {
    for (x, scratch) in batches.iter_mut().zip(scratch.chunks_exact_mut(ROWS * L::COUNT)) {
        for rows in scratch.chunks_exact_mut(L::COUNT) {
            for (part, &words) in x.as_chunks::<4>().0.iter().enumerate() {
                L::scatter(words, |lane, words| rows[lane].0[part] = words);
            }
            mix(x);
        }
    }
    for _ in 0..ROWS {
        for (x, scratch) in batches.iter_mut().zip(scratch.chunks_exact(ROWS * L::COUNT)) {
            let rows = wanted_rows(x, scratch);
            for (part, words) in x.as_chunks_mut::<4>().0.iter_mut().enumerate() {
                let earlier = L::gather(|lane| rows[lane].0[part]);
                unroll!(i in [0, 1, 2, 3] {
                    words[i] = words[i] ^ earlier[i];
                });
            }
            mix(x);
            for row in &wanted_rows(x, scratch)[..L::COUNT] {
                prefetch(&row.0[0]);
                prefetch(&row.0[4]);
            }
        }
    }
}

#[inline(always)]
fn wanted_rows<'a, L: Lanes>(x: &[L; 32], scratch: &'a [Row]) -> [&'a Row; MAX_LANES] {
    let numbers = x[16].to_array();
    let mut rows = [&scratch[0]; MAX_LANES];
    for lane in 0..L::COUNT {
        rows[lane] = &scratch[numbers[lane] as usize % ROWS * L::COUNT + lane];
    }
    rows
}

#[inline(always)]
fn mix<L: Lanes>(x: &mut [L; 32]) {
    let (left, right) = x.split_at_mut(16);
    salsa(left, right);
    salsa(right, left);
}

/// block = Salsa20/8(block ^ other)
#[inline(always)]
fn salsa<L: Lanes>(block: &mut [L], other: &[L]) {
    let mut x = [L::splat(0); 16];
    unroll!(i in [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15] {
        block[i] = block[i] ^ other[i];
        x[i] = block[i];
    });
    for _ in 0..4 {
        four_quarter_rounds(&mut x, [[0, 4, 8, 12], [5, 9, 13, 1], [10, 14, 2, 6], [15, 3, 7, 11]]);
        four_quarter_rounds(&mut x, [[0, 1, 2, 3], [5, 6, 7, 4], [10, 11, 8, 9], [15, 12, 13, 14]]);
    }
    unroll!(i in [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15] {
        block[i] = block[i] + x[i];
    });
}

/// Interleaves four quarter-rounds, since each step of one depends on the step before.
#[inline(always)]
fn four_quarter_rounds<L: Lanes>(x: &mut [L; 16], quarters: [[usize; 4]; 4]) {
    unroll!(step in [0, 1, 2, 3] {
            unroll!(quarter in [0, 1, 2, 3] {
                let words = quarters[quarter];
    let changed = words[(step + 1) % 4];
    let sum = x[words[step]] + x[words[(step + 3) % 4]];
                x[changed] = x[changed] ^ sum.rotate_right(32 - [7, 9, 13, 18][step]);
            });
        });
}
