//! Nonces in host memory, laid out like a plot: a row for each scoop, a column for each nonce.

use std::ops::Range;
use std::sync::Arc;
use std::thread;

use anyhow::Result;
use parking_lot::{
    MappedRwLockReadGuard, MappedRwLockWriteGuard, RwLock, RwLockReadGuard, RwLockWriteGuard,
};

use crate::chains::signum::{SCOOP_BYTES, SCOOPS, Scoop};
use crate::memory::Slab;

/// Rows are locked in bands of about this size, so that several threads can fill a sheet.
const BAND_BYTES: usize = 8 << 20;
const CLAIMERS: usize = 4;
/// A smaller sheet is cleared too quickly to matter.
const MANY_BANDS: usize = 128;

pub struct Sheet {
    width: usize,
    band_rows: usize,
    bands: Vec<RwLock<Slab<Scoop>>>,
}

impl Sheet {
    pub fn new(width: usize) -> Result<Self> {
        let band_rows = (BAND_BYTES / (width * SCOOP_BYTES)).clamp(1, SCOOPS);
        let band = |first: usize| Slab::new(band_rows.min(SCOOPS - first) * width).map(RwLock::new);
        Ok(Self {
            width,
            band_rows,
            bands: (0..SCOOPS).step_by(band_rows).map(band).collect::<Result<_>>()?,
        })
    }

    /// Has the system clear its pages now, on other threads, rather than while a GPU's rows wait.
    pub fn claim_memory(self: &Arc<Self>) {
        if self.bands.len() < MANY_BANDS {
            return;
        }
        for first in 0..CLAIMERS {
            let sheet = self.clone();
            // If there is no thread for it, the first write does the same.
            let _ = thread::Builder::new().spawn(move || {
                sheet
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

    pub fn holds(&self, column: usize, nonce: &[Scoop]) -> bool {
        nonce.iter().enumerate().all(|(row, scoop)| self.row(row)[column] == *scoop)
    }
}
