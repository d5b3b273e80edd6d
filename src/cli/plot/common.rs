//! What the `plot` commands share: their flags, a thread and a bar for each disk, and their lines.

use std::path::PathBuf;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};

use crate::chains::signum::nonces::{Meter, NonceDevice};
use crate::chains::signum::plot::catalog::{Catalog, Listing};
use crate::chains::signum::plot::{Plot, PlotPipeline, Resources};
use crate::cli::outcome::{Error, Status, bad_arguments};
use crate::engine::{Reporter, Watchdog};
use crate::hardware::{Hardware, HardwareSettings};
use crate::keys::parse;
use crate::monitor::bars::Bars;
use crate::monitor::text;
use crate::settings::SectionFlags;
use crate::util::units;

const REDRAW_PERIOD: Duration = Duration::from_millis(200);
const END_POLL: Duration = Duration::from_millis(5);

/// The flags of every command that makes nonces.
#[derive(clap::Args)]
pub struct PipelineArgs {
    /// The memory for rows, such as 32MiB or 8G; more means fewer seeks [default: half of what is free, up to 32G]
    #[arg(long, value_name = "SIZE", value_parser = parse::size)]
    pub mem: Option<u64>,
    /// Print a line of JSON for each plot
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    hardware: SectionFlags<HardwareSettings>,
    #[command(flatten)]
    watchdog: SectionFlags<Watchdog>,
}

/// What a command has its nonces made for.
#[derive(Clone, Copy, PartialEq)]
pub enum Workload {
    /// Small batches, which are quicker on a CPU.
    Samples,
    Bulk,
    /// It may write over a plot, which takes the CPU as a second device.
    Rewriting,
}

impl PipelineArgs {
    pub fn open(
        &self,
        disks: usize,
        workload: Workload,
        reporter: &Reporter,
    ) -> Result<PlotPipeline, Error> {
        let hardware = match workload {
            Workload::Samples => Hardware::choose_or_cpu(&self.hardware.0, reporter),
            Workload::Bulk | Workload::Rewriting => Hardware::choose(&self.hardware.0, reporter),
        };
        let hardware = hardware.map_err(bad_arguments)?;
        let devices = Vec::from_iter(hardware.processors.iter().map(NonceDevice::from));
        let lacks_cpu = workload == Workload::Rewriting
            && !devices.iter().any(|device| device.backend.is_cpu());
        let resources = Resources {
            devices,
            spare_cpu: lacks_cpu.then(|| NonceDevice::from(&hardware.cpu)),
            memory: self.mem,
            disks,
            watchdog: self.watchdog.0,
        };
        PlotPipeline::new(resources, reporter).map_err(bad_arguments)
    }
}

/// The plots at the paths that the user named, of which there must be some.
pub fn find(paths: &[PathBuf], reporter: &Reporter) -> Result<Listing> {
    let mut listing = Catalog::of(paths)?;
    listing.warn_of_empty_folders();
    listing.complaints().for_each(|text| reporter.warn(text));
    ensure!(!listing.entries.is_empty(), "there is no plot there");
    Ok(listing)
}

/// Runs `work` for each disk on a thread of its own, with a progress bar.
pub fn on_each_disk<T: Sync, R: Send>(
    bars: &Bars,
    pipeline: &PlotPipeline,
    disks: &[(PathBuf, T)],
    work: impl Fn(&T, &Arc<Meter>) -> R + Sync,
) -> Result<Vec<R>> {
    let work = &work;
    thread::scope(|scope| {
        let mut running = Vec::new();
        for (number, (folder, task)) in disks.iter().enumerate() {
            let meter = pipeline.meter(number);
            let own_meter = meter.clone();
            let run = move || {
                let result = work(task, &own_meter);
                own_meter.close();
                result
            };
            let thread = thread::Builder::new()
                .spawn_scoped(scope, run)
                .context("could not start a thread")?;
            running.push((thread, meter, Some(bars.add(&folder.to_string_lossy()))));
        }
        let mut last_drawn = Instant::now();
        while !running.iter().all(|(thread, ..)| thread.is_finished()) {
            thread::sleep(END_POLL);
            if last_drawn.elapsed() >= REDRAW_PERIOD {
                last_drawn = Instant::now();
                for (thread, meter, bar) in &mut running {
                    bar.take_if(|_| thread.is_finished());
                    bar.iter_mut().for_each(|bar| bar.show(meter.progress()));
                }
            }
        }
        let results = running.into_iter().map(|(thread, ..)| thread.join());
        Ok(results
            .map(|result| result.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect())
    })
}

/// One error for all that failed, with the worst of their statuses.
pub fn all_ok(outcomes: impl IntoIterator<Item = Result<()>>) -> Result<(), Error> {
    let errors = Vec::from_iter(outcomes.into_iter().filter_map(Result::err).map(Error::from));
    let worst: Option<Status> =
        errors.iter().map(|error| error.0).max_by_key(|&status| status as u8);
    let mut lines = Vec::from_iter(errors.iter().map(|error| format!("{:#}", error.1)));
    lines.dedup();
    worst.map_or(Ok(()), |status| Err(Error(status, anyhow!(lines.join("\n")))))
}

/// What every line of JSON says of a plot. Ids and nonces are strings, since they pass 2^53.
pub fn describe(plot: &Plot) -> serde_json::Value {
    let layout = plot.layout;
    serde_json::json!({
        "path": plot.to_string(), "account": layout.account.to_string(), "start": layout.start.to_string(),
        "nonces": layout.count, "bytes": layout.bytes(),
    })
}

/// Prints what has become of a plot.
pub fn tell(bars: &Bars, json: bool, state: &str, plot: &Plot) {
    let mut line = describe(plot);
    line["state"] = state.into();
    let size = units::bytes(plot.layout.bytes());
    let words = text::escaped(&format!("{state:<10}{size:>10}  {plot}"));
    bars.print(&if json { line.to_string() } else { words });
}
