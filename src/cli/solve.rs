//! `orecart solve`

use std::sync::Arc;

use anyhow::{Result, bail, ensure};

use super::hardware::{self, Hardware};
use super::input::{self, HeaderArgs};
use super::{Error, Outcome, Status, bad_arguments, output};
use crate::chains::{Algorithm, Nonces, Task};
use crate::engine::{Finding, Goal, Job, Quota, Reporter, Rig, Verified, Watchdog};
use crate::monitor::Monitor;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    pub header: HeaderArgs,
    /// The first nonce to try
    #[arg(long, value_name = "N", value_parser = input::number, default_value = "0")]
    start: u64,
    /// How many nonces to try [default: all the rest]
    #[arg(long, value_name = "N", value_parser = input::positive)]
    count: Option<u64>,
    #[command(flatten)]
    hardware: hardware::Args,
}

impl Task for Args {
    type Output = Outcome;

    async fn run_signum(self) -> Outcome {
        Err(bad_arguments(anyhow::anyhow!(
            "Signum has plots rather than headers; see `orecart mine -a signum`"
        )))
    }

    async fn run<A: Algorithm>(self, algorithm: A) -> Outcome {
        let nonces = Nonces { start: self.start, count: self.count };
        let job = self.header.given().and_then(|given| algorithm.solve_job(&given, nonces));
        let job = job.map_err(bad_arguments)?;

        let monitor = Monitor::start()?;
        let hardware = self.hardware.choose(monitor.reporter()).map_err(bad_arguments)?;
        let winner = lowest_winner(&algorithm, job, hardware, monitor.reporter()).await?;
        drop(monitor);
        let winner = winner.ok_or_else(|| {
            Error(Status::No, anyhow::anyhow!("no nonce in the range meets the target"))
        })?;
        output::print(algorithm.solution(&winner), self.header.json);
        Ok(Status::Done)
    }
}

pub async fn lowest_winner<A: Algorithm>(
    algorithm: &A,
    job: A::Job,
    hardware: Hardware,
    reporter: &Reporter,
) -> Result<Option<Verified<A::Job>>> {
    // Tuning would take longer than most searches.
    let rig = Rig::start(
        hardware.tuning(crate::opencl::Tune::Never).devices(algorithm, reporter),
        reporter,
    )?;
    let mut feed = rig.feed(0, &Quota::unlimited());
    feed.post(Arc::new(job), Goal::Lowest);
    let search = async {
        let mut winners = Vec::new();
        while let Finding::Winner(winner) = feed.next().await {
            winners.push(winner);
        }
        winners.into_iter().min_by_key(|winner| A::Job::index_of(winner.proof()))
    };
    let lowest = tokio::select! {
        lowest = search => lowest,
        _ = rig.watch(Watchdog::PATIENT) => bail!("no device is working"),
    };
    let unreliable = |device: &crate::engine::DeviceSnapshot| {
        device.counts.hardware_errors > 0 || device.falls_short()
    };
    ensure!(
        lowest.is_some() || !reporter.snapshot().devices.iter().any(unreliable),
        "nothing was found, but a device gave wrong results or lost work, so a winner may have been missed"
    );
    Ok(lowest)
}
