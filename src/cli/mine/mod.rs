//! `orecart mine`, with a file for each group of its flags.

mod connection;
pub mod farm;
pub mod monitoring;
pub mod servers;
pub mod solo;

use std::convert::Infallible;
use std::path::PathBuf;
use std::pin::pin;
use std::time::Duration;

use anyhow::{Result, anyhow};
use clap::ArgMatches;
use futures_util::future::join_all;
use tokio::sync::watch;
use tokio::time::{Instant, MissedTickBehavior, interval_at, sleep, timeout};

use super::config::{self, Profile};
use super::{Error, Outcome, Status, bad_arguments, hardware, input};
use crate::chains::{Algorithm, Name, SourceOptions, Sources, Task, practice, signum};
use crate::engine::{Device, Event, Feed, Job, Quota, Reporter, Rig, Trouble};
use crate::monitor::{Monitor, sensors};
use crate::net::{self, Protocol, Server};

/// How long the last launches and shares may delay the exit.
const WIND_DOWN: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Args {
    /// Read settings from this TOML file; flags override it
    #[arg(short, long, value_name = "FILE", alias = "configfile")]
    pub config: Option<PathBuf>,
    /// Mine this profile of the file. Repeat it to mine several at once
    #[arg(long, value_name = "NAME", requires = "config", value_delimiter = ',')]
    pub profile: Vec<String>,
    /// The algorithm
    #[arg(short, long, value_name = "NAME", ignore_case = true, default_value = "sha256d")]
    pub algo: Name,
    /// Mine a built-in practice chain, with no network and no account
    #[arg(long)]
    pub local: bool,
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
    #[arg(long, value_name = "SECONDS", alias = "display-interval", value_parser = input::seconds, default_value = "10")]
    status_interval: Duration,
    #[command(flatten)]
    pub servers: servers::Args,
    #[command(flatten)]
    pub solo: solo::Args,
    #[command(flatten)]
    farm: farm::Args,
    #[command(flatten)]
    connection: connection::Args,
    #[command(flatten)]
    pub hardware: hardware::Args,
    #[command(flatten)]
    monitoring: monitoring::Args,
}

pub async fn run(args: Args, matches: &ArgMatches) -> Outcome {
    let profiles = config::profiles(args, matches).map_err(bad_arguments)?;
    let interrupted = interruption()?;
    let process = profiles[0].args.monitoring.clone();
    let (monitor, stop) =
        (Monitor::for_miners(process.json, profiles.len())?, watch::Sender::new(false));
    let stopper = stop.clone();
    let dashboard = process.start(&monitor, move || _ = stopper.send_replace(true))?;

    let run_one = async |Profile { name, args, servers }: Profile| {
        let outcome = args
            .algo
            .run(Mine { name: &name, args: &args, servers, context: Some((&monitor, &stop)) })
            .await;
        match &outcome {
            // Those were not the settings that the user meant, or the user wants an end.
            Err(Error(Status::BadArguments | Status::DeviceHung, _)) => _ = stop.send_replace(true),
            Err(Error(_, error)) if monitor.has_several() => {
                monitor.reporter().warn(format!("{name} has ended: {error:#}"))
            }
            _ => {}
        }
        outcome
    };
    let attend = async {
        tokio::select! {
            never = monitor.overview().keep_history() => match never {},
            () = interrupted => stop.send_replace(true),
        };
        std::future::pending::<Infallible>().await
    };
    let outcomes = tokio::select! {
        outcomes = join_all(profiles.into_iter().map(run_one)) => outcomes,
        never = attend => match never {},
    };
    drop(dashboard);

    let worst =
        outcomes.into_iter().filter_map(Result::err).max_by_key(|Error(status, _)| *status as u8);
    // A refused setting is the whole story, unless a program is waiting for the last line.
    if process.json || !matches!(worst, Some(Error(Status::BadArguments, _))) {
        monitor.finish_with_summary();
    }
    worst.map_or(Ok(Status::Done), Err)
}

/// Does all that `mine` would before it starts a device or opens a connection.
pub async fn check(Profile { name, args, servers }: Profile) -> Outcome {
    args.monitoring.check().map_err(bad_arguments)?;
    args.algo.run(Mine { name: &name, args: &args, servers, context: None }).await
}

struct Mine<'a> {
    name: &'a str,
    args: &'a Args,
    servers: Vec<Server>,
    /// The monitor, and the signal to stop. Without them the settings are only checked.
    context: Option<(&'a Monitor, &'a watch::Sender<bool>)>,
}

impl Task for Mine<'_> {
    type Output = Outcome;

    async fn run<A: Algorithm>(mut self, algorithm: A) -> Outcome {
        let (args, options) = (self.args, self.options()?);
        args.farm.expect_none().map_err(bad_arguments)?;
        let is_pool = |server: &Server| server.protocol == Protocol::Stratum;
        let ignores_address =
            options.payout_address.is_some() && !args.local && self.servers.iter().all(is_pool);
        let sources = algorithm
            .sources(std::mem::take(&mut self.servers), &options)
            .map_err(bad_arguments)?;
        let devices = |reporter: &Reporter| {
            reporter.set_unit(A::UNIT);
            if ignores_address {
                reporter.warn("--coinbase-addr is for nodes; a pool pays the account in -u");
            }
            Ok(args.hardware.choose(reporter)?.devices(&algorithm, reporter))
        };
        let practice = async |feed| practice::run(&algorithm, feed, options.block_interval).await;
        self.mine(algorithm.name(), devices, sources, practice, options.net.retry_delay).await
    }

    async fn run_signum(mut self) -> Outcome {
        let (args, options) = (self.args, self.options()?);
        let simd = args.hardware.simd().map_err(bad_arguments)?;
        let farm = args.farm.open(args.local, simd).map_err(bad_arguments)?;
        let sources = args
            .farm
            .sources(&farm, std::mem::take(&mut self.servers), &options)
            .map_err(bad_arguments)?;
        let practice = async |feed| signum::farm::practice(feed, options.block_interval).await;
        self.mine(
            "signum",
            |reporter| farm.devices(reporter),
            sources,
            practice,
            options.net.retry_delay,
        )
        .await
    }
}

impl Mine<'_> {
    fn options(&self) -> Result<SourceOptions, Error> {
        Ok(self.args.solo.options(self.args.connection.options().map_err(bad_arguments)?))
    }

    async fn mine<J: Job>(
        &self,
        algo: &'static str,
        devices: impl FnOnce(&Reporter) -> Result<Vec<Device<J>>>,
        sources: Sources<J>,
        practice: impl AsyncFnOnce(Feed<J>) -> Infallible,
        retry_delay: Duration,
    ) -> Outcome {
        let (args, Some((monitor, stop))) = (self.args, self.context) else {
            devices(&Reporter::new(drop)).map_err(bad_arguments)?;
            return Ok(Status::Done);
        };
        let reporter = monitor.add_miner(if self.name.is_empty() { algo } else { self.name }, algo);
        let rig = Rig::start(devices(&reporter).map_err(bad_arguments)?, &reporter)?;
        let _sensors = sensors::Watch::start(&reporter, args.monitoring.thermostat())?;
        let (quota, mut stop) = (Quota::new(args.shares, args.blocks), stop.subscribe());

        let mut work = pin!(async {
            if args.local {
                match practice(rig.feed(0, &quota)).await {}
            }
            let feeds = (0..).map(|rank| rig.feed(rank, &quota));
            net::serve(sources.into_iter().zip(feeds).collect(), retry_delay).await
        });
        tokio::select! {
            biased;
            () = quota.met() => {}
            _ = stop.wait_for(|&is_asked| is_asked) => {}
            () = sleep(args.time_limit.unwrap_or_default()), if args.time_limit.is_some() => {}
            trouble = rig.watch(args.monitoring.watchdog()) => return Err(match trouble {
                Trouble::Stopped(device) => Error(Status::DeviceHung, anyhow!("{device} has stopped working")),
                Trouble::NoDeviceLeft => anyhow!("no device is working").into(),
            }),
            never = report_status(&reporter, args.status_interval) => match never {},
            error = &mut work => return Err(bad_arguments(error)),
        }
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
        Ok(Status::Done)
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
