//! Large stretches of host memory.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use anyhow::{Context, Result};
use bytemuck::Pod;
use memmap2::MmapMut;
use sysinfo::System;

pub const HUGE_PAGE: usize = 2 << 20;
const SMALL_PAGE: usize = 4 << 10;

/// Zeroed memory in huge pages where the system has them, which makes random reads much faster.
/// It is aligned well enough for direct I/O.
pub struct Slab<T> {
    map: MmapMut,
    bytes: std::ops::Range<usize>,
    element: PhantomData<T>,
}

impl<T: Pod> Slab<T> {
    pub fn new(length: usize) -> Result<Self> {
        let size = length * size_of::<T>();
        // Only what is touched takes memory.
        let map = MmapMut::map_anon(size + HUGE_PAGE)
            .with_context(|| format!("could not allocate {size} bytes of memory"))?;
        let start = map.as_ptr().addr().next_multiple_of(HUGE_PAGE) - map.as_ptr().addr();
        #[cfg(target_os = "linux")]
        let _ = map.advise_range(memmap2::Advice::HugePage, start, size / HUGE_PAGE * HUGE_PAGE);
        Ok(Self { map, bytes: start..start + size, element: PhantomData })
    }

    /// Makes it take its memory now. Asking Linux to would lock the address space meanwhile, and
    /// hold up a GPU's driver for seconds.
    pub fn touch(&mut self) {
        for byte in self.map[self.bytes.clone()].iter_mut().step_by(SMALL_PAGE) {
            *byte = std::hint::black_box(*byte);
        }
    }
}

impl<T: Pod> Deref for Slab<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        bytemuck::cast_slice(&self.map[self.bytes.clone()])
    }
}

impl<T: Pod> DerefMut for Slab<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut self.map[self.bytes.clone()])
    }
}

/// Fails now, with a plain error, under a limit on address space that leaves less than this. Threads
/// and small allocations could only abort later.
pub fn expect_address_space(bytes: usize) -> Result<()> {
    MmapMut::map_anon(bytes).map(drop).with_context(|| {
        format!("it needs at least {} MiB of memory; see `ulimit -v`", bytes >> 20)
    })
}

/// The bytes that this process could take without swapping or passing its container's limit.
pub fn available() -> u64 {
    // If the system will not say, allocations find out.
    let Ok(mut system) = System::new() else { return u64::MAX / 2 };
    system.refresh_memory();
    // A container's file cache can be given back, so only what its processes hold counts.
    let room = system.cgroup_limits().map(|limits| limits.total_memory.saturating_sub(limits.rss));
    system.available_memory().min(room.unwrap_or(u64::MAX))
}
