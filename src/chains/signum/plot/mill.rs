//! Keeps the devices filling sheets ahead of a disk, within that disk's share of the memory.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use anyhow::{Result, anyhow, ensure};

use super::Meter;
use crate::chains::signum::NONCE_BYTES;
use crate::chains::signum::nonces::{Batch, Hashers, Maker, Means, Sheet};
use crate::engine::Reporter;
use crate::memory;

/// What the devices may use on top of `--mem`.
const FREE_OVERHEAD: u64 = 64 << 20;
const LARGEST_USUAL_MEMORY: u64 = 32 << 30;
const MOST_SHEETS: u64 = 16;
/// Rows of a multiple of this many nonces are whole sectors.
pub const ALIGNED_NONCES: u64 = 64;

/// The memory for sheets, and the number of disks that share it.
#[derive(Clone, Copy)]
pub struct Budget {
    pub bytes: Option<u64>,
    pub disks: usize,
}

pub struct Mill {
    makers: Vec<Maker>,
    reporter: Reporter,
    /// Started when first needed.
    hashers: OnceLock<Result<Hashers>>,
    nonces_per_disk: u64,
}

impl Mill {
    pub fn new(mut makers: Vec<Maker>, budget: Budget, reporter: &Reporter) -> Result<Self> {
        let available = memory::available();
        let bytes = budget.bytes.unwrap_or(LARGEST_USUAL_MEMORY.min(available / 2));
        ensure!(bytes <= available, "--mem is {bytes} bytes, and only {available} are available");
        for Maker { name, means, .. } in &mut makers {
            let affordable =
                (FREE_OVERHEAD + bytes / 4) / (means.largest_batch().max(1) as u64 * NONCE_BYTES);
            if let Means::Cpu { threads, .. } = means
                && *threads as u64 > affordable
            {
                *threads = affordable as usize;
                *name += &format!(", {threads} of them for lack of --mem");
            }
        }
        let overhead: u64 = makers.iter().map(|maker| maker.means.overhead(bytes)).sum();
        let for_sheets = bytes.saturating_sub(overhead.saturating_sub(FREE_OVERHEAD));
        let nonces_per_disk = for_sheets / budget.disks.max(1) as u64 / NONCE_BYTES;
        ensure!(nonces_per_disk >= 2, "--mem is too small: each disk needs at least 512 KiB");
        Ok(Self { makers, reporter: reporter.clone(), hashers: OnceLock::new(), nonces_per_disk })
    }

    pub fn reporter(&self) -> &Reporter {
        &self.reporter
    }

    /// The most columns in a sheet, when one is filled while another is used.
    pub fn widest(&self) -> u64 {
        self.nonces_per_disk / 2
    }

    /// The same, but in whole batches of the largest device, and aligned.
    pub fn best_width(&self) -> u64 {
        let batch =
            self.makers.iter().map(|maker| maker.means.largest_batch() as u64).max().unwrap_or(1);
        let round_down = |width: u64, unit: u64| {
            if width > unit && unit > 0 { width / unit * unit } else { width }
        };
        round_down(round_down(self.widest(), batch), ALIGNED_NONCES)
    }

    /// Makes each batch, of at most `width` nonces, and hands it over with what came with it.
    pub fn run<T>(
        &self,
        width: u64,
        mut batches: impl Iterator<Item = Result<(Batch, T)>>,
        meter: &Meter,
        mut take: impl FnMut(T, &Sheet) -> Result<()>,
    ) -> Result<()> {
        let hashers = self.hashers.get_or_init(|| Hashers::start(&self.makers, &self.reporter));
        let hashers = hashers.as_ref().map_err(|error| anyhow!("{error:#}"))?;
        let most_sheets = (self.nonces_per_disk / width).clamp(2, MOST_SHEETS) as usize;
        let (mut ordered, mut spare) = (VecDeque::new(), None);
        loop {
            while ordered.len() < most_sheets
                && let Some((batch, purpose)) = batches.next().transpose()?
            {
                // A narrow one for a narrow batch, since huge pages make unused columns cost too.
                let fitting =
                    spare.take().filter(|sheet: &Arc<Sheet>| sheet.width() >= batch.count);
                let new = || Sheet::new(batch.count).map(Arc::new).inspect(Sheet::claim_memory);
                let sheet = fitting.map_or_else(new, Ok)?;
                ordered.push_back((hashers.order(batch, Some(sheet.clone())), sheet, purpose));
            }
            let Some((order, sheet, purpose)) = ordered.pop_front() else { return Ok(()) };
            let began = Instant::now();
            order.wait()?;
            meter.waited_for_hashing(began.elapsed());
            take(purpose, &sheet)?;
            spare = Some(sheet);
        }
    }
}
