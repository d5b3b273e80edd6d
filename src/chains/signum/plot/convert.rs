//! Takes a PoC1 or staggered plot to the PoC2 layout that every miner reads.
//!
//! With room for both, the old file is copied and then removed. Without, it becomes the new one's
//! unfinished file, and the nonces are made again: that needs no journal, and only writes.

use std::fs;
use std::ops::Range;

use anyhow::{Context, Result, ensure};

use super::create::{self, Manner};
use super::layout::pieces;
use super::unfinished::{self, Mark, Purpose, Unfinished};
use super::{Meter, Mill, Plot, PlotFile, Scratch, disks};
use crate::chains::signum::nonces::Sheet;
use crate::chains::signum::{NONCE_BYTES, Poc, SCOOPS, plain};

pub fn target_of(source: &Plot) -> Plot {
    Plot::new(source.folder(), source.layout.optimized())
}

/// Whether a conversion of this plot has begun or ended, though the plot itself may be gone.
pub fn has_begun(source: &Plot) -> bool {
    let target = target_of(source);
    target.path.exists() || unfinished::data_path(&target).exists()
}

/// Goes on from wherever an earlier run stopped. `source` may be gone by then, or be the target.
pub fn convert(mill: &Mill, source: &Plot, in_place: bool, meter: &Meter) -> Result<()> {
    let target = target_of(source);
    let has_source = source.path != target.path && source.path.exists();
    if has_source {
        unfinished::expect_one_name(&source.path)?;
    }
    let old = has_source.then(|| PlotFile::lock(&source.path)).transpose()?;
    if target.path.exists() {
        let was_ours = Mark::load(&target).is_some_and(|mark| {
            mark.purpose == Purpose::Convert && mark.done == target.layout.count
        });
        ensure!(was_ours || !has_source, "{target} exists already; remove one of the two");
        if has_source {
            fs::remove_file(&source.path)?;
        }
        if was_ours {
            fs::remove_file(unfinished::mark_path(&target))?;
        }
        return Ok(());
    }
    match old {
        Some(_) if source.layout == target.layout => {
            return Ok(fs::rename(&source.path, &target.path)?);
        }
        Some(old) if !in_place && disks::check_room(std::slice::from_ref(&target)).is_ok() => {
            return copy(mill, source, old, &target, meter);
        }
        Some(_locked) => unfinished::write_over(&source.path, &target, Purpose::Convert)?,
        None => {}
    }
    mill.reporter().note(format!("making the nonces of {target} again, in place"));
    create::write(mill, &[target], Manner::Over(Purpose::Convert), meter, &|_| ())
}

fn copy(mill: &Mill, source: &Plot, mut old: PlotFile, target: &Plot, meter: &Meter) -> Result<()> {
    let (layout, mut scratch) = (target.layout, Scratch::new()?);
    let mut new = Unfinished::open(target, Purpose::Convert, &mut scratch)
        .with_context(|| format!("could not write {target}"))?;
    meter.expect(layout.bytes());
    meter.skip(new.rest().start * NONCE_BYTES);
    let width = mill.best_width().min(layout.count);
    let sheet = Sheet::new(width as usize)?;
    for columns in pieces(new.rest(), width) {
        read_as_poc2(source, &mut old, &columns, &sheet, &mut scratch)
            .context("could not read it; try `plot repair`")?;
        let sample = fastrand::u64(columns.clone());
        let expected = plain::nonce(layout.account, layout.start + sample, Poc::Two);
        ensure!(
            sheet.holds((sample - columns.start) as usize, &expected),
            "nonce {} is damaged; run `plot repair` first, or add --in-place",
            layout.start + sample
        );
        new.append(&columns, &sheet, &mut scratch, meter)
            .with_context(|| format!("could not write {target}"))?;
    }
    new.finish(|| fs::remove_file(&source.path))
}

fn read_as_poc2(
    plot: &Plot,
    file: &mut PlotFile,
    columns: &Range<u64>,
    sheet: &Sheet,
    scratch: &mut Scratch,
) -> Result<()> {
    for span in plot.layout.spans(0..SCOOPS, columns.clone()) {
        let first = (span.columns.start - columns.start) as usize;
        for (row, stored) in span.rows.clone().zip(file.read(&span, scratch)?.chunks(span.width()))
        {
            let partner = if plot.layout.poc == Poc::One { SCOOPS - 1 - row } else { row };
            for (row, half) in [(row, 0..8), (partner, 8..16)] {
                for (scoop, stored) in sheet.row_mut(row)[first..].iter_mut().zip(stored) {
                    scoop[half.clone()].copy_from_slice(&stored[half.clone()]);
                }
            }
        }
    }
    Ok(())
}
