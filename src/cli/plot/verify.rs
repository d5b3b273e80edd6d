//! `orecart plot verify` and `orecart plot repair`

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::common::{PipelineArgs, Workload, all_ok, find, on_each_disk};
use super::verdict::Verdict;
use crate::chains::signum::nonces::Meter;
use crate::chains::signum::plot::catalog::{Entry, State};
use crate::chains::signum::plot::disks::by_disk;
use crate::chains::signum::plot::{
    Plot, PlotFile, PlotPipeline, Purpose, Scratch, check, rewrite, sample,
};
use crate::cli::outcome::{Outcome, Status, bad_arguments};
use crate::engine::Reporter;
use crate::keys::parse;
use crate::monitor::bars::Bars;

const DEFAULT_SAMPLES: u64 = 16;
/// Before a full comparison, about this many nonces of each disk are sampled, in this many rows.
const FIRST_LOOK_NONCES: u64 = 16;
const FIRST_LOOK_ROWS: u64 = 8;
/// Comparing a plot this small takes little longer than sampling it.
const MAX_UNSAMPLED_NONCES: u64 = 256;

#[derive(clap::Args)]
pub struct RepairArgs {
    /// Plots, or folders of them
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    pipeline: PipelineArgs,
}

#[derive(clap::Args)]
pub struct Args {
    /// Plots, or folders of them
    #[arg(value_name = "PATH", required_unless_present = "samples")]
    paths: Vec<PathBuf>,
    /// Take only a quick look, at this many places in each plot [default: 16]
    #[arg(long, value_name = "N", conflicts_with = "full")]
    samples: Option<Option<PathBuf>>,
    /// Compare every byte, which is the default
    #[arg(long)]
    full: bool,
    #[command(flatten)]
    pipeline: PipelineArgs,
}

impl Args {
    /// In `--samples DIR` the word after the flag is a path, and not its number.
    fn paths_and_samples(&self) -> Result<(Vec<PathBuf>, Option<u64>)> {
        let mut paths = self.paths.clone();
        let samples = match self.samples.as_ref().map(Option::as_ref) {
            None => None,
            Some(None) => Some(DEFAULT_SAMPLES),
            Some(Some(word)) => match word.to_str().filter(|word| parse::number(word).is_ok()) {
                Some(number) => Some(parse::positive(number).context("--samples is not valid")?),
                None => {
                    paths.push(word.clone());
                    Some(DEFAULT_SAMPLES)
                }
            },
        };
        ensure!(!paths.is_empty(), "name a plot, or a folder of them");
        Ok((paths, samples))
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Verify { samples: Option<u64> },
    Repair,
}

pub fn verify(args: &Args) -> Outcome {
    let (paths, samples) = args.paths_and_samples().map_err(bad_arguments)?;
    run(&paths, &args.pipeline, Mode::Verify { samples })
}

pub fn repair(args: &RepairArgs) -> Outcome {
    run(&args.paths, &args.pipeline, Mode::Repair)
}

fn run(paths: &[PathBuf], args: &PipelineArgs, mode: Mode) -> Outcome {
    let bars = Bars::new();
    let listing = find(paths, bars.reporter()).map_err(bad_arguments)?;
    let are_all_listed = listing.complaints().next().is_none();
    let disks = by_disk(listing.entries, |entry| entry.plot.folder());
    let workload = match mode {
        Mode::Verify { samples: Some(_) } => Workload::Samples,
        Mode::Verify { samples: None } => Workload::Bulk,
        Mode::Repair => Workload::Rewriting,
    };
    let pipeline = args.open(disks.len(), workload, bars.reporter())?;
    let outcomes = on_each_disk(&bars, &pipeline, &disks, |entries, meter| {
        let tell = |plot: &Plot, verdict: Verdict| {
            bars.print(&verdict.line(plot, args.json));
            verdict.is_good()
        };
        check_disk(&pipeline, entries, mode, meter, tell)
    })?;
    let are_all_good = outcomes.iter().flatten().flatten().all(|&is_good| is_good);
    all_ok(outcomes.into_iter().flatten().map(|outcome| outcome.map(drop)))?;
    Ok(if are_all_listed && are_all_good { Status::Done } else { Status::No })
}

/// Whether each plot is good now. Those that a glance condemns are told first.
fn check_disk(
    pipeline: &PlotPipeline,
    entries: &[Entry],
    mode: Mode,
    meter: &Arc<Meter>,
    tell: impl Fn(&Plot, Verdict) -> bool,
) -> Vec<Result<bool>> {
    let nonces_on_disk = entries.iter().map(|entry| entry.plot.layout.count).sum();
    let nonces = |plot: &Plot| match mode {
        Mode::Verify { samples } => check::nonces_to_verify(plot.layout, samples),
        Mode::Repair => plot.layout.count,
    };
    entries.iter().for_each(|entry| meter.expect(nonces(&entry.plot)));
    let mut outcomes = Vec::new();
    let mut to_compare = Vec::new();
    for entry in entries {
        let fault = match mode {
            Mode::Repair => entry.fault().filter(|_| !is_restorable(entry)),
            Mode::Verify { samples: Some(_) } => entry.fault(),
            Mode::Verify { samples: None } => entry
                .fault()
                .or_else(|| first_look(&entry.plot, nonces_on_disk, pipeline.reporter())),
        };
        match fault {
            Some(reason) => {
                meter.skip(nonces(&entry.plot));
                outcomes.push(Ok(tell(&entry.plot, Verdict::NotCompared(reason))));
            }
            None => to_compare.push(entry),
        }
    }
    for entry @ Entry { plot, .. } in to_compare {
        let verdict = meter.account_for(nonces(plot), || match mode {
            Mode::Verify { samples } => {
                check::verify(pipeline, plot, samples, meter).map(Verdict::Verified)
            }
            Mode::Repair if is_restorable(entry) => {
                rewrite::restore(pipeline, plot, meter).map(Verdict::Repaired)
            }
            Mode::Repair => check::repair(pipeline, plot, meter).map(Verdict::Repaired),
        });
        outcomes.push(verdict.map(|verdict| tell(plot, verdict)).with_context(|| plot.to_string()));
    }
    outcomes
}

fn is_restorable(entry: &Entry) -> bool {
    match entry.state {
        State::WrongSize(bytes) => bytes < entry.plot.layout.bytes(),
        State::Unfinished(mark) => mark.purpose == Purpose::Repair || entry.plot.has_lost_mark(),
        State::Finished => false,
    }
}

/// Shows gross faults in seconds. It returns one only if a full comparison would be pointless, and
/// leaves a file that cannot be read to that.
fn first_look(plot: &Plot, nonces_on_disk: u64, reporter: &Reporter) -> Option<String> {
    let layout = Some(plot.layout).filter(|layout| layout.count > MAX_UNSAMPLED_NONCES)?;
    let mut file = PlotFile::open(&plot.path, false).ok()?;
    let mut scratch = Scratch::new().ok()?;
    if sample::matches_name(layout, &mut file, &mut scratch).is_ok_and(|matches| !matches) {
        return Some(format!("{plot}: {}", sample::MISNAMED));
    }
    let nonces = FIRST_LOOK_NONCES * layout.count / nonces_on_disk;
    // The last scoop may have a zero tail, which is no damage.
    let spots = sample::spots(layout, nonces, FIRST_LOOK_ROWS).filter(|spot| !spot.is_last(layout));
    let results = Vec::from_iter(spots.map(|spot| spot.is_right(layout, &mut file, &mut scratch)));
    let wrong = results.iter().filter(|result| !matches!(result, Ok(true))).count();
    if wrong > 0 {
        reporter.warn(format!(
            "{plot} is damaged: {wrong} of {} sampled scoops are wrong",
            results.len()
        ));
    }
    None
}
