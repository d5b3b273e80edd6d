//! `orecart devices --test`. Each test has a process of its own, since a driver may crash or hang.

use std::ffi::OsString;
use std::io::{Read, Seek};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::json;

use super::outcome::{Outcome, Status, bad_arguments};
use crate::chains::common::Family;
use crate::chains::{AlgorithmId, AlgorithmVisitor};
use crate::engine::Reporter;
use crate::hardware::{Hardware, HardwareSettings, Processor};
use crate::keys::Values;
use crate::keys::parse;
use crate::monitor::{Monitor, text};
use crate::opencl::{self, Tune};
use crate::settings::SectionFlags;

const TIME_LIMIT: Duration = Duration::from_secs(300);

#[derive(clap::Args)]
#[group(id = "tests")]
pub struct Args {
    /// Run every self-test on every device, and print a report to paste into a bug report
    #[arg(long)]
    pub test: bool,
    /// Test only this algorithm
    #[arg(short, long, value_name = "NAME", ignore_case = true, value_parser = parse::choice_flag::<AlgorithmId>())]
    algo: Option<AlgorithmId>,
    /// The one test to run in this process, by its place in the report.
    #[arg(long, hide = true)]
    only: Option<usize>,
    #[command(flatten)]
    hardware: SectionFlags<HardwareSettings>,
}

impl Args {
    pub fn check(&self) -> Result<()> {
        let is_plain =
            self.algo.is_none() && self.hardware.0 == HardwareSettings::read(&Values::default());
        ensure!(self.test || is_plain, "-a and the flags for devices need --test");
        Ok(())
    }

    fn tests(&self, reporter: &Reporter) -> Result<Vec<(Processor, AlgorithmId)>> {
        let mut settings = self.hardware.0.clone();
        if settings.devices.is_empty() {
            let indexes = 0..opencl::discover().map_or(0, |devices| devices.len());
            settings.devices =
                indexes.map(|index| index.to_string()).chain(["cpu".into()]).collect();
        }
        let hardware = Hardware::choose(&settings, reporter)?.tuning(Tune::Never);
        let algos = || AlgorithmId::all().filter(|&id| self.algo.is_none_or(|only| only == id));
        let tests_of = |processor: Processor| algos().map(move |id| (processor.clone(), id));
        Ok(hardware.processors.into_iter().flat_map(tests_of).collect())
    }

    /// None if this process is to print the report.
    pub fn run_one(&self) -> Option<Outcome> {
        self.only.map(|nth| {
            let tests = self.tests(&Reporter::new(drop))?;
            let (processor, algo) = tests.get(nth).context("the devices have changed")?;
            let monitor = Monitor::start()?;
            text::print(&algo.visit(TryOut(processor, monitor.reporter()))?);
            Ok(Status::Done)
        })
    }

    /// Each test's process gets this `environment`.
    pub fn report(&self, is_json: bool, environment: &[(OsString, OsString)]) -> Outcome {
        let tests = self.tests(Monitor::start()?.reporter()).map_err(bad_arguments)?;
        let mut failures = 0;
        for (nth, (processor, algo)) in tests.iter().enumerate() {
            let Finding { has_passed, method, log } = run_apart(nth, environment)?;
            failures += usize::from(!has_passed);
            let label = &processor.info.label;
            text::print(&if is_json {
                let algo = algo.to_string();
                text::json(
                    &json!({ "device": label, "algo": algo, "passed": has_passed, "method": method, "log": log }),
                )
            } else {
                let verdict = if has_passed { "passed" } else { "FAILED" };
                text::indented(format!("{label:<6}{algo:<16}{verdict}  {method}\n{log}").trim_end())
            });
        }
        match failures {
            0 => Ok(Status::Done),
            _ => Err(anyhow!("{failures} of {} self-tests failed", tests.len()).into()),
        }
    }
}

struct Finding {
    has_passed: bool,
    method: String,
    /// Warnings, the error, and whatever the driver printed.
    log: String,
}

fn run_apart(nth: usize, environment: &[(OsString, OsString)]) -> Result<Finding> {
    let files = [tempfile::tempfile()?, tempfile::tempfile()?];
    let mut child = Command::new(std::env::current_exe()?)
        .args(std::env::args_os().skip(1))
        .arg(format!("--only={nth}"))
        .envs(environment.iter().cloned())
        .stdin(Stdio::null())
        .stdout(files[0].try_clone()?)
        .stderr(files[1].try_clone()?)
        .spawn()?;
    let began = Instant::now();
    let ending = loop {
        match child.try_wait()? {
            Some(status) if status.success() => break None,
            Some(status) => break Some(format!("it ended with {status}")),
            None if began.elapsed() > TIME_LIMIT => {
                child.kill()?;
                break Some(format!("it had not ended after {} s", TIME_LIMIT.as_secs()));
            }
            None => std::thread::sleep(Duration::from_millis(10)),
        }
    };
    let [method, log] = files.map(|mut file| {
        let mut bytes = Vec::new();
        file.rewind().and_then(|()| file.read_to_end(&mut bytes))?;
        anyhow::Ok(String::from_utf8_lossy(&bytes).trim().to_owned())
    });
    let log = Vec::from_iter(log?.lines().chain(ending.as_deref())).join("\n");
    Ok(Finding { has_passed: ending.is_none(), method: method?, log })
}

struct TryOut<'a>(&'a Processor, &'a Reporter);

impl AlgorithmVisitor for TryOut<'_> {
    type Output = Result<String>;

    fn visit<F: Family>(self, family: F) -> Result<String> {
        family.try_out(self.0, self.1)
    }
}
