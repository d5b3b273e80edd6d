//! `orecart plot list`

use std::path::PathBuf;

use serde_json::json;

use super::describe;
use crate::chains::signum::plot::Plot;
use crate::chains::signum::plot::catalog::{Catalog, Entry, State, overlaps};
use crate::chains::signum::{NONCE_BYTES, account};
use crate::cli::{Outcome, Status, bad_arguments};
use crate::monitor::{Monitor, text, units};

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
    let listing = Catalog::of(&args.paths).map_err(bad_arguments)?;
    let monitor = Monitor::start()?;
    listing.warnings.iter().for_each(|text| monitor.reporter().warn(text));
    if listing.entries.is_empty() {
        monitor.reporter().note("there is no plot there");
    }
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
    let repeated: u64 =
        overlaps(finished.iter().copied()).iter().map(|overlap| overlap.nonces).sum();
    let nonces = finished.iter().map(|plot| plot.layout.count).sum::<u64>() - repeated;
    let (id, bytes, plots) =
        (entries[0].plot.layout.account, nonces.saturating_mul(NONCE_BYTES), finished.len());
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
    for overlap in overlaps(entries.iter().map(|entry| &entry.plot)) {
        let paths = overlap.plots.map(Plot::to_string);
        print(
            json!({ "kind": "overlap", "paths": paths, "nonces": overlap.nonces }),
            format!("  overlap: {overlap}"),
        );
    }
}
