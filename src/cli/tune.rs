//! `orecart tune`

use anyhow::anyhow;

use super::outcome::{Outcome, Status, bad_arguments};
use crate::chains::common::Family;
use crate::chains::{AlgorithmId, AlgorithmVisitor};
use crate::engine::Reporter;
use crate::hardware::{Hardware, HardwareSettings};
use crate::keys::parse;
use crate::monitor::{Monitor, text};
use crate::opencl::Tune;
use crate::settings::SectionFlags;

#[derive(clap::Args)]
pub struct Args {
    /// The algorithm [default: each in turn]
    #[arg(short, long, value_name = "NAME", ignore_case = true, value_parser = parse::choice_flag::<AlgorithmId>())]
    algo: Option<AlgorithmId>,
    /// Print a line of JSON for each algorithm and device
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    hardware: SectionFlags<HardwareSettings>,
}

pub fn run(args: &Args) -> Outcome {
    let monitor = Monitor::start()?;
    let reporter = monitor.reporter();
    let hardware = Hardware::choose(&args.hardware.0, reporter).map_err(bad_arguments)?;
    let hardware = hardware.tuning(Tune::Thoroughly);
    let mut faults = Vec::new();
    for id in args.algo.map_or_else(|| AlgorithmId::all().collect(), |id| vec![id]) {
        faults.extend(id.visit(Tuning { hardware: &hardware, reporter, json: args.json }));
    }
    if faults.is_empty() { Ok(Status::Done) } else { Err(anyhow!(faults.join("\n")).into()) }
}

struct Tuning<'a> {
    hardware: &'a Hardware,
    reporter: &'a Reporter,
    json: bool,
}

impl AlgorithmVisitor for Tuning<'_> {
    type Output = Vec<String>;

    /// One device at a time, so that none disturbs another.
    fn visit<F: Family>(self, family: F) -> Vec<String> {
        let algo = family.name();
        let mut faults = Vec::new();
        if !F::IS_TUNED {
            self.reporter.note(format!("{algo} has nothing to tune"));
            return faults;
        }
        for processor in &self.hardware.processors {
            let label = &processor.info.label;
            match family.try_out(processor, self.reporter) {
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
}
