//! `orecart plot convert`

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};

use super::common::{PipelineArgs, Workload, all_ok, find, on_each_disk, tell};
use crate::chains::signum::plot::catalog::State;
use crate::chains::signum::plot::convert::{convert, target_of};
use crate::chains::signum::plot::disks::by_disk;
use crate::chains::signum::plot::{Layout, Plot, Purpose};
use crate::cli::outcome::{Outcome, Status, bad_arguments};
use crate::monitor::bars::Bars;

#[derive(clap::Args)]
pub struct Args {
    /// Plots, or folders of them
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// Make the nonces again in the old file, even if there is room to copy it
    #[arg(long)]
    in_place: bool,
    #[command(flatten)]
    pipeline: PipelineArgs,
}

/// The plot that a path named, if an earlier run of this command has taken it away.
fn already_begun(path: &Path) -> Option<Plot> {
    let plot =
        Plot { layout: Layout::parse(path.file_name()?.to_str()?)?.ok()?, path: path.into() };
    (!path.exists() && target_of(&plot).is_begun()).then_some(plot)
}

pub fn run(args: &Args) -> Outcome {
    let bars = Bars::new();
    let mut sources: Vec<_> = args.paths.iter().filter_map(|path| already_begun(path)).collect();
    let present: Vec<_> =
        args.paths.iter().filter(|path| already_begun(path).is_none()).cloned().collect();
    let mut faults = Vec::new();
    let mut later = Vec::new();
    if !present.is_empty() {
        for entry in find(&present, bars.reporter()).map_err(bad_arguments)?.entries {
            let is_target = entry.plot == target_of(&entry.plot);
            match (&entry.state, entry.fault()) {
                (State::Finished, _) if !is_target => sources.push(entry.plot),
                (State::Finished, _) => later.push(entry.plot),
                (State::Unfinished(mark), _)
                    if mark.purpose == Purpose::Convert
                        || (is_target && entry.plot.has_lost_mark()) =>
                {
                    later.push(entry.plot)
                }
                // It is a copy that was only just begun, or no business of this command.
                (State::Unfinished(_), _) if is_target => {}
                (_, fault) => faults.extend(fault.map(|fault| Err(anyhow!(fault)))),
            }
        }
    }
    // A copy is resumed from its source, where there still is one.
    let targets: std::collections::BTreeSet<_> = sources.iter().map(target_of).collect();
    sources.extend(later.into_iter().filter(|plot| !targets.contains(plot)));

    let disks = by_disk(sources, |plot| plot.folder());
    let pipeline = args.pipeline.open(disks.len(), Workload::Rewriting, bars.reporter())?;
    let outcomes = on_each_disk(&bars, &pipeline, &disks, |sources, meter| {
        let nonces = |source: &Plot| {
            if *source == target_of(source) && source.path.exists() {
                0
            } else {
                source.layout.count
            }
        };
        sources.iter().for_each(|source| meter.expect(nonces(source)));
        let convert = |source: &Plot| {
            let target = target_of(source);
            let state = if target.path.exists() { "exists" } else { "converted" };
            meter
                .account_for(nonces(source), || convert(&pipeline, source, args.in_place, meter))
                .with_context(|| format!("could not convert {source}"))?;
            tell(&bars, args.pipeline.json, state, &target);
            Ok(())
        };
        sources.iter().map(convert).collect::<Vec<Result<()>>>()
    })?;
    all_ok(faults.into_iter().chain(outcomes.into_iter().flatten()))?;
    Ok(Status::Done)
}
