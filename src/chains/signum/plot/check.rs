//! Verifies or repairs a plot, by comparing it with nonces that are made afresh.

use std::iter::once;
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::compare::Differences;
use super::file::{PlotFile, Scratch};
use super::layout::{Layout, Plot};
use super::pipeline::{PlotPipeline, passes};
use super::sample::{self, spread};
use super::unfinished;
use crate::chains::signum::SCOOPS;
use crate::chains::signum::nonces::{Confirmation, Meter};

/// A sample is this many adjacent nonces, in this many rows. Each row costs a seek.
const SAMPLE_NONCES: u64 = 16;
const SAMPLE_ROWS: usize = 32;
/// The differing nonces per buffer that `verify` rechecks. It writes nothing, so a few are enough.
const RECHECKED_NONCES: usize = 4;

#[derive(Default)]
pub struct Findings {
    pub checked_nonces: u64,
    /// The number of scoops checked in each checked nonce.
    pub checked_scoops: usize,
    /// The ranges of damaged columns, in order.
    pub damaged: Vec<Range<u64>>,
    /// The number of damaged scoops, including the unreadable ones.
    pub damaged_scoops: u64,
    pub unreadable_scoops: u64,
    /// The last eight bytes are zero, as some plotters leave them. That is not counted as damage.
    pub has_zero_tail: bool,
}

impl Findings {
    pub fn of_whole_nonces() -> Self {
        Self { checked_scoops: SCOOPS, ..Self::default() }
    }

    pub fn damaged_nonces(&self) -> u64 {
        self.damaged.iter().map(|range| range.end - range.start).sum()
    }

    pub(super) fn add(&mut self, nonces: usize, differences: &Differences) {
        self.checked_nonces += nonces as u64;
        self.unreadable_scoops += differences.unreadable_scoops;
        self.has_zero_tail |= differences.has_zero_tail;
        for (column, scoops) in differences.damage() {
            self.damaged_scoops += scoops;
            match self.damaged.last_mut() {
                Some(last) if last.end == column => last.end += 1,
                _ => self.damaged.push(column..column + 1),
            }
        }
    }
}

/// How many nonces `verify` compares: those that `samples` cover, or all if it is None.
pub fn nonces_to_verify(layout: Layout, samples: Option<u64>) -> u64 {
    samples.map_or(layout.count, |count| count.saturating_mul(SAMPLE_NONCES).min(layout.count))
}

pub fn verify(
    pipeline: &PlotPipeline,
    plot: &Plot,
    samples: Option<u64>,
    meter: &Arc<Meter>,
) -> Result<Findings> {
    let layout = plot.layout;
    let mut file = PlotFile::open(&plot.path, false)?;
    let mut scratch = Scratch::new()?;
    let samples = samples.filter(|_| nonces_to_verify(layout, samples) < layout.count);
    let (width, checked_scoops) = match samples {
        Some(_) => (SAMPLE_NONCES.min(pipeline.widest()), SAMPLE_ROWS),
        None => (pipeline.best_width().min(layout.count), SCOOPS),
    };
    let place = |nth: u64| nth * width..layout.count.min((nth + 1) * width);
    let stretches: Box<dyn Iterator<Item = Range<u64>>> = match samples {
        Some(count) => Box::new(spread(count, layout.count.div_ceil(width)).map(place)),
        None => Box::new(passes(0..layout.count, width, true)),
    };

    let mut findings = Findings { checked_scoops, ..Findings::default() };
    let batches = stretches.map(|columns| Ok((layout.batch(&columns), ())));
    pipeline.run(width, Confirmation::None, batches, meter, |(), order| {
        let single = |row: u64| row as usize..row as usize + 1;
        let rows: Vec<_> = match samples {
            Some(_) => spread(SAMPLE_ROWS as u64, SCOOPS as u64).map(single).collect(),
            None => once(0..SCOOPS).collect(),
        };
        let read = |scoops| meter.used(scoops as f64 / checked_scoops as f64);
        let differences = meter
            .time_disk(|| Differences::find(layout, &mut file, order, rows, &mut scratch, read));
        differences.recheck_some(RECHECKED_NONCES, meter)?;
        findings.add(order.batch().count, &differences);
        Ok(())
    })?;
    Ok(findings)
}

/// Rewrites the scoops that differ or cannot be read.
pub fn repair(pipeline: &PlotPipeline, plot: &Plot, meter: &Arc<Meter>) -> Result<Findings> {
    let mut file = PlotFile::lock(&plot.path)?;
    sample::expect_name(plot.layout, &mut file)?;
    let findings = repair_open_file(pipeline, plot.layout, &mut file, plot.layout.count, meter)?;
    unfinished::tidy(plot);
    // An earlier run may have been killed before its writes reached the disk.
    file.plain.sync_all().context("could not write")?;
    Ok(findings)
}

/// Repairs the first `nonces` of a file that the caller has locked.
pub(super) fn repair_open_file(
    pipeline: &PlotPipeline,
    layout: Layout,
    file: &mut PlotFile,
    nonces: u64,
    meter: &Arc<Meter>,
) -> Result<Findings> {
    let mut scratch = Scratch::new()?;
    let mut findings = Findings::of_whole_nonces();
    let width = pipeline.best_width().min(nonces);
    let batches = passes(0..nonces, width, true).map(|columns| Ok((layout.batch(&columns), ())));
    pipeline.run(width, Confirmation::None, batches, meter, |(), order| {
        let read = |scoops| meter.used(scoops as f64 / SCOOPS as f64);
        let find = || Differences::find(layout, file, order, once(0..SCOOPS), &mut scratch, read);
        let rechecked = meter.time_disk(find).recheck_all(meter)?;
        meter.time_disk(|| rechecked.write_over(file, &mut scratch))?;
        findings.add(order.batch().count, rechecked.differences());
        Ok(())
    })?;
    Ok(findings)
}
