//! `orecart tune`

use anyhow::anyhow;

use super::hardware::{self, Hardware};
use super::{Outcome, Status, bad_arguments};
use crate::chains::{Algorithm, Name, Task};
use crate::engine::Reporter;
use crate::monitor::{Monitor, text};
use crate::opencl::Tune;

#[derive(clap::Args)]
pub struct Args {
    /// The algorithm [default: each in turn]
    #[arg(short, long, value_name = "NAME", ignore_case = true)]
    algo: Option<Name>,
    /// Print a line of JSON for each algorithm and device
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    hardware: hardware::Args,
}

pub async fn run(args: Args) -> Outcome {
    let monitor = Monitor::start()?;
    let hardware =
        args.hardware.choose(monitor.reporter()).map_err(bad_arguments)?.tuning(Tune::Thoroughly);
    let mut faults = Vec::new();
    // The name that chooses a hash by itself is tuned apart from those that fix one.
    for name in args
        .algo
        .map_or_else(|| Name::distinct().chain([Name::Decred]).collect(), |name| vec![name])
    {
        faults.extend(
            name.run(Tuning { hardware: &hardware, reporter: monitor.reporter(), json: args.json })
                .await,
        );
    }
    if faults.is_empty() { Ok(Status::Done) } else { Err(anyhow!(faults.join("\n")).into()) }
}

struct Tuning<'a> {
    hardware: &'a Hardware,
    reporter: &'a Reporter,
    json: bool,
}

impl Task for Tuning<'_> {
    type Output = Vec<String>;

    /// One device at a time, so that none disturbs another.
    async fn run<A: Algorithm>(self, algorithm: A) -> Vec<String> {
        let (algo, mut faults) = (algorithm.name(), Vec::new());
        for device in self.hardware.devices(&algorithm, self.reporter) {
            let label = &device.label;
            match (device.open)().map(|tested| tested.method) {
                Ok(method) if self.json => text::print(
                    &serde_json::json!({ "algo": algo, "device": label, "method": method })
                        .to_string(),
                ),
                Ok(method) => text::print(&format!("{algo:<16}{label:<8}{method}")),
                Err(error) => faults.push(format!("{algo} on {label}: {error:#}")),
            }
        }
        faults
    }

    async fn run_signum(self) -> Vec<String> {
        self.reporter.note("Signum has nothing to tune");
        Vec::new()
    }
}
