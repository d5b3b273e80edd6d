//! Nonces in host memory, laid out like a plot: a row for each scoop, a column for each nonce.

use std::ops::Range;
use std::sync::Arc;
use std::thread;

use anyhow::Result;
use parking_lot::{
    MappedRwLockReadGuard, MappedRwLockWriteGuard, RwLock, RwLockReadGuard, RwLockWriteGuard,
};

use crate::chains::signum::{SCOOP_BYTES, SCOOPS, Scoop};
use crate::os::memory::Slab;

/// Rows are locked in bands of about this size, so that several threads can fill a buffer.
const BAND_BYTES: usize = 8 << 20;
const CLAIMERS: usize = 4;
/// With fewer bands than this, page faults cost too little to be worth taking in advance.
const MANY_BANDS: usize = 128;

pub struct NonceBuffer {
    width: usize,
    band_rows: usize,
    bands: Vec<RwLock<Slab<Scoop>>>,
}

impl NonceBuffer {
    pub fn new(width: usize) -> Result<Self> {
        let band_rows = (BAND_BYTES / (width * SCOOP_BYTES)).clamp(1, SCOOPS);
        let band = |first: usize| Slab::new(band_rows.min(SCOOPS - first) * width).map(RwLock::new);
        Ok(Self {
            width,
            band_rows,
            bands: (0..SCOOPS).step_by(band_rows).map(band).collect::<Result<_>>()?,
        })
    }

    /// Faults the buffer's pages in on other threads, so that a GPU's rows do not wait for that later.
    pub fn claim_memory(self: &Arc<Self>) {
        if self.bands.len() < MANY_BANDS {
            return;
        }
        for first in 0..CLAIMERS {
            let buffer = self.clone();
            // If no thread starts, the first write faults the pages in.
            let _ = thread::Builder::new().spawn(move || {
                buffer
                    .bands
                    .iter()
                    .skip(first)
                    .step_by(CLAIMERS)
                    .for_each(|band| band.write().touch())
            });
        }
    }

    pub fn width(&self) -> usize {
        self.width
    }

    pub fn row(&self, row: usize) -> MappedRwLockReadGuard<'_, [Scoop]> {
        let (band, place) = self.locate(row);
        RwLockReadGuard::map(band.read(), |band| &band[place])
    }

    pub fn row_mut(&self, row: usize) -> MappedRwLockWriteGuard<'_, [Scoop]> {
        let (band, place) = self.locate(row);
        RwLockWriteGuard::map(band.write(), |band| &mut band[place])
    }

    fn locate(&self, row: usize) -> (&RwLock<Slab<Scoop>>, Range<usize>) {
        let first = row % self.band_rows * self.width;
        (&self.bands[row / self.band_rows], first..first + self.width)
    }

    /// Takes every column from PoC1 to PoC2, or back.
    pub fn swap_second_halves(&self) {
        let mut held = vec![[0; 16]; self.width];
        for row in 0..SCOOPS / 2 {
            // Hold one row at a time, since both may be under the same lock.
            held.copy_from_slice(&self.row(row));
            for (scoop, other) in held.iter_mut().zip(self.row_mut(SCOOPS - 1 - row).iter_mut()) {
                scoop[8..].swap_with_slice(&mut other[8..]);
            }
            self.row_mut(row).copy_from_slice(&held);
        }
    }
}
