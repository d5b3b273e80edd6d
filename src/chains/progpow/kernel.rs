//! One period's search kernel: building it, holding it to the reference, and launching it.

use anyhow::{Result, ensure};

use super::source::definitions;
use crate::chains::dag::epoch::{Epoch, Hash, TINY};
use crate::chains::dag::{SPLIT_BITS, Table};
use crate::engine::{Index, LaunchResult, Lease};
use crate::opencl::{self, Buffer, Compiler, GROUP_SIZE, Kernel, Launches, Queue, Running, Slot};
use crate::reference::ethash::{self, Node, Page};
use crate::reference::progpow::{self as reference, Dataset, L1, Variant};

pub const L1_COPIES: &str = "L1_COPIES";
/// The most nonces for a work-item. More would make a launch's tail longer.
pub const NONCES_EACH: &str = "NONCES_EACH";
/// A kernel's test reads this DAG. Its 131 items do not divide evenly among the buffers.
const TEST_EPOCH: Epoch = Epoch { pages: 263, parents: 4, ..TINY };
/// A wrong kernel puts them all on the right side of the threshold once in 2^48 times.
const TEST_NONCES: u64 = 48;

/// All that a kernel is compiled for, but the device.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct KernelKey {
    pub period: u64,
    pub split_bits: u32,
}

pub struct SearchKernel {
    kernel: Kernel,
    l1_copies: u32,
    nonces_each: u64,
    /// The work-items that fill the device.
    full_load: u64,
}

/// One launch's arguments.
pub struct Search<'a> {
    pub header: &'a Hash,
    pub first_nonce: u64,
    pub count: u64,
    pub threshold: u32,
    pub table: Table,
    pub pieces: [&'a Buffer<Page>; 4],
}

pub fn full_load(device: &opencl::Device, tuning: &opencl::Variant) -> u64 {
    let groups_per_unit = if device.is_gpu { 2 } else { 1 };
    u64::from(device.compute_units * groups_per_unit * tuning.get(GROUP_SIZE))
}

impl SearchKernel {
    pub fn start(&self, slot: &Slot, search: Search) -> Result<Running> {
        let Search { header, first_nonce, count, threshold, table, pieces: [a, b, c, d] } = search;
        // Whole loads, so that every compute unit gets the same work.
        let items = count.div_ceil(self.nonces_each).next_multiple_of(self.full_load).min(count);
        let count = u32::try_from(count)?;
        let l1_stride = 4 * self.l1_copies;
        slot.queue.run(
            &self.kernel,
            &[
                header,
                &first_nonce,
                &count,
                &threshold,
                &slot.results,
                &l1_stride,
                &table,
                a,
                b,
                c,
                d,
            ],
            items,
        )
    }
}

/// Makes kernels that have passed their test. It can move to another thread.
pub struct KernelMaker {
    variant: &'static Variant,
    compiler: Compiler,
    launches: Launches,
    cache: Vec<Node>,
    l1: Box<L1>,
    /// The test's DAG, in one buffer and in four.
    whole: Buffer<Page>,
    split: Vec<Buffer<Page>>,
}

impl KernelMaker {
    pub fn new(variant: &'static Variant, compiler: Compiler) -> Result<Self> {
        let cache = ethash::cache(TEST_EPOCH, || true)?;
        let item = |number| reference::item(TEST_EPOCH, &cache, number);
        let queue = Queue::new(&compiler.allocator())?;
        let piece = |first: u32, step: usize| {
            let items = Vec::from_iter((first..TEST_EPOCH.pages / 2).step_by(step).map(item));
            let mut buffer = compiler.allocator().buffer(2 * items.len())?;
            queue.write(&mut buffer, bytemuck::cast_slice::<_, Page>(&items))?;
            anyhow::Ok(buffer)
        };
        let whole = piece(0, 1)?;
        let split = (0..1 << SPLIT_BITS)
            .map(|first| piece(first, 1 << SPLIT_BITS))
            .collect::<Result<_>>()?;
        queue.finish()?;
        let launches = Launches::new(&compiler, 1)?;
        Ok(Self {
            variant,
            compiler,
            launches,
            l1: reference::l1(TEST_EPOCH, &cache),
            cache,
            whole,
            split,
        })
    }

    pub fn compiler(&self) -> &Compiler {
        &self.compiler
    }

    pub fn make(&mut self, key: KernelKey, tuning: &opencl::Variant) -> Result<SearchKernel> {
        let mut tuning = tuning.clone();
        tuning.defines.push(("SPLIT_BITS", key.split_bits));
        let program =
            self.compiler.build_for_job(&definitions(self.variant, key.period), &tuning)?;
        let kernel = SearchKernel {
            kernel: program.kernel("search")?,
            l1_copies: tuning.get(L1_COPIES),
            nonces_each: tuning.get(NONCES_EACH).into(),
            full_load: full_load(&self.compiler.device, &tuning),
        };
        // A launch that failed takes its slot with it.
        let outcome = self.test(&kernel, key);
        if outcome.is_err() {
            self.launches = Launches::new(&self.compiler, 1)?;
        }
        outcome.map(|()| kernel)
    }

    fn test(&mut self, kernel: &SearchKernel, key: KernelKey) -> Result<()> {
        let header = [0x5a; 32];
        let first_nonce = u64::from(u32::MAX) - TEST_NONCES / 2;
        let threshold = u32::MAX / 2;
        let table = Table::new(TEST_EPOCH.pages / 2, key.split_bits);
        let pieces = [0, 1, 2, 3]
            .map(|nth| if key.split_bits == 0 { &self.whole } else { &self.split[nth] });
        let search =
            Search { header: &header, first_nonce, count: TEST_NONCES, threshold, table, pieces };
        self.launches
            .start(Lease { start: 0, count: TEST_NONCES }, |slot| kernel.start(slot, search))?;

        let dataset = Dataset { epoch: TEST_EPOCH, cache: &self.cache, l1: &self.l1 };
        let height = key.period * self.variant.period_length;
        let clears = |&offset: &u64| {
            reference::hash(self.variant, dataset, height, &header, first_nonce + offset).hash[0]
                < 0x80
        };
        let expected = Vec::from_iter((0..TEST_NONCES).filter(clears).map(Index::from));
        let mut found = self.launches.finish()?;
        if let LaunchResult::Complete(offsets) = &mut found {
            offsets.sort_unstable();
        }
        ensure!(
            found == LaunchResult::Complete(expected),
            "self-test failed: the kernel's hashes are wrong"
        );
        Ok(())
    }
}
