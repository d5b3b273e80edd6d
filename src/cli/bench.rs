//! `orecart bench`

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Result, anyhow};
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use serde_json::json;

use super::outcome::{Outcome, Status, bad_arguments};
use crate::chains::common::Family;
use crate::chains::common::family::{BenchRequest, DeviceBench, Measurement};
use crate::chains::{AlgorithmId, AlgorithmVisitor};
use crate::engine::{Reporter, Watchdog};
use crate::hardware::{Hardware, HardwareSettings, PowerLog};
use crate::keys::parse;
use crate::monitor::{Monitor, text};
use crate::settings::SectionFlags;
use crate::util::units;

#[derive(clap::Args)]
pub struct Args {
    /// The algorithm [default: each in turn]
    #[arg(short, long, value_name = "NAME", ignore_case = true, value_parser = parse::choice_flag::<AlgorithmId>())]
    algo: Option<AlgorithmId>,
    /// How long to measure each algorithm, after a warm-up of a third as long (5 s at most)
    #[arg(long, value_parser = parse::seconds, default_value = "5")]
    seconds: Duration,
    /// Where there is a DAG: the block height to measure at [default: a live chain's size with a GPU, else 0]
    #[arg(long, value_name = "N", value_parser = parse::number)]
    height: Option<u64>,
    /// Print a line of JSON for each algorithm and device
    #[arg(long)]
    json: bool,
    /// Go on without a device once a launch takes this long [default: 120]
    #[arg(long, value_name = "SECONDS", value_parser = parse::seconds)]
    hang_timeout: Option<Duration>,
    #[command(flatten)]
    hardware: SectionFlags<HardwareSettings>,
}

pub async fn run(args: &Args) -> Outcome {
    let hardware =
        Hardware::choose(&args.hardware.0, Monitor::start()?.reporter()).map_err(bad_arguments)?;
    let hang_timeout = args.hang_timeout.unwrap_or(Watchdog::PATIENT.hang_timeout);
    let watchdog = Watchdog { hang_timeout, ..Watchdog::PATIENT };
    let request = BenchRequest { time: args.seconds, height: args.height, watchdog };
    let mut power = HashMap::new();
    for processor in &hardware.processors {
        power.insert(&processor.info.label, PowerLog::start(processor.info.pci.clone())?);
    }
    let mut faults = Vec::new();
    for algo in args.algo.map_or_else(|| AlgorithmId::distinct().collect(), |id| vec![id]) {
        let monitor = Monitor::start()?;
        let devices = algo
            .visit(Bench { request, hardware: &hardware, reporter: monitor.reporter() })
            .await?;
        drop(monitor);
        for mut device in devices {
            if let Some(found) = &mut device.measurement {
                let watts = power.get(&device.label).and_then(|log| log.mean_watts(&found.timed));
                found.extras.extend(
                    watts.map(|watts| energy(found.rate, found.unit, watts)).into_iter().flatten(),
                );
            }
            device
                .measurement
                .iter()
                .for_each(|found| text::print(&line(algo, &device, found, args.json)));
            faults
                .extend(fault(&device).map(|fault| format!("{algo} on {} {fault}", device.label)));
        }
    }
    if faults.is_empty() { Ok(Status::Done) } else { Err(anyhow!(faults.join("\n")).into()) }
}

struct Bench<'a> {
    request: BenchRequest,
    hardware: &'a Hardware,
    reporter: &'a Reporter,
}

impl<'a> AlgorithmVisitor for Bench<'a> {
    type Output = LocalBoxFuture<'a, Result<Vec<DeviceBench>>>;

    fn visit<F: Family>(self, family: F) -> Self::Output {
        async move { family.bench(self.request, self.hardware, self.reporter).await }.boxed_local()
    }
}

/// The power, and the hashes, nonces or chains that a joule makes.
fn energy(rate: f64, unit: &str, watts: f64) -> [(String, f64); 2] {
    let seconds = match unit.rsplit('/').next() {
        Some("min") => 60.0,
        Some("day") => 86_400.0,
        _ => 1.0,
    };
    [("watts".into(), watts), ("per_joule".into(), rate / seconds / watts)]
}

/// Why the device's rate cannot be trusted.
fn fault(device: &DeviceBench) -> Option<String> {
    match device.measurement {
        None => Some("stopped working".into()),
        Some(Measurement { hardware_errors: errors @ 1.., .. }) => {
            Some(format!("gave {errors} wrong results"))
        }
        Some(Measurement { falls_short: true, checked, expected, .. }) => {
            Some(format!("skips work: {checked} checked results where {expected:.0} were expected"))
        }
        Some(_) => None,
    }
}

fn line(
    algo: AlgorithmId,
    device: &DeviceBench,
    measurement: &Measurement,
    is_json: bool,
) -> String {
    let DeviceBench { label, name, .. } = device;
    let Measurement { rate, unit, checked, expected, hardware_errors, extras, .. } = measurement;
    if is_json {
        let mut line = json!({
            "algo": algo.to_string(), "device": label, "name": name, "rate": rate, "unit": unit,
            "checked": checked, "expected": expected, "hardware_errors": hardware_errors,
        });
        extras.iter().for_each(|(name, figure)| line[name] = json!(figure));
        return line.to_string();
    }
    let rate = units::rate(*rate, unit);
    let name = text::plain(name);
    let extra = |(name, figure): &(String, f64)| {
        format!("\n    {}: {}", name.replace('_', " "), units::difficulty(*figure))
    };
    let extras = String::from_iter(extras.iter().map(extra));
    format!(
        "{algo:<16}{label:<8}{rate:>10}  {checked:>6} checked, {expected:>6.0} expected  {name}{extras}"
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn work_per_joule_follows_the_rates_unit_of_time() {
        for (rate, unit) in [(1e3, "H/s"), (6e4, "nonces/min"), (8.64e7, "chains/day")] {
            assert_eq!(energy(rate, unit, 500.0)[1].1, 2.0, "{unit}");
        }
    }
}
