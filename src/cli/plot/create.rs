//! `orecart plot create`

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use super::{MillArgs, all_ok, on_each_disk, tell};
use crate::chains::signum::plot::create::{self, Manner};
use crate::chains::signum::plot::plan::{Plan, Shard, Wishes};
use crate::chains::signum::plot::{Mill, Plot};
use crate::chains::signum::{NONCE_BYTES, Poc, account};
use crate::cli::{Outcome, Status, bad_arguments, input};
use crate::monitor::bars::Bars;
use crate::monitor::units;

/// Without `--mem` or `--file-size`. It must not depend on the free memory, or a second run would
/// plan other files.
const USUAL_SEQUENTIAL_FILE: u64 = 1 << 30;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("amount").required(true))]
pub struct Args {
    /// Where to write: one folder on each disk
    #[arg(value_name = "DIR", required_unless_present = "discard")]
    folders: Vec<PathBuf>,
    /// The account, as a number or an S-... address
    #[arg(long, value_name = "ACCOUNT", alias = "address", value_parser = account::parse)]
    id: u64,
    /// The first nonce; each further folder goes on from the last [default: after every plot in sight]
    #[arg(long, value_name = "N", alias = "sn", value_parser = input::number)]
    start: Option<u64>,
    /// The nonces in each folder, 256 KiB each
    #[arg(long, value_name = "N", value_parser = input::positive, group = "amount")]
    nonces: Option<u64>,
    /// The same as a size, such as 2TiB
    #[arg(long, value_name = "SIZE", value_parser = nonces_in, group = "amount")]
    size: Option<u64>,
    /// Use all the free space of each folder
    #[arg(long, group = "amount", conflicts_with = "discard")]
    fill: bool,
    /// Write files of at most this size [default: one file]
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
    #[arg(long, value_name = "N", value_parser = input::positive)]
    stagger: Option<u64>,
    /// Print the plan and write nothing
    #[arg(long)]
    dry_run: bool,
    /// Make the rows and throw them away, to see how fast a disk could be fed
    #[arg(long)]
    discard: bool,
    #[command(flatten)]
    mill: MillArgs,
}

fn nonces_in(size: &str) -> Result<u64> {
    Some(input::size(size)? / NONCE_BYTES)
        .filter(|&nonces| nonces > 0)
        .context("a nonce takes 256 KiB")
}

fn shard(text: &str) -> Result<Shard> {
    let (index, count) = text.split_once('/').context("expected two numbers, such as 2/5")?;
    let (index, count) = (input::number(index)?, input::positive(count)?);
    ensure!(index <= count, "machine {index} is not one of {count}");
    Ok(Shard { index, count })
}

impl Args {
    fn plan(&self) -> Result<Plan> {
        let folders = if self.folders.is_empty() { vec![".".into()] } else { self.folders.clone() };
        // Two files for each disk, and a quarter left for the devices.
        let sequential_bytes =
            self.mill.mem.map_or(USUAL_SEQUENTIAL_FILE, |mem| mem / 8 * 3 / folders.len() as u64);
        let sequential_nonces = 1 << (sequential_bytes / NONCE_BYTES).max(1).ilog2();
        Plan::new(&Wishes {
            account: self.id,
            folders,
            others: self.avoid.clone(),
            start: self.start,
            shard: self.shard,
            nonces: self.nonces.or(self.size),
            file_nonces: self.file_size.or(self.sequential.then_some(sequential_nonces)),
            stagger: self.stagger,
            poc: if self.poc == 1 { Poc::One } else { Poc::Two },
            is_pretence: self.discard,
        })
    }

    fn check_sequential(&self, mill: &Mill, plots: &[&Plot]) -> Result<()> {
        let (largest, widest) =
            (plots.iter().map(|plot| plot.layout.count).max().unwrap_or(0), mill.widest());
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
    let (bars, began) = (Bars::new(), Instant::now());
    let (reporter, json) = (bars.reporter(), args.mill.json);
    let plan = args.plan().map_err(bad_arguments)?;
    plan.notes.iter().for_each(|text| reporter.note(text));
    plan.warnings.iter().for_each(|text| reporter.warn(text));
    plan.finished.iter().for_each(|plot| tell(&bars, json, "exists", plot));
    let plots: Vec<_> = plan.disks.iter().flat_map(|(_, plots)| plots).collect();
    if args.dry_run {
        plots.iter().for_each(|plot| tell(&bars, json, "planned", plot));
        return Ok(Status::Done);
    }
    plan.finished.iter().for_each(create::tidy);
    if plots.is_empty() {
        return Ok(Status::Done);
    }

    let mill = args.mill.open(plan.disks.len(), true, reporter).map_err(bad_arguments)?;
    args.check_sequential(&mill, &plots).map_err(bad_arguments)?;
    reporter.note(format!("plotting for {} ({})", account::address(args.id), args.id));
    if !args.discard {
        plan.record();
    }
    let manner = if args.sequential { Manner::Sequential } else { Manner::Strided };
    let outcomes = on_each_disk(&bars, &plan.disks, |plots, meter| {
        if args.discard {
            return create::discard(&mill, plots, meter).map(|()| meter.read().fresh);
        }
        let written =
            create::write(&mill, plots, manner, meter, &|plot| tell(&bars, json, "finished", plot));
        // The other disks may go on for days.
        if let (Err(error), 2..) = (&written, plan.disks.len()) {
            reporter.warn(format!("{error:#}"));
        }
        written.map(|()| meter.read().fresh)
    });
    let nonces = outcomes.iter().flatten().sum::<u64>() / NONCE_BYTES;
    all_ok(outcomes.into_iter().map(|outcome| outcome.map(drop)))?;
    let seconds = began.elapsed().as_secs_f64();
    let rate = units::rate(60.0 * nonces as f64 / seconds, "nonces/min");
    reporter.note(format!("made {nonces} nonces in {}: {rate}", units::duration(seconds)));
    Ok(Status::Done)
}
