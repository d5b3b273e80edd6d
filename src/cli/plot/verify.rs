//! `orecart plot verify` and `orecart plot repair`

use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::json;

use super::{MillArgs, all_ok, describe, find, on_each_disk};
use crate::chains::signum::SCOOPS;
use crate::chains::signum::plot::catalog::{Entry, State};
use crate::chains::signum::plot::check::{Depth, Findings, check, restore};
use crate::chains::signum::plot::disks::by_disk;
use crate::chains::signum::plot::{Meter, Mill, Plot, Purpose};
use crate::cli::{Outcome, Status, bad_arguments, input};
use crate::monitor::bars::Bars;
use crate::monitor::text;

const MOST_RANGES_SHOWN: usize = 50;

#[derive(clap::Args)]
pub struct Common {
    /// Plots, or folders of them
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    mill: MillArgs,
}

#[derive(clap::Args)]
pub struct Args {
    /// Compare every byte, which takes as long as plotting
    #[arg(long)]
    full: bool,
    /// Otherwise, the places to look at in each plot
    #[arg(long, value_name = "N", value_parser = input::positive, default_value = "16", conflicts_with = "full")]
    samples: u64,
    #[command(flatten)]
    common: Common,
}

pub fn verify(args: &Args) -> Outcome {
    run(&args.common, if args.full { Depth::Full } else { Depth::Samples(args.samples) })
}

pub fn repair(args: &Common) -> Outcome {
    run(args, Depth::Repair)
}

fn run(args: &Common, depth: Depth) -> Outcome {
    let bars = Bars::new();
    let (entries, unusable) = find(&args.paths, bars.reporter()).map_err(bad_arguments)?;
    let disks = by_disk(entries, |entry| entry.plot.folder());
    let mill = args
        .mill
        .open(disks.len(), !matches!(depth, Depth::Samples(_)), bars.reporter())
        .map_err(bad_arguments)?;
    let outcomes = on_each_disk(&bars, &disks, |entries, meter| {
        let judge = |entry: &Entry| {
            let (is_good, line) = judge(&mill, entry, depth, args.mill.json, meter)
                .with_context(|| entry.plot.to_string())?;
            bars.print(&line);
            Ok(is_good)
        };
        entries.iter().map(judge).collect::<Vec<Result<bool>>>()
    });
    let all_are_good = unusable == 0 && outcomes.iter().flatten().flatten().all(|&is_good| is_good);
    all_ok(outcomes.into_iter().flatten().map(|outcome| outcome.map(drop)))?;
    Ok(if all_are_good { Status::Done } else { Status::No })
}

/// Whether the plot is good now, and the line that says so.
fn judge(
    mill: &Mill,
    entry: &Entry,
    depth: Depth,
    json: bool,
    meter: &Meter,
) -> Result<(bool, String)> {
    let (plot, mut line) = (&entry.plot, describe(&entry.plot));
    let is_restorable = match entry.state {
        State::WrongSize(bytes) => bytes < plot.layout.bytes(),
        State::Unfinished(mark) => mark.purpose == Purpose::Repair,
        State::Finished => false,
    };
    let restores = is_restorable && depth == Depth::Repair;
    if let Some(fault) = entry.fault().filter(|_| !restores) {
        (line["valid"], line["reason"]) = (false.into(), fault.clone().into());
        return Ok((false, if json { line.to_string() } else { text::escaped(&fault) }));
    }
    let findings =
        if restores { restore(mill, plot, meter) } else { check(mill, plot, depth, meter) }?;
    let is_good = findings.damaged.is_empty() || depth == Depth::Repair;
    if !json {
        return Ok((
            is_good,
            text::escaped(&format!("{plot}: {}", in_words(plot, &findings, depth))),
        ));
    }
    let ends = |columns: &std::ops::Range<u64>| {
        [columns.start, columns.end - 1].map(|k| (plot.layout.start + k).to_string())
    };
    line["valid"] = is_good.into();
    line["checked_nonces"] = findings.checked_nonces.into();
    line["checked_scoops"] = findings.checked_scoops.into();
    line["damaged_nonces"] = findings.damaged_count().into();
    line["damaged"] = json!(Vec::from_iter(findings.damaged.iter().map(ends)));
    line["zero_tail"] = findings.has_scar.into();
    Ok((is_good, line.to_string()))
}

fn in_words(plot: &Plot, findings: &Findings, depth: Depth) -> String {
    let start = plot.layout.start;
    let mut ranges =
        Vec::from_iter(findings.damaged.iter().take(MOST_RANGES_SHOWN).map(|columns| {
            match columns.end - columns.start {
                1 => (start + columns.start).to_string(),
                _ => format!("{} to {}", start + columns.start, start + (columns.end - 1)),
            }
        }));
    ranges.extend(
        (findings.damaged.len() > MOST_RANGES_SHOWN).then(|| "and more, which --json lists".into()),
    );
    let (damaged, checked, ranges) =
        (findings.damaged_count(), findings.checked_nonces, ranges.join(", "));
    let mut words = match (damaged, depth) {
        (0, _) if findings.checked_scoops == SCOOPS => format!("all {checked} nonces are right"),
        (0, _) => "no damage found".into(),
        (_, Depth::Repair) => format!("repaired {damaged} of {checked} nonces: {ranges}"),
        _ => format!(
            "{damaged} of {checked} nonces are damaged: {ranges}. `plot repair` rewrites them"
        ),
    };
    if findings.checked_scoops < SCOOPS {
        let (scoops, all) = (findings.checked_scoops, plot.layout.count);
        words += &format!(
            ". Only {scoops} of {SCOOPS} scoops in {checked} of {all} nonces were compared; damage elsewhere needs --full"
        );
    }
    match (findings.has_scar, depth) {
        (false, _) => words,
        (true, Depth::Repair) => words + ". Its last 8 bytes were zero, and are mended",
        (true, _) => {
            words
                + ". Its last 8 bytes are zero, as some plotters leave them; that spoils one scoop"
        }
    }
}
