//! `orecart plot list`

use std::path::PathBuf;

use serde_json::json;

use super::common::describe;
use crate::chains::signum::plot::Plot;
use crate::chains::signum::plot::catalog::{Catalog, Entry, State};
use crate::chains::signum::plot::overlaps::{distinct_nonces, overlaps, to_replot};
use crate::chains::signum::{NONCE_BYTES, account};
use crate::cli::outcome::{Outcome, Status, bad_arguments};
use crate::monitor::{Monitor, text};
use crate::util::units;

#[derive(clap::Args)]
pub struct Args {
    /// Plots, or folders of them
    #[arg(value_name = "PATH", default_value = ".")]
    paths: Vec<PathBuf>,
    /// Print a line of JSON for each account, plot and overlap
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Outcome {
    let mut listing = Catalog::of(&args.paths).map_err(bad_arguments)?;
    listing.warn_of_empty_folders();
    let monitor = Monitor::start()?;
    listing.complaints().for_each(|text| monitor.reporter().warn(text));
    drop(monitor);
    for entries in listing.entries.chunk_by(|a, b| a.plot.layout.account == b.plot.layout.account) {
        print_account(entries, args.json);
    }
    Ok(Status::Done)
}

fn print_account(entries: &[Entry], as_json: bool) {
    let print = |line: serde_json::Value, words: String| {
        text::print(&if as_json { line.to_string() } else { text::escaped(&words) });
    };
    let finished: Vec<&Plot> = entries
        .iter()
        .filter(|entry| entry.state == State::Finished)
        .map(|entry| &entry.plot)
        .collect();
    let nonces = distinct_nonces(finished.iter().copied());
    let id = entries[0].plot.layout.account;
    let bytes = nonces.saturating_mul(NONCE_BYTES);
    let plots = finished.len();
    let address = account::address(id);
    print(
        json!({ "kind": "account", "account": id.to_string(), "address": address, "plots": plots, "nonces": nonces, "bytes": bytes }),
        format!(
            "{address} ({id}): {}, {nonces} distinct nonces; finished plots: {plots}",
            units::bytes(bytes)
        ),
    );
    for entry in entries {
        let Plot { layout, .. } = entry.plot;
        let mut line = describe(&entry.plot);
        line["kind"] = "plot".into();
        line["state"] = match entry.state {
            State::Finished => "finished",
            State::Unfinished(_) => "unfinished",
            State::WrongSize(_) => "wrong_size",
        }
        .into();
        let advice = if layout == layout.optimized() {
            ""
        } else {
            " (`plot convert` makes it quicker to farm)"
        };
        let words = entry.fault().unwrap_or_else(|| format!("{}{advice}", entry.plot));
        print(line, format!("  {:>10}  {words}", units::bytes(layout.bytes())));
    }
    let lasting = Vec::from_iter(
        entries.iter().filter(|entry| !entry.is_conversion()).map(|entry| &entry.plot),
    );
    for overlap in overlaps(lasting.iter().copied()) {
        let paths = overlap.plots.map(Plot::to_string);
        print(
            json!({ "kind": "overlap", "paths": paths, "nonces": overlap.nonces }),
            format!("  overlap: {overlap}"),
        );
    }
    let replots = to_replot(&finished);
    for &(plot, gain) in &replots {
        let mut line = describe(plot);
        line["kind"] = "replot".into();
        line["gained_nonces"] = gain.into();
        line["gained_bytes"] = (gain * NONCE_BYTES).into();
        let gain = units::bytes(gain * NONCE_BYTES);
        print(line, format!("  make again: {plot}, to gain {gain}"));
    }
    if !replots.is_empty() && !as_json {
        let gain = units::bytes(replots.iter().map(|(_, gain)| gain * NONCE_BYTES).sum());
        text::print(&format!(
            "  Remove those, and run `plot create` on their disks without --start: {gain} more will count"
        ));
    }
}
