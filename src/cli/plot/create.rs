//! `orecart plot create`

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use super::common::{PipelineArgs, Workload, all_ok, on_each_disk, tell};
use crate::chains::signum::nonces::WrongNonce;
use crate::chains::signum::plot::create::{self, WriteOrder, Written};
use crate::chains::signum::plot::plan::{Plan, PlotRequest};
use crate::chains::signum::plot::{Plot, PlotPipeline, Shard, tidy};
use crate::chains::signum::{NONCE_BYTES, Poc, account};
use crate::cli::outcome::{Outcome, Status, bad_arguments};
use crate::engine::Reporter;
use crate::keys::parse;
use crate::monitor::bars::Bars;
use crate::os::files::MAX_SPARSE_BYTES;
use crate::util::units;

/// Without `--mem` or `--file-size`. It must not depend on the free memory, or a second run would
/// plan other files.
const DEFAULT_SEQUENTIAL_FILE: u64 = 1 << 30;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("amount").required(true))]
pub struct Args {
    /// Where to write: one folder on each disk
    #[arg(value_name = "DIR", required_unless_present = "discard")]
    folders: Vec<PathBuf>,
    /// The account, as a number or an S-... address
    #[arg(long, value_name = "ACCOUNT", alias = "address", value_parser = account::parse)]
    id: u64,
    /// The first nonce; each further folder goes on from the last [default: a random free place]
    #[arg(long, value_name = "N", alias = "sn", value_parser = parse::number)]
    start: Option<u64>,
    /// The nonces in each folder, 256 KiB each
    #[arg(long, value_name = "N", value_parser = parse::positive, group = "amount")]
    nonces: Option<u64>,
    /// The same as a size, such as 2TiB
    #[arg(long, value_name = "SIZE", value_parser = nonces_in, group = "amount")]
    size: Option<u64>,
    /// Use all the free space of each folder
    #[arg(long, group = "amount", conflicts_with = "discard")]
    fill: bool,
    /// Write files of at most this size [default: one file; on Windows, 64 GiB]
    #[arg(long, value_name = "SIZE", value_parser = nonces_in)]
    file_size: Option<u64>,
    /// Also stay clear of the plots in this one folder. Repeat it for each
    #[arg(long, value_name = "DIR")]
    avoid: Vec<PathBuf>,
    /// This is machine I of N that plot for the account, each in a range of its own
    #[arg(long, value_name = "I/N", value_parser = shard, conflicts_with = "start")]
    shard: Option<Shard>,
    /// For shingled disks: write files small enough to go from start to end in one pass
    #[arg(long)]
    sequential: bool,
    /// The layout's version; 1 is only for old programs
    #[arg(long, value_name = "1|2", default_value_t = 2, value_parser = clap::value_parser!(u8).range(1..=2))]
    poc: u8,
    /// Write groups of this many nonces, as gpuPlotGenerator's buffer mode did
    #[arg(long, value_name = "N", value_parser = parse::positive)]
    stagger: Option<u64>,
    /// Print the plan and write nothing
    #[arg(long)]
    dry_run: bool,
    /// Make the rows and throw them away, to see how fast a disk could be fed
    #[arg(long)]
    discard: bool,
    #[command(flatten)]
    pipeline: PipelineArgs,
}

fn nonces_in(size: &str) -> Result<u64> {
    Some(parse::size(size)? / NONCE_BYTES)
        .filter(|&nonces| nonces > 0)
        .context("a nonce takes 256 KiB")
}

fn shard(text: &str) -> Result<Shard> {
    let (index, count) = text.split_once('/').context("expected two numbers, such as 2/5")?;
    let index = parse::number(index)?;
    let count = parse::positive(count)?;
    ensure!(index <= count, "machine {index} is not one of {count}");
    Ok(Shard { index, count })
}

impl Args {
    fn plan(&self) -> Result<Plan> {
        let folders = if self.folders.is_empty() { vec![".".into()] } else { self.folders.clone() };
        // Two files for each disk, and a quarter left for the devices.
        let sequential_bytes = self
            .pipeline
            .mem
            .map_or(DEFAULT_SEQUENTIAL_FILE, |mem| mem / 8 * 3 / folders.len() as u64);
        let sequential_nonces = 1 << (sequential_bytes / NONCE_BYTES).max(1).ilog2();
        // A larger file would be written twice. One with a stagger is written in order.
        let sparse_nonces =
            MAX_SPARSE_BYTES.filter(|_| self.stagger.is_none()).map(|bytes| bytes / NONCE_BYTES);
        Plan::new(&PlotRequest {
            account: self.id,
            folders,
            others: self.avoid.clone(),
            start: self.start,
            shard: self.shard,
            nonces: self.nonces.or(self.size),
            file_nonces: self
                .file_size
                .or(self.sequential.then_some(sequential_nonces))
                .or(sparse_nonces),
            stagger: self.stagger,
            poc: if self.poc == 1 { Poc::One } else { Poc::Two },
            discard: self.discard,
        })
    }

    fn check_sequential(&self, pipeline: &PlotPipeline, plots: &[&Plot]) -> Result<()> {
        let largest = plots.iter().map(|plot| plot.layout.count).max().unwrap_or(0);
        let widest = pipeline.widest();
        ensure!(
            !self.sequential || largest <= widest,
            "--sequential holds two files for each disk in memory, and there is room for files of {}; \
             raise --mem or lower --file-size",
            units::bytes(widest * NONCE_BYTES)
        );
        Ok(())
    }
}

pub fn run(args: &Args) -> Outcome {
    let began = Instant::now();
    let bars = Bars::new();
    let reporter = bars.reporter();
    let json = args.pipeline.json;
    let plan = args.plan().map_err(bad_arguments)?;
    plan.notes.iter().for_each(|text| reporter.note(text));
    plan.warnings.iter().for_each(|text| reporter.warn(text));
    plan.finished.iter().for_each(|plot| tell(&bars, json, "exists", plot));
    let plots: Vec<_> = plan.disks.iter().flat_map(|(_, plots)| plots).collect();
    if args.dry_run {
        plots.iter().for_each(|plot| tell(&bars, json, "planned", plot));
        if args.start.is_none() && plots.iter().any(|plot| !plot.is_begun()) {
            reporter
                .note("the first nonce is chosen at random, so the real run's names will differ");
        }
        return Ok(Status::Done);
    }
    plan.finished.iter().for_each(tidy);
    if plots.is_empty() {
        return Ok(Status::Done);
    }

    let pipeline = args.pipeline.open(plan.disks.len(), Workload::Bulk, reporter)?;
    args.check_sequential(&pipeline, &plots).map_err(bad_arguments)?;
    reporter.note(format!("plotting for {} ({})", account::address(args.id), args.id));
    if !args.discard {
        plan.record()?;
    }
    let order = if args.sequential { WriteOrder::Sequential } else { WriteOrder::Strided };
    let outcomes = on_each_disk(&bars, &pipeline, &plan.disks, |plots, meter| {
        plots.iter().for_each(|plot| meter.expect(plot.layout.count));
        let mut written = Written::default();
        let finished = |plot: &Plot| tell(&bars, json, "finished", plot);
        let outcome = match args.discard {
            true => create::discard(&pipeline, plots, meter, &mut written),
            false => create::write(&pipeline, plots, order, meter, &mut written, &finished),
        };
        // The other disks may go on for days.
        if let (Err(error), 2..) = (&outcome, plan.disks.len()) {
            reporter.warn(format!("{error:#}"));
        }
        (written, outcome)
    })?;
    let (written, outcomes): (Vec<_>, Vec<_>) = outcomes.into_iter().unzip();
    if outcomes.iter().any(|outcome| outcome.as_ref().is_err_and(anyhow::Error::is::<WrongNonce>)) {
        for plot in written.iter().flat_map(|disk| &disk.unconfirmed_plots) {
            reporter.warn(format!(
                "{plot} may have wrong nonces too; run `plot repair` on it with a sound device"
            ));
        }
    }
    all_ok(outcomes)?;
    summarise(&written, began.elapsed().as_secs_f64(), args.discard, reporter);
    Ok(Status::Done)
}

fn summarise(disks: &[Written], seconds: f64, is_discarded: bool, reporter: &Reporter) {
    let nonces: u64 = disks.iter().map(|disk| disk.nonces).sum();
    let confirmed: u64 = disks.iter().map(|disk| disk.confirmed).sum();
    let rate = units::rate(60.0 * nonces as f64 / seconds, "nonces/min");
    reporter.note(format!("made {nonces} nonces in {}: {rate}", units::duration(seconds)));
    if nonces > 0 && !is_discarded {
        let percent = (1000 * confirmed / nonces) as f64 / 10.0;
        let advice = if confirmed < nonces {
            ", as the devices had no more time to spare; `plot verify` compares them all"
        } else {
            ""
        };
        reporter.note(format!("{percent}% of them were confirmed by making them twice{advice}"));
    }
}
