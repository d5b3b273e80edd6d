//! ProgPoW on a CPU. The program is interpreted, and each of its steps is one loop over the lanes of
//! several hashes, which the compiler vectorises.

use std::array::from_fn;

use bytemuck::must_cast;

use super::program::{
    FNV_BASIS, Math, Merge, Step, Value, fnv1a, program, seed_kiss99, step_kiss99,
};
use crate::chains::dag::batch::{BATCH, Hasher, Modulus, Table};
use crate::chains::dag::cpu::CpuHash;
use crate::chains::dag::epoch::Epoch;
use crate::chains::dag::host_dag::Chunks;
use crate::chains::dag::job::Job;
use crate::chains::dag::keccak::permute_800_each;
use crate::reference::ethash::Page;
use crate::reference::progpow::{L1, L1_WORDS, LANES, ROUNDS, Variant};
use crate::simd::{Lanes, Routine, prefetch};

/// The hashes that run side by side. Their items make one batch of pages.
const HASHES: usize = BATCH / 2;
const WIDTH: usize = HASHES * LANES;
const MAX_REGISTERS: usize = 32;

/// One register, in every lane of every hash.
type Register = [u32; WIDTH];

#[repr(align(64))]
struct Registers([Register; MAX_REGISTERS]);

pub struct CpuProgPow {
    variant: &'static Variant,
    /// With its period.
    program: Option<(u64, Vec<Step>)>,
    l1: Option<(Epoch, Box<L1>)>,
}

impl CpuProgPow {
    pub fn new(variant: &'static Variant) -> Self {
        Self { variant, program: None, l1: None }
    }
}

fn make_l1(hasher: Hasher) -> Box<L1> {
    let batch = |nth: usize| hasher.pages(from_fn(|page| (nth * BATCH + page) as u32));
    Box::new(must_cast::<[[Page; BATCH]; L1_WORDS / 32 / BATCH], _>(from_fn(batch)))
}

fn state(parts: &[&[u32]]) -> [u32; 25] {
    let mut words = parts.iter().copied().flatten();
    from_fn(|_| words.next().copied().unwrap_or(0))
}

impl CpuHash for CpuProgPow {
    const PAGES_PER_HASH: i64 = 2 * ROUNDS as i64;
    const NONCES_AT_ONCE: usize = BATCH;

    fn top_words(
        &mut self,
        job: &Job,
        hasher: Hasher,
        dag: Option<&Chunks>,
        first: u64,
    ) -> impl IntoIterator<Item = u32> {
        let variant = self.variant;
        let period = job.height / variant.period_length;
        self.program.take_if(|(known, _)| *known != period);
        self.l1.take_if(|(known, _)| *known != hasher.epoch);
        let (_, steps) = self.program.get_or_insert_with(|| (period, program(variant, period)));
        let (_, l1) = self.l1.get_or_insert_with(|| (hasher.epoch, make_l1(hasher)));

        let header: [u32; 8] = must_cast(job.header);
        let nonce = |hash: usize| must_cast::<_, [u32; 2]>(first.wrapping_add(hash as u64));
        let mut states: [_; BATCH] =
            from_fn(|hash| state(&[&header, &nonce(hash), &variant.first_padding]));
        permute_800_each(hasher.simd, &mut states);
        for states in states.as_chunks_mut::<HASHES>().0 {
            let seeds = states.map(|[a, b, ..]| match variant.is_early_revision {
                true => [b.swap_bytes(), a.swap_bytes()],
                false => [a, b],
            });
            let mix_hashes = hasher.simd.run(Mix {
                seeds,
                registers: variant.registers,
                steps,
                l1,
                hasher,
                dag,
            });
            for ((start, seed), mix_hash) in states.iter_mut().zip(seeds).zip(mix_hashes) {
                *start = match variant.is_early_revision {
                    true => state(&[&header, &seed, &mix_hash]),
                    false => state(&[&start[..8], &mix_hash, &variant.last_padding]),
                };
            }
        }
        permute_800_each(hasher.simd, &mut states);
        states.map(|state| state[0].swap_bytes())
    }
}

/// From each hash's seed to its mix hash.
struct Mix<'a> {
    seeds: [[u32; 2]; HASHES],
    registers: usize,
    steps: &'a [Step],
    l1: &'a L1,
    hasher: Hasher<'a>,
    dag: Option<&'a Chunks<'a>>,
}

impl Routine for Mix<'_> {
    type Output = [[u32; 8]; HASHES];

    #[inline(always)]
    fn run<L: Lanes>(self) -> Self::Output {
        let mut registers = Registers([[0; WIDTH]; MAX_REGISTERS]);
        let registers = &mut registers.0[..self.registers];
        fill(registers, &self.seeds);
        let items = Modulus::new(self.hasher.epoch.pages / 2);
        let mut made;
        let mut values = [0; WIDTH];
        for round in 0..ROUNDS {
            let number = |page: usize| {
                2 * items.of(registers[0][page / 2 * LANES + round % LANES]) + page as u32 % 2
            };
            let numbers: [u32; BATCH] = from_fn(number);
            let pages = match self.dag {
                Some(dag) => numbers.map(|number| dag.row(number)),
                None => {
                    made = self.hasher.pages(numbers);
                    made.each_ref()
                }
            };
            for page in pages {
                prefetch(&page[0]);
                prefetch(&page[16]);
            }
            for step in self.steps {
                match step.value {
                    Value::L1(source) => {
                        for (value, &word) in values.iter_mut().zip(&registers[source]) {
                            *value = self.l1[word as usize % L1_WORDS];
                        }
                    }
                    Value::Math(operation, [a, b]) => {
                        math(operation, &mut values, &registers[a], &registers[b])
                    }
                    Value::Item(word) => {
                        for (place, value) in values.iter_mut().enumerate() {
                            let quad = (place ^ round) % LANES;
                            *value = pages[place / LANES * 2 + quad / 8][quad % 8 * 4 + word];
                        }
                    }
                }
                merge(step.merge, &mut registers[step.register], &values);
            }
        }
        fold(registers)
    }
}

#[inline(always)]
fn fill(registers: &mut [Register], seeds: &[[u32; 2]; HASHES]) {
    let [mut z, mut w, mut shift, mut congruent] = [[0; WIDTH]; 4];
    for i in 0..WIDTH {
        let [low, high] = seeds[i / LANES];
        let lane = (i % LANES) as u32;
        [z[i], w[i], shift[i], congruent[i]] = seed_kiss99([low, high, lane, lane]);
    }
    for register in registers {
        for i in 0..WIDTH {
            ([z[i], w[i], shift[i], congruent[i]], register[i]) =
                step_kiss99([z[i], w[i], shift[i], congruent[i]]);
        }
    }
}

/// `to[i] = operation(a[i], b[i])`, as a loop of its own for each use.
macro_rules! each_lane {
    ($to:expr, |$a:ident in $from_a:ident, $b:ident in $from_b:ident| $operation:expr) => {
        for i in 0..WIDTH {
            let ($a, $b) = ($from_a[i], $from_b[i]);
            $to[i] = $operation;
        }
    };
}

#[inline(always)]
fn math(operation: Math, to: &mut Register, x: &Register, y: &Register) {
    match operation {
        Math::Add => each_lane!(to, |a in x, b in y| a.wrapping_add(b)),
        Math::Multiply => each_lane!(to, |a in x, b in y| a.wrapping_mul(b)),
        Math::MultiplyHigh => {
            each_lane!(to, |a in x, b in y| (u64::from(a).wrapping_mul(b.into()) >> 32) as u32)
        }
        Math::Min => each_lane!(to, |a in x, b in y| a.min(b)),
        Math::RotateLeft => each_lane!(to, |a in x, b in y| a.rotate_left(b)),
        Math::RotateRight => each_lane!(to, |a in x, b in y| a.rotate_right(b)),
        Math::And => each_lane!(to, |a in x, b in y| a & b),
        Math::Or => each_lane!(to, |a in x, b in y| a | b),
        Math::Xor => each_lane!(to, |a in x, b in y| a ^ b),
        Math::LeadingZeros => {
            each_lane!(to, |a in x, b in y| a.leading_zeros().wrapping_add(b.leading_zeros()))
        }
        Math::OneBits => {
            each_lane!(to, |a in x, b in y| a.count_ones().wrapping_add(b.count_ones()))
        }
    }
}

#[inline(always)]
fn merge(merge: Merge, to: &mut Register, values: &Register) {
    match merge {
        Merge::MultiplyAdd => {
            each_lane!(to, |a in to, b in values| a.wrapping_mul(33).wrapping_add(b))
        }
        Merge::XorMultiply => each_lane!(to, |a in to, b in values| (a ^ b).wrapping_mul(33)),
        Merge::RotateXor(bits) => each_lane!(to, |a in to, b in values| a.rotate_right(bits) ^ b),
    }
}

#[inline(always)]
fn fold(registers: &[Register]) -> [[u32; 8]; HASHES] {
    let mut lanes = [FNV_BASIS; WIDTH];
    for register in registers {
        each_lane!(lanes, |a in lanes, b in register| fnv1a(a, b));
    }
    let halves: [[[u32; 8]; 2]; HASHES] = must_cast(lanes);
    halves.map(|[low, high]| from_fn(|word| fnv1a(fnv1a(FNV_BASIS, low[word]), high[word])))
}
