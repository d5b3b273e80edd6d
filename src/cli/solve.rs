//! `orecart solve`

use anyhow::{Result, anyhow};
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;

use super::header_args::HeaderArgs;
use super::outcome::{Error, Outcome, Status, bad_arguments};
use super::output;
use crate::chains::AlgorithmVisitor;
use crate::chains::common::{Family, HeaderInput, Nonces, Report};
use crate::engine::Reporter;
use crate::hardware::HardwareSettings;
use crate::keys::parse;
use crate::monitor::Monitor;
use crate::settings::SectionFlags;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    pub header: HeaderArgs,
    /// The first nonce to try
    #[arg(long, value_name = "N", value_parser = parse::number, default_value = "0")]
    start: u64,
    /// How many nonces to try [default: all the rest]
    #[arg(long, value_name = "N", value_parser = parse::positive)]
    count: Option<u64>,
    #[command(flatten)]
    hardware: SectionFlags<HardwareSettings>,
}

pub async fn run(args: &Args) -> Outcome {
    let input = args.header.input().map_err(bad_arguments)?;
    let monitor = Monitor::start()?;
    let solution =
        args.header.algo.visit(Solve { args, input, reporter: monitor.reporter() }).await?;
    drop(monitor);
    let none = || Error(Status::No, anyhow!("no nonce in the range meets the target"));
    output::print(solution.ok_or_else(none)?, args.header.json);
    Ok(Status::Done)
}

struct Solve<'a> {
    args: &'a Args,
    input: HeaderInput,
    reporter: &'a Reporter,
}

impl<'a> AlgorithmVisitor for Solve<'a> {
    type Output = LocalBoxFuture<'a, Result<Option<Report>>>;

    fn visit<F: Family>(self, family: F) -> Self::Output {
        let Self { args, input, reporter } = self;
        let nonces = Nonces { start: args.start, count: args.count };
        async move { family.solve(&input, nonces, &args.hardware.0, reporter).await }.boxed_local()
    }
}
