//! Writes a disk's plots, one after the other.

use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;

use anyhow::{Context, Result};

use super::layout::pieces;
use super::mill::ALIGNED_NONCES;
use super::unfinished::{self, Mark, Purpose, Unfinished};
use super::{Meter, Mill, Plot, Scratch};
use crate::chains::signum::NONCE_BYTES;

/// The first sheet is this much narrower, so that the disk starts soon.
const HEAD_START: u64 = 8;

#[derive(Clone, Copy, PartialEq)]
pub enum Manner {
    /// Each sheet is a pass over all the file's rows.
    Strided,
    /// Each file is one sheet, and so is written from its start to its end.
    Sequential,
    /// Strided, over a file that another command has given up.
    Over(Purpose),
}

fn sheets(rest: Range<u64>, width: u64, has_head_start: bool) -> impl Iterator<Item = Range<u64>> {
    let head =
        if has_head_start { width / HEAD_START / ALIGNED_NONCES * ALIGNED_NONCES } else { 0 };
    let split = rest.end.min(rest.start + head);
    pieces(rest.start..split, width).chain(pieces(split..rest.end, width))
}

fn width_for(mill: &Mill, plots: &[Plot], manner: Manner) -> u64 {
    let most = if manner == Manner::Sequential { mill.widest() } else { mill.best_width() };
    plots.iter().map(|plot| plot.layout.count).max().unwrap_or(1).min(most)
}

/// Removes what a run that was killed at its very end left beside a finished plot.
pub fn tidy(plot: &Plot) {
    if Mark::load(plot).is_some_and(|mark| mark.purpose != Purpose::Convert)
        && !unfinished::data_path(plot).exists()
    {
        let _ = std::fs::remove_file(unfinished::mark_path(plot));
    }
}

/// `finished` hears of each plot as it gets its name.
pub fn write(
    mill: &Mill,
    plots: &[Plot],
    manner: Manner,
    meter: &Meter,
    finished: &dyn Fn(&Plot),
) -> Result<()> {
    plots.iter().for_each(|plot| meter.expect(plot.layout.bytes()));
    let (width, scratch) = (width_for(mill, plots, manner), RefCell::new(Scratch::new()?));
    let purpose = if let Manner::Over(purpose) = manner { purpose } else { Purpose::Create };
    let failure = |plot: &Plot| format!("could not write {plot}");
    let finish = |file: &Unfinished| {
        file.finish(|| Ok(())).with_context(|| failure(&file.plot))?;
        finished(&file.plot);
        anyhow::Ok(())
    };
    let open = |(nth, plot): (usize, &Plot)| {
        let file = Unfinished::open(plot, purpose, &mut scratch.borrow_mut());
        let file = file.with_context(|| failure(plot))?;
        let (rest, layout) = (file.rest(), plot.layout);
        meter.skip(rest.start * NONCE_BYTES);
        if rest.is_empty() {
            finish(&file)?;
        } else if rest.start > 0 {
            mill.reporter().note(format!("resuming {plot} after {} nonces", rest.start));
        }
        let file = Rc::new(RefCell::new(file));
        let sheets = sheets(rest, width, nth == 0 && manner != Manner::Sequential);
        Ok(sheets.map(move |columns| (layout.batch(&columns), (file.clone(), columns))))
    };
    let batches = plots.iter().enumerate().map(open).flat_map(|opened: Result<_>| {
        let (sheets, error) =
            opened.map_or_else(|error| (None, Some(Err(error))), |sheets| (Some(sheets), None));
        sheets.into_iter().flatten().map(Ok).chain(error)
    });
    mill.run(width, batches, meter, |(file, columns), sheet| {
        let mut file = file.borrow_mut();
        let appended = file.append(&columns, sheet, &mut scratch.borrow_mut(), meter);
        appended
            .with_context(|| format!("{} (the same command resumes it)", failure(&file.plot)))?;
        if file.rest().is_empty() { finish(&file) } else { Ok(()) }
    })
}

/// Does all but the writing, to show what the devices could feed.
pub fn discard(mill: &Mill, plots: &[Plot], meter: &Meter) -> Result<()> {
    plots.iter().for_each(|plot| meter.expect(plot.layout.bytes()));
    let width = width_for(mill, plots, Manner::Strided);
    let batches = plots.iter().flat_map(|Plot { layout, .. }| {
        sheets(0..layout.count, width, false).map(|columns| Ok((layout.batch(&columns), columns)))
    });
    mill.run(width, batches, meter, |columns, _| {
        meter.advance((columns.end - columns.start) * NONCE_BYTES);
        Ok(())
    })
}
