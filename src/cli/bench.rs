//! `orecart bench`

use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use serde_json::json;
use tokio::time::sleep;

use super::hardware::{self, Hardware};
use super::{Error, Outcome, Status, bad_arguments, input};
use crate::chains::signum::nonces::{Means, Tally};
use crate::chains::{Algorithm, BenchWishes, Name, Task, signum};
use crate::engine::{DeviceSnapshot, DeviceState, Goal, Quota, Rig, Watchdog};
use crate::monitor::{Monitor, text, units};

#[derive(clap::Args)]
pub struct Args {
    /// The algorithm [default: each in turn]
    #[arg(short, long, value_name = "NAME", ignore_case = true)]
    algo: Option<Name>,
    /// How long to measure each algorithm
    #[arg(long, value_parser = input::seconds, default_value = "5")]
    seconds: Duration,
    /// Ethash: the block height to measure at [default: epoch 400 with a GPU, else 0]
    #[arg(long, value_name = "N", value_parser = input::number)]
    height: Option<u64>,
    /// Print a line of JSON for each algorithm and device
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    hardware: hardware::Args,
}

pub async fn run(args: Args) -> Outcome {
    let hardware = args.hardware.choose(Monitor::start()?.reporter()).map_err(bad_arguments)?;
    let names = args.algo.map_or_else(|| Name::distinct().collect(), |name| vec![name]);
    let mut faults = Vec::new();
    for name in names {
        faults.extend(name.run(Bench { args: &args, hardware: &hardware }).await?);
    }
    if faults.is_empty() { Ok(Status::Done) } else { Err(anyhow!(faults.join("\n")).into()) }
}

struct Bench<'a> {
    args: &'a Args,
    hardware: &'a Hardware,
}

impl Task for Bench<'_> {
    /// What went wrong, for each device whose rate cannot be trusted.
    type Output = Result<Vec<String>, Error>;

    async fn run<A: Algorithm>(self, algorithm: A) -> Self::Output {
        let wishes = BenchWishes { height: self.args.height, has_gpu: self.hardware.has_gpu() };
        let job = Arc::new(algorithm.bench_job(wishes).map_err(bad_arguments)?);
        let monitor = Monitor::start()?;
        let reporter = monitor.reporter().clone();
        let rig = Rig::start(self.hardware.devices(&algorithm, &reporter), &reporter)?;
        let feed = rig.feed(0, &Quota::unlimited());
        let is_preparing =
            |device: &DeviceSnapshot| is_working(device) && device.sustained_rate == 0.0;
        let measure = async {
            rig.opened().await;
            feed.post(job.clone(), Goal::Every);
            while reporter.snapshot().devices.iter().any(is_preparing) {
                sleep(Duration::from_millis(10)).await;
            }
            sleep(self.args.seconds).await;
            rig.stop().await;
        };
        tokio::select! {
            () = measure => {}
            _ = rig.watch(Watchdog::PATIENT) => {}
        }
        drop(monitor);

        let mut faults = Vec::new();
        for device in reporter.snapshot().devices {
            if is_working(&device) {
                let figures = device.figures.iter().map(|(&name, &figure)| (name.into(), figure));
                let line = Line {
                    algo: algorithm.name(),
                    device: &device.device,
                    name: &device.name,
                    rate: device.sustained_rate,
                    unit: A::UNIT,
                    checked: device.checked,
                    expected: device.expected,
                    hardware_errors: device.counts.hardware_errors,
                    extras: figures.chain(algorithm.bench_extras(&job, &device)).collect(),
                };
                line.print(self.args.json);
            }
            let name = format!("{} on {}", algorithm.name(), device.device);
            faults.extend(fault(&device).map(|fault| format!("{name} {fault}")));
        }
        Ok(faults)
    }

    async fn run_signum(self) -> Self::Output {
        let (monitor, makers) = (Monitor::start()?, self.hardware.makers());
        let tallies = signum::nonces::measure(&makers, self.args.seconds, monitor.reporter())?;
        drop(monitor);
        let mut faults = Vec::new();
        for (maker, tally) in makers.iter().zip(tallies) {
            let Some(Tally { nonces_per_second, checked }) = tally else {
                faults.push(format!("signum on {} failed", maker.label));
                continue;
            };
            let mut extras = Vec::new();
            if let Means::Cpu { simd, .. } = maker.means {
                let rate = signum::farm::scan_rate(simd, self.args.seconds / 5)?;
                extras.push(("scoops_scanned_per_thread_second".into(), rate));
            }
            let line = Line {
                algo: "signum",
                device: &maker.label,
                name: &maker.name,
                rate: 60.0 * nonces_per_second,
                unit: "nonces/min",
                checked,
                // A sample that is wrong ends the run.
                expected: checked as f64,
                hardware_errors: 0,
                extras,
            };
            line.print(self.args.json);
        }
        Ok(faults)
    }
}

fn is_working(device: &DeviceSnapshot) -> bool {
    ![DeviceState::Failed, DeviceState::Hung].contains(&device.state)
}

fn fault(device: &DeviceSnapshot) -> Option<String> {
    let DeviceSnapshot { checked, expected, counts, .. } = device;
    if !is_working(device) {
        Some("stopped working".into())
    } else if counts.hardware_errors > 0 {
        Some(format!("gave {} wrong results", counts.hardware_errors))
    } else if device.falls_short() {
        Some(format!("skips work: {checked} checked results where {expected:.0} were expected"))
    } else {
        None
    }
}

/// One device's result.
struct Line<'a> {
    algo: &'a str,
    device: &'a str,
    name: &'a str,
    rate: f64,
    unit: &'a str,
    checked: u64,
    expected: f64,
    hardware_errors: u64,
    extras: Vec<(String, f64)>,
}

impl Line<'_> {
    fn print(&self, json: bool) {
        let Self { algo, device, name, rate, unit, checked, expected, hardware_errors, extras } =
            self;
        text::print(&if json {
            let mut line = json!({
                "algo": algo, "device": device, "name": name, "rate": rate, "unit": unit,
                "checked": checked, "expected": expected, "hardware_errors": hardware_errors,
            });
            extras.iter().for_each(|(name, figure)| line[name] = json!(figure));
            line.to_string()
        } else {
            let (rate, name) = (units::rate(*rate, unit), text::plain(name));
            let extras: String = extras
                .iter()
                .map(|(name, figure)| {
                    format!("\n    {}: {}", name.replace('_', " "), units::difficulty(*figure))
                })
                .collect();
            format!(
                "{algo:<16}{device:<8}{rate:>10}  {checked:>6} checked, {expected:>6.0} expected  {name}{extras}"
            )
        });
    }
}
