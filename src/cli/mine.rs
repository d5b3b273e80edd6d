//! `orecart mine`

use std::convert::Infallible;
use std::pin::pin;
use std::time::Duration;

use anyhow::Result;
use clap::ArgMatches;
use tokio::time::{Instant, MissedTickBehavior, interval_at, sleep, timeout};

use super::{
    Error, Outcome, Status, bad_arguments, connection, farm, hardware, input, servers, solo,
};
use crate::chains::{Algorithm, Name, Sources, Task, practice, signum};
use crate::engine::{Device, Event, Feed, Job, Quota, Reporter, Rig};
use crate::monitor::Monitor;
use crate::net::{self, Server};

/// How long the last launches and shares may delay the exit.
const WIND_DOWN: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Args {
    /// The algorithm
    #[arg(short, long, value_name = "NAME", ignore_case = true, default_value = "sha256d")]
    algo: Name,
    /// Mine a built-in practice chain, with no network and no account
    #[arg(long)]
    local: bool,
    /// Stop at this many accepted shares
    #[arg(long, value_name = "N", value_parser = input::positive)]
    shares: Option<u64>,
    /// Stop at this many accepted blocks
    #[arg(long, value_name = "N", value_parser = input::positive)]
    blocks: Option<u64>,
    /// Stop after this long
    #[arg(long, value_name = "SECONDS", value_parser = input::seconds)]
    time_limit: Option<Duration>,
    /// The time between reports of the rate
    #[arg(long, value_name = "SECONDS", value_parser = input::seconds, default_value = "10")]
    status_interval: Duration,
    /// Also print each event as a line of JSON on standard output
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    servers: servers::Args,
    #[command(flatten)]
    solo: solo::Args,
    #[command(flatten)]
    farm: farm::Args,
    #[command(flatten)]
    connection: connection::Args,
    #[command(flatten)]
    hardware: hardware::Args,
}

pub async fn run(args: Args, matches: &ArgMatches) -> Outcome {
    let servers =
        args.servers.servers(matches, args.solo.cookie.is_some()).map_err(bad_arguments)?;
    args.algo.run(Mine { args, servers }).await
}

struct Mine {
    args: Args,
    servers: Vec<Server>,
}

impl Task for Mine {
    type Output = Outcome;

    async fn run<A: Algorithm>(self, algorithm: A) -> Outcome {
        let Self { args, servers } = self;
        let options = args.solo.options(args.connection.options().map_err(bad_arguments)?);
        args.farm.expect_none().map_err(bad_arguments)?;
        let sources = algorithm.sources(servers, &options).map_err(bad_arguments)?;

        let devices = |reporter: &Reporter| {
            reporter.set_unit(A::UNIT);
            Ok(args.hardware.choose(reporter)?.devices(&algorithm, reporter))
        };
        let practice = async |feed| practice::run(&algorithm, feed, options.block_interval).await;
        args.mine(devices, sources, practice, options.net.retry_delay).await
    }

    async fn run_signum(self) -> Outcome {
        let Self { args, servers } = self;
        let options = args.solo.options(args.connection.options().map_err(bad_arguments)?);
        let simd = args.hardware.simd().map_err(bad_arguments)?;
        let farm = args.farm.open(args.local, simd).map_err(bad_arguments)?;
        let sources = args.farm.sources(&farm, servers, &options).map_err(bad_arguments)?;
        let practice = async |feed| signum::farm::practice(feed, options.block_interval).await;
        args.mine(|reporter| farm.devices(reporter), sources, practice, options.net.retry_delay)
            .await
    }
}

impl Args {
    async fn mine<J: Job>(
        &self,
        devices: impl FnOnce(&Reporter) -> Result<Vec<Device<J>>>,
        sources: Sources<J>,
        practice: impl AsyncFnOnce(Feed<J>) -> Infallible,
        retry_delay: Duration,
    ) -> Outcome {
        let interrupted = interruption()?;
        let monitor = Monitor::start(self.json)?;
        let reporter = monitor.reporter().clone();
        let rig = Rig::start(devices(&reporter).map_err(bad_arguments)?, &reporter)?;
        let quota = Quota::new(self.shares, self.blocks);

        let mut work = pin!(async {
            if self.local {
                match practice(rig.feed(0, &quota)).await {}
            }
            let feeds = (0..).map(|rank| rig.feed(rank, &quota));
            net::serve(sources.into_iter().zip(feeds).collect(), retry_delay).await
        });
        let outcome: Result<(), Error> = tokio::select! {
            biased;
            () = quota.met() => Ok(()),
            () = interrupted => Ok(()),
            () = sleep(self.time_limit.unwrap_or_default()), if self.time_limit.is_some() => Ok(()),
            error = rig.all_failed() => Err(error.into()),
            never = report_status(&reporter, self.status_interval) => match never {},
            error = &mut work => Err(bad_arguments(error)),
        };
        if outcome.is_ok() {
            let wind_down = async {
                rig.stop().await;
                // Gives the source a turn to pick up the last launches' winners.
                sleep(Duration::from_millis(1)).await;
                quota.all_settled().await;
            };
            tokio::select! {
                biased;
                () = quota.met() => {}
                _ = work => {}
                _ = timeout(WIND_DOWN, wind_down) => {}
            }
        }
        // A refused setting is the whole story, unless a program is waiting for the last line.
        if self.json || !matches!(outcome, Err(Error(Status::BadArguments, _))) {
            monitor.finish_with_summary();
        }
        outcome.map(|()| Status::Done)
    }
}

async fn report_status(reporter: &Reporter, period: Duration) -> Infallible {
    let mut ticks = interval_at(Instant::now() + period, period);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        ticks.tick().await;
        reporter.announce(Event::Status(reporter.snapshot()));
    }
}

/// Ends at Ctrl-C or SIGTERM. The signals are caught from this call on.
#[cfg(unix)]
fn interruption() -> Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

#[cfg(windows)]
fn interruption() -> Result<impl Future<Output = ()>> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move {
        interrupt.recv().await;
    })
}
