//! One launch's queue and buffers, and the kernels that it runs on them.

use std::ops::Range;

use anyhow::{Context, Result};
use bytemuck::{Pod, Zeroable};

use crate::chains::bitcoin::{Header, sha256};
use crate::chains::primecoin::odds::HeaderCosts;
use crate::chains::primecoin::plan::{Candidate, MAX_LAYERS, PRIMES, Plan, Sieve, WINDOW};
use crate::chains::primecoin::stages::{MAX_CHAINS, Outcome};
use crate::opencl::{Allocator, Buffer, Kernel, Program, Queue, Running};

const WORDS: usize = WINDOW as usize / 32;
const BITMAPS: usize = 2 * MAX_LAYERS as usize;
/// The lengths of each stage's two lists: the narrow numbers and the wide.
type Counts = [[u32; 2]; 8];
const NARROW_BITS: u32 = 320;
/// A prime with fewer marks than this in a window makes them one at a time, not in unrolled runs.
const MARKS_FOR_RUNS: u32 = 16;
/// Must match `MAX_BATCH` in sieve.cl.
const MAX_BATCH: usize = 4;
/// The primes that may divide chains in place of marking them. On an H100, more cost more than they spare.
/// The number keeps the tables' reads aligned and the primes below 2^9, and must be a multiple of four.
const DIVISORS: usize = 48;
/// Dividing pays only if the other primes leave at most this many chains in a word's 32 places.
const MAX_CHAINS_PER_WORD: f64 = 0.45;

/// The index at which each tier of the sieve's primes ends. `Tiers` in sieve.cl has the same layout.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
struct Tiers {
    /// Primes that make no marks. The chains that the others leave are divided by them.
    divisors: u32,
    /// Primes that are each shared by a team of work-items.
    in_teams: u32,
    /// Primes that make several marks at a time. The rest make one.
    in_runs: u32,
    all: u32,
}

/// The chains that a word of the bitmaps has left, on average, if the primes from `first` on mark it.
fn chains_per_word(sieve: Sieve, first: usize) -> f64 {
    (sieve.rows().count() * sieve.width as usize / WORDS) as f64 * sieve.survival_from(first)
}

fn divisors(sieve: Sieve) -> usize {
    if chains_per_word(sieve, DIVISORS) < MAX_CHAINS_PER_WORD { DIVISORS } else { 0 }
}

pub struct Kernels {
    pick_header: Kernel,
    find_roots: Kernel,
    find_offsets: Kernel,
    mark_layers: Kernel,
    gather_candidates: Kernel,
    test_members: Kernel,
}

impl Kernels {
    pub fn new(marking: &Program, testing: &Program) -> Result<Self> {
        Ok(Self {
            pick_header: marking.kernel("pick_header")?,
            find_roots: marking.kernel("find_roots")?,
            find_offsets: marking.kernel("find_offsets")?,
            mark_layers: marking.kernel("mark_layers")?,
            gather_candidates: testing.kernel("gather_candidates")?,
            test_members: testing.kernel("test_members")?,
        })
    }
}

#[derive(Clone, Copy)]
pub struct Sizes {
    /// The work-items in a group that marks, and in one that gathers or tests candidates.
    pub mark_group: u64,
    pub test_group: u64,
    /// A prime is shared by a team of work-items if it makes at least this many marks.
    pub marks_for_team: u32,
    pub windows_at_once: usize,
    pub most_windows: usize,
    /// How many candidates a list holds.
    pub room: usize,
    /// How many work-items run Fermat tests.
    pub testers: u64,
}

impl Sizes {
    pub fn bytes(self) -> u64 {
        let table = self.table(PRIMES.len());
        (self.windows_at_once * 4 * (BITMAPS * WORDS + table)
            + table * (8 * BITMAPS + 20)
            + 4 * self.room * size_of::<Candidate>()) as u64
    }

    /// Shrinks the lists and the windows sieved at once, to fit these memory limits if possible.
    pub fn within(mut self, bytes: u64, largest_buffer: u64) -> Self {
        let fitting = |each: usize| (largest_buffer / each as u64).max(1) as usize;
        self.room = self.room.min(fitting(2 * size_of::<Candidate>()));
        self.windows_at_once = self.windows_at_once.min(fitting(4 * BITMAPS * WORDS));
        while self.bytes() > bytes && self.windows_at_once > 1 {
            self.windows_at_once /= 2;
        }
        self
    }

    /// The entries in a table of this many primes, padded for a last batch and to whole cache lines.
    fn table(self, primes: usize) -> usize {
        (primes + MAX_BATCH * self.mark_group as usize).next_multiple_of(32)
    }

    fn tiers(self, sieve: Sieve) -> Tiers {
        let primes = sieve.primes();
        let making =
            |marks: u32| primes.partition_point(|&prime| prime < sieve.width / marks) as u32;
        Tiers {
            divisors: divisors(sieve) as u32,
            in_teams: making(self.marks_for_team),
            in_runs: making(MARKS_FOR_RUNS),
            all: primes.len() as u32,
        }
    }
}

pub struct Slot {
    sizes: Sizes,
    queue: Queue,
    best_header: Buffer<u32>,
    primes: Buffer<u32>,
    roots: Buffer<[u32; 2]>,
    moduli: Buffer<[u32; 4]>,
    starts: Buffer<u64>,
    offsets: Buffer<u32>,
    bitmaps: Buffer<u32>,
    /// The candidate lists of the even stages and of the odd. Each stage fills the other buffer.
    lists: [Buffer<Candidate>; 2],
    counts: Buffer<Counts>,
}

fn words(plan: &Plan) -> [u64; 4] {
    plan.hash.into_limbs()
}

impl Slot {
    pub fn new(allocator: &Allocator, sizes: Sizes) -> Result<Self> {
        let queue = Queue::new(allocator)?;
        let mut primes = allocator.buffer(PRIMES.len())?;
        queue.write(&mut primes, &PRIMES)?;
        let table = sizes.table(PRIMES.len());
        Ok(Self {
            sizes,
            queue,
            primes,
            best_header: allocator.buffer(1)?,
            roots: allocator.buffer(BITMAPS * table)?,
            moduli: allocator.buffer(table)?,
            starts: allocator.buffer(sizes.most_windows)?,
            offsets: allocator.buffer(sizes.windows_at_once * table)?,
            bitmaps: allocator.buffer(sizes.windows_at_once * BITMAPS * WORDS)?,
            lists: [allocator.buffer(2 * sizes.room)?, allocator.buffer(2 * sizes.room)?],
            counts: allocator.buffer(1)?,
        })
    }

    pub fn best_nonce(
        &mut self,
        kernels: &Kernels,
        header: &Header,
        nonces: Range<u64>,
        costs: &HeaderCosts,
    ) -> Result<Option<u32>> {
        let (midstate, tail) = sha256::midstate(header.bytes());
        let head: [u32; 11] =
            std::array::from_fn(|i| if i < 8 { midstate[i] } else { tail[i - 8] });
        let first = nonces.start as u32;
        let count = (nonces.end - nonces.start) as u32;
        let mut best = [u32::MAX];
        self.queue.write(&mut self.best_header, &best)?;
        self.queue
            .run(
                &kernels.pick_header,
                &[&head, costs, &first, &count, &1_u32, &self.best_header],
                count.into(),
            )?
            .wait()?;
        self.queue.read(&self.best_header, 0, &mut best)?;
        Ok((best != [u32::MAX]).then(|| first.wrapping_add(best[0] % (1 << 24))))
    }

    /// Enqueues the sieve, which fills stage 0's lists with candidates.
    pub fn sieve(&mut self, kernels: &Kernels, plan: &Plan) -> Result<()> {
        self.queue.write(&mut self.counts, &[Counts::default()])?;
        self.queue.write(&mut self.starts, &plan.starts)?;
        let Self {
            sizes,
            queue,
            primes,
            roots,
            moduli,
            starts,
            offsets,
            bitmaps,
            lists,
            counts,
            ..
        } = &*self;
        let Sieve { length, layers, width, .. } = &plan.sieve;
        let Plan { first_shift, step, .. } = plan;
        let tiers = sizes.tiers(plan.sieve);
        let room = sizes.room as u32;
        let table_size = sizes.table(tiers.all as usize) as u32;
        queue.run(
            &kernels.find_roots,
            &[
                &words(plan),
                first_shift,
                step,
                layers,
                &tiers.all,
                &table_size,
                primes,
                roots,
                moduli,
            ],
            table_size.into(),
        )?;
        for (first, some) in
            (0_u32..).step_by(sizes.windows_at_once).zip(plan.starts.chunks(sizes.windows_at_once))
        {
            let windows = some.len() as u32;
            let each = |items: u64| u64::from(windows) * items;
            queue.run(
                &kernels.find_offsets,
                &[&first, &windows, &table_size, starts, moduli, offsets],
                each(table_size.into()),
            )?;
            queue.run(
                &kernels.mark_layers,
                &[layers, width, &tiers, &table_size, roots, offsets, bitmaps],
                each(u64::from(2 * layers) * sizes.mark_group),
            )?;
            queue.run(
                &kernels.gather_candidates,
                &[
                    &first,
                    length,
                    layers,
                    width,
                    first_shift,
                    step,
                    &tiers.divisors,
                    &table_size,
                    &room,
                    starts,
                    moduli,
                    offsets,
                    bitmaps,
                    &lists[0],
                    counts,
                ],
                each((WORDS as u64).next_multiple_of(sizes.test_group)),
            )?;
        }
        Ok(())
    }

    /// Enqueues Fermat tests of each candidate's first `members`, on `breadth` times the usual testers.
    pub fn test(
        &self,
        kernels: &Kernels,
        plan: &Plan,
        members: u32,
        breadth: u64,
    ) -> Result<Running> {
        let stage = |member: u32| {
            let [from, to] = [member, member + 1].map(|stage| &self.lists[stage as usize % 2]);
            let room = self.sizes.room as u32;
            self.queue.run(
                &kernels.test_members,
                &[&words(plan), &member, &room, from, to, &self.counts],
                breadth * self.sizes.testers,
            )
        };
        (0..members)
            .map(stage)
            .collect::<Result<Vec<_>>>()?
            .pop()
            .context("there is nothing to test")
    }

    fn counts(&self) -> Result<Counts> {
        let mut counts = [Counts::default()];
        self.queue.read(&self.counts, 0, &mut counts)?;
        Ok(counts[0].map(|pair| pair.map(|count| count.min(self.sizes.room as u32))))
    }

    pub fn read_stage(&self, stage: usize, most: usize) -> Result<Vec<Candidate>> {
        let mut all = Vec::new();
        for (first, count) in [0, self.sizes.room].into_iter().zip(self.counts()?[stage]) {
            let mut list = bytemuck::zeroed_vec((count as usize).min(most - all.len()));
            if !list.is_empty() {
                self.queue.read(&self.lists[stage % 2], first, &mut list)?;
            }
            all.extend(list);
        }
        Ok(all)
    }

    pub fn outcome(&self, members: u32) -> Result<Outcome> {
        let reached = self
            .counts()?
            .into_iter()
            .take(members as usize + 1)
            .map(|[narrow, wide]| u64::from(narrow + wide));
        Ok(Outcome {
            reached: reached.collect(),
            chains: self.read_stage(members as usize, MAX_CHAINS)?,
        })
    }

    /// Puts these candidates in stage 0's lists, in place of a sieve's.
    pub fn write_candidates(&mut self, candidates: &[Candidate]) -> Result<()> {
        let is_narrow = |candidate: &&Candidate| {
            256 + 64 - candidate.multiplier.leading_zeros() + candidate.shift <= NARROW_BITS
        };
        let (narrow, wide): (Vec<Candidate>, Vec<_>) = candidates.iter().partition(is_narrow);
        let mut counts = Counts::default();
        counts[0] = [narrow.len() as u32, wide.len() as u32];
        self.queue.write(&mut self.counts, &[counts])?;
        for (first, list) in
            [(0, narrow), (self.sizes.room, wide)].iter().filter(|(_, list)| !list.is_empty())
        {
            self.queue.write_at(&mut self.lists[0], *first, list)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::chains::primecoin::plan::Tuning;
    use crate::chains::primecoin::wheel::WHEEL;

    #[test]
    fn every_sieve_keeps_within_what_gathering_assumes() {
        for (length, depth) in (2..=14).flat_map(|length| (14..20).map(move |n| (length, 1 << n))) {
            let sieve = Sieve::new(length, Tuning { depth, extra_layers: MAX_LAYERS });
            let divisors = divisors(sieve);
            assert!(divisors.is_multiple_of(4));
            assert!(sieve.primes()[..divisors].iter().all(|&prime| prime < 1 << 9));
            assert!(chains_per_word(sieve, divisors.max(WHEEL.len())) < 4.0, "{sieve:?}");
        }
    }
}
