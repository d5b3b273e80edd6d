//! Takes a PoC1 or staggered plot to the PoC2 layout that every miner reads.
//!
//! With room for both, the old file is compared with fresh nonces, those are written to a new file,
//! and the old one is removed. Without, the old file becomes the new one's unfinished file and is
//! written over: that needs no journal.

use std::fs;
use std::iter::once;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::check::{self, Findings};
use super::compare::Differences;
use super::file::{PlotFile, Scratch};
use super::layout::Plot;
use super::pipeline::{PlotPipeline, passes};
use super::rewrite::{repair_earlier_work, rewrite};
use super::unfinished::{self, Mark, Purpose, Unfinished};
use super::{disks, sample};
use crate::chains::signum::nonces::{Confirmation, Meter};
use crate::chains::signum::{Poc, SCOOPS};

pub fn target_of(source: &Plot) -> Plot {
    Plot::new(source.folder(), source.layout.optimized())
}

/// Converts a plot, resuming any earlier run. `source` may be gone by then, or be the target.
pub fn convert(
    pipeline: &PlotPipeline,
    source: &Plot,
    in_place: bool,
    meter: &Arc<Meter>,
) -> Result<()> {
    let target = target_of(source);
    let has_source = source.path != target.path && source.path.exists();
    if has_source {
        unfinished::expect_one_name(&source.path)?;
    }
    let old = has_source.then(|| PlotFile::lock(&source.path)).transpose()?;
    if target.path.exists() {
        return tidy(pipeline, has_source.then_some(source), &target, meter);
    }
    if let Some(mut old) = old {
        sample::expect_name(source.layout, &mut old)?;
        if source.layout == target.layout {
            let findings = check::repair_open_file(
                pipeline,
                source.layout,
                &mut old,
                source.layout.count,
                meter,
            )?;
            report(pipeline, source, &findings);
            return Ok(fs::rename(&source.path, &target.path)?);
        }
        if !in_place && disks::check_room(std::slice::from_ref(&target)).is_ok() {
            return copy(pipeline, source, old, &target, meter);
        }
        unfinished::write_over(&source.path, &target, Purpose::Convert)?;
    }
    pipeline.reporter().note(format!("making the nonces of {target} again, in place"));
    rewrite(pipeline, &target, Purpose::Convert, meter)
}

/// Ends a conversion whose new plot has its name already, whichever command finished that. Every byte
/// of it is checked before the source goes.
fn tidy(
    pipeline: &PlotPipeline,
    source: Option<&Plot>,
    target: &Plot,
    meter: &Arc<Meter>,
) -> Result<()> {
    let count = target.layout.count;
    let was_ours = Mark::load(target) == Some(Mark { done: count, purpose: Purpose::Convert });
    if let Some(source) = source {
        unfinished::expect_one_name(&target.path)?;
        let mut new = PlotFile::lock(&target.path)?;
        sample::expect_name(target.layout, &mut new)?;
        ensure!(
            new.plain.metadata()?.len() == target.layout.bytes(),
            "{target} has the wrong size; remove it"
        );
        check::repair_open_file(pipeline, target.layout, &mut new, count, meter)?;
        new.plain.sync_all().with_context(|| format!("could not write {target}"))?;
        fs::remove_file(&source.path)?;
    }
    if was_ours {
        fs::remove_file(unfinished::mark_path(target))?;
    }
    Ok(())
}

/// Converts into a new file. Each nonce written is confirmed by the old file or by the reference.
fn copy(
    pipeline: &PlotPipeline,
    source: &Plot,
    mut old: PlotFile,
    target: &Plot,
    meter: &Arc<Meter>,
) -> Result<()> {
    let layout = source.layout;
    let mut scratch = Scratch::new()?;
    let failure = || format!("could not write {target} (the same command resumes it)");
    let mut new = Unfinished::open(target, Purpose::Convert, &mut scratch).with_context(failure)?;
    let rest = new.rest();
    let width = pipeline.best_width().min(layout.count);
    let mut findings = Findings::of_whole_nonces();

    let batches =
        passes(rest.clone(), width, true).map(|columns| Ok((layout.batch(&columns), columns)));
    pipeline.run(width, Confirmation::None, batches, meter, |columns, order| {
        // Reading and writing each count for half.
        let read = |scoops| meter.used(scoops as f64 / SCOOPS as f64 / 2.0);
        let find =
            || Differences::find(layout, &mut old, order, once(0..SCOOPS), &mut scratch, read);
        let rechecked = meter.time_disk(find).recheck_all(meter)?;
        findings.add(order.batch().count, rechecked.differences());
        let append = || {
            if layout.poc == Poc::One {
                order.buffer.swap_second_halves();
            }
            new.write(&columns, &order.buffer, &mut scratch, |nonces| meter.used(nonces / 2.0))?;
            new.set_done(columns.end)
        };
        meter.time_disk(append).with_context(failure)
    })?;
    repair_earlier_work(pipeline, &mut new, rest.start, meter)?;
    report(pipeline, source, &findings);
    new.finish(|| fs::remove_file(&source.path))
}

fn report(pipeline: &PlotPipeline, source: &Plot, findings: &Findings) {
    if findings.damaged_scoops > 0 {
        let scoops = findings.damaged_scoops;
        pipeline
            .reporter()
            .warn(format!("{source} had {scoops} damaged scoops, which are right in the new plot"));
    }
}
