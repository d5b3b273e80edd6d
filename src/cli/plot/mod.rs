//! `orecart plot`

mod convert;
mod create;
mod list;
mod verify;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::{Outcome, hardware, input};
use crate::chains::signum::plot::catalog::{Catalog, Entry};
use crate::chains::signum::plot::{Budget, Meter, Mill, Plot};
use crate::engine::Reporter;
use crate::monitor::bars::Bars;

const REDRAW_PERIOD: Duration = Duration::from_millis(200);
const END_POLL: Duration = Duration::from_millis(5);

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write plots, or resume them
    Create(create::Args),
    /// Compare plots with nonces that are made afresh
    Verify(verify::Args),
    /// Find damaged nonces and rewrite only those
    Repair(verify::Common),
    /// Take PoC1 and staggered plots to the PoC2 layout
    Convert(convert::Args),
    /// Show each account's capacity, overlaps and unfinished files
    List(list::Args),
}

pub fn run(command: Command) -> Outcome {
    // A write past the limit on file sizes then fails like any other.
    #[cfg(unix)]
    signal_hook::flag::register(
        signal_hook::consts::SIGXFSZ,
        std::sync::Arc::new(std::sync::atomic::AtomicBool::new(false)),
    )?;
    match command {
        Command::Create(args) => create::run(&args),
        Command::Verify(args) => verify::verify(&args),
        Command::Repair(args) => verify::repair(&args),
        Command::Convert(args) => convert::run(&args),
        Command::List(args) => list::run(&args),
    }
}

/// The flags of every command that makes nonces.
#[derive(clap::Args)]
struct MillArgs {
    /// The memory for rows, such as 32MiB or 8G; more means fewer seeks [default: half of what is free, up to 32G]
    #[arg(long, value_name = "SIZE", value_parser = input::size)]
    mem: Option<u64>,
    /// Print a line of JSON for each plot
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    hardware: hardware::Args,
}

impl MillArgs {
    /// Small batches are quicker on a CPU, so that is the default where there are only those.
    fn open(&self, disks: usize, has_large_batches: bool, reporter: &Reporter) -> Result<Mill> {
        let hardware = if has_large_batches {
            self.hardware.choose(reporter)
        } else {
            self.hardware.choose_or_cpu()
        };
        Mill::new(hardware?.makers(), Budget { bytes: self.mem, disks }, reporter)
    }
}

/// The plots at the paths that the user named, of which there must be some.
fn find(paths: &[PathBuf], reporter: &Reporter) -> Result<(Vec<Entry>, usize)> {
    let listing = Catalog::of(paths)?;
    listing.warnings.iter().for_each(|text| reporter.warn(text));
    ensure!(!listing.entries.is_empty(), "there is no plot there");
    Ok((listing.entries, listing.warnings.len()))
}

/// Runs `work` for each disk on a thread of its own, with a progress bar.
fn on_each_disk<T: Sync, R: Send>(
    bars: &Bars,
    disks: &[(PathBuf, T)],
    work: impl Fn(&T, &Meter) -> R + Sync,
) -> Vec<R> {
    let (meters, work) = (Vec::from_iter(disks.iter().map(|_| Meter::default())), &work);
    std::thread::scope(|scope| {
        let mut running: Vec<_> = (disks.iter().zip(&meters))
            .map(|((folder, task), meter)| {
                (scope.spawn(move || work(task, meter)), bars.add(&folder.to_string_lossy()))
            })
            .collect();
        let mut last_drawn = std::time::Instant::now();
        while !running.iter().all(|(thread, _)| thread.is_finished()) {
            std::thread::sleep(END_POLL);
            if last_drawn.elapsed() >= REDRAW_PERIOD {
                last_drawn = std::time::Instant::now();
                for ((_, bar), meter) in
                    running.iter_mut().zip(&meters).filter(|((thread, _), _)| !thread.is_finished())
                {
                    let reading = meter.read();
                    bar.show(reading.done, reading.total, reading.per_second, reading.limit);
                }
            }
        }
        let join = |(thread, _): (std::thread::ScopedJoinHandle<R>, _)| {
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        };
        running.into_iter().map(join).collect()
    })
}

/// One error for all that failed.
fn all_ok(outcomes: impl IntoIterator<Item = Result<()>>) -> Result<()> {
    let mut errors: Vec<_> =
        outcomes.into_iter().filter_map(Result::err).map(|error| format!("{error:#}")).collect();
    errors.dedup();
    ensure!(errors.is_empty(), errors.join("\n"));
    Ok(())
}

/// What every line of JSON says of a plot. Ids and nonces are strings, since they pass 2^53.
fn describe(plot: &Plot) -> serde_json::Value {
    let layout = plot.layout;
    serde_json::json!({
        "path": plot.to_string(), "account": layout.account.to_string(), "start": layout.start.to_string(),
        "nonces": layout.count, "bytes": layout.bytes(),
    })
}

/// Prints what has become of a plot.
fn tell(bars: &Bars, json: bool, state: &str, plot: &Plot) {
    let mut line = describe(plot);
    line["state"] = state.into();
    let size = crate::monitor::units::bytes(plot.layout.bytes());
    let text = crate::monitor::text::escaped(&format!("{state:<10}{size:>10}  {plot}"));
    bars.print(&if json { line.to_string() } else { text });
}
