//! The DAG in host memory. All of the CPU's threads build it, a chunk each at a time.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Result, ensure};

use super::batch::{Hasher, Table};
use super::epoch::{Epoch, too_large};
use crate::os::memory::{self, HUGE_PAGE, Slab};
use crate::reference::ethash::Page;

pub const CHUNK_PAGES: usize = HUGE_PAGE / size_of::<Page>();
/// So many nodes are made side by side that their reads of the cache overlap.
const NODES_AT_ONCE: usize = 128;

pub struct HostDag {
    pub epoch: Epoch,
    chunks: Vec<OnceLock<Slab<Page>>>,
    claimed: AtomicUsize,
    built: AtomicUsize,
}

/// A finished DAG.
pub struct Chunks<'a>(Vec<&'a [Page]>);

impl Table<32> for Chunks<'_> {
    #[inline(always)]
    fn row(&self, number: u32) -> &Page {
        &self.0[number as usize / CHUNK_PAGES][number as usize % CHUNK_PAGES]
    }
}

impl HostDag {
    /// Checks that the DAG fits, but allocates nothing. `soon_free` is memory about to be given back.
    pub fn new(epoch: Epoch, soon_free: u64) -> Result<Self> {
        let needed = epoch.dag_bytes();
        let available = memory::available() + soon_free;
        ensure!(needed <= available, too_large(epoch, needed, available));
        let chunks =
            (0..(epoch.pages as usize).div_ceil(CHUNK_PAGES)).map(|_| OnceLock::new()).collect();
        Ok(Self { epoch, chunks, claimed: AtomicUsize::new(0), built: AtomicUsize::new(0) })
    }

    pub fn bytes_held(&self) -> u64 {
        (self.built.load(Ordering::Relaxed) * HUGE_PAGE) as u64
    }

    pub fn finished(&self) -> Option<Chunks<'_>> {
        let chunks = self.chunks.iter().map(|chunk| chunk.get().map(|pages| &pages[..]));
        chunks.collect::<Option<_>>().map(Chunks)
    }

    /// Builds the next unclaimed chunk. Returns the progress in tenths whenever it passes one.
    pub fn build_a_chunk(&self, hasher: Hasher) -> Result<Option<usize>> {
        let count = self.chunks.len();
        // Allocate before claiming, so that a claimed chunk is sure to be built.
        let mut pages = Slab::<Page>::new(CHUNK_PAGES)?;
        let number = self.claimed.fetch_add(1, Ordering::Relaxed);
        let Some(chunk) = self.chunks.get(number) else {
            self.chunks.iter().for_each(|chunk| _ = chunk.wait());
            return Ok(None);
        };
        let firsts =
            (2 * (number * CHUNK_PAGES) as u32..2 * self.epoch.pages).step_by(NODES_AT_ONCE);
        let (batches, _) = bytemuck::cast_slice_mut(&mut pages).as_chunks_mut::<NODES_AT_ONCE>();
        for (first, batch) in firsts.zip(batches) {
            *batch = hasher.nodes(std::array::from_fn(|node| first + node as u32));
        }
        chunk.get_or_init(|| pages);
        let before = self.built.fetch_add(1, Ordering::Relaxed);
        Ok(Some(10 * (before + 1) / count).filter(|&tenths| tenths > 10 * before / count))
    }
}
