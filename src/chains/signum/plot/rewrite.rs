//! Makes a plot's nonces again in a file that held something else: a plot that is too short, or one
//! in an old layout. The old bytes are lost as it goes, so the CPU confirms every new one.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::check::{self, Findings};
use super::file::{PlotFile, Scratch};
use super::layout::{Layout, Plot};
use super::pipeline::{PlotPipeline, passes};
use super::unfinished::{self, Purpose, Unfinished};
use super::{disks, sample};
use crate::chains::signum::nonces::{Confirmation, Meter};
use crate::chains::signum::{NONCE_BYTES, SCOOPS};

/// Rewrites a truncated plot in full, or resumes that. Truncation damages every nonce.
pub fn restore(pipeline: &PlotPipeline, plot: &Plot, meter: &Arc<Meter>) -> Result<Findings> {
    let count = plot.layout.count;
    if plot.path.exists() {
        let mut file = PlotFile::lock(&plot.path)?;
        sample::expect_name(plot.layout, &mut file)?;
        expect_no_miscount(plot, &mut file)?;
        disks::check_room(std::slice::from_ref(plot))?;
        unfinished::write_over(&plot.path, plot, Purpose::Repair)?;
    }
    rewrite(pipeline, plot, Purpose::Repair, meter)?;
    Ok(Findings {
        checked_nonces: count,
        damaged: std::iter::once(0..count).collect(),
        damaged_scoops: count * SCOOPS as u64,
        ..Findings::of_whole_nonces()
    })
}

/// Fails for a whole plot whose name gives too many nonces. It looks truncated, but needs renaming.
fn expect_no_miscount(plot: &Plot, file: &mut PlotFile) -> Result<()> {
    let count = file.plain.metadata()?.len() / NONCE_BYTES;
    let actual = Layout { count, stagger: count, ..plot.layout };
    if count > 0 && plot.layout.stagger == plot.layout.count {
        let mut scratch = Scratch::new()?;
        let mut middle = sample::spots_in(actual, 0, SCOOPS / 2..SCOOPS / 2 + 2);
        ensure!(
            !middle.any(|spot| spot.is_right(actual, file, &mut scratch).unwrap_or(false)),
            "it is a whole plot of {count} nonces, and is left alone; rename it to {actual}"
        );
    }
    Ok(())
}

/// Fills the plot's unfinished file, and gives it its name.
pub(super) fn rewrite(
    pipeline: &PlotPipeline,
    plot: &Plot,
    purpose: Purpose,
    meter: &Arc<Meter>,
) -> Result<()> {
    let mut scratch = Scratch::new()?;
    let failure = || format!("could not write {plot} (the same command resumes it)");
    let mut file = Unfinished::open(plot, purpose, &mut scratch).with_context(failure)?;
    let rest = file.rest();
    let width = pipeline.best_width().min(plot.layout.count);
    let batches =
        passes(rest.clone(), width, true).map(|columns| Ok((plot.layout.batch(&columns), columns)));
    pipeline.run(width, Confirmation::ByCpu, batches, meter, |columns, order| {
        let append = || {
            file.write(&columns, &order.buffer, &mut scratch, |nonces| meter.used(nonces))?;
            file.set_done(columns.end)
        };
        meter.time_disk(append).with_context(failure)
    })?;
    repair_earlier_work(pipeline, &mut file, rest.start, meter)?;
    file.finish(|| Ok(())).with_context(failure)
}

/// Checks and repairs the first `nonces`, which earlier runs wrote. A mark does not show that they are
/// still right, and `convert` and `repair` promise a correct plot.
pub(super) fn repair_earlier_work(
    pipeline: &PlotPipeline,
    file: &mut Unfinished,
    nonces: u64,
    meter: &Arc<Meter>,
) -> Result<()> {
    if nonces > 0 {
        check::repair_open_file(pipeline, file.plot.layout, &mut file.data, nonces, meter)?;
    }
    Ok(())
}
