//! `orecart verify`

use anyhow::Result;

use super::header_args::HeaderArgs;
use super::outcome::{Outcome, Status, bad_arguments};
use super::output;
use crate::chains::AlgorithmVisitor;
use crate::chains::common::{Family, HeaderInput, Report};
use crate::keys::parse;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    pub header: HeaderArgs,
    /// For a header that is only a hash: the nonce, as 16 hex digits
    #[arg(long, value_name = "HEX", value_parser = parse::wide_nonce)]
    nonce: Option<u64>,
}

pub fn run(args: &Args) -> Outcome {
    let input = HeaderInput { nonce: args.nonce, ..args.header.input().map_err(bad_arguments)? };
    let (valid, mut report) = args.header.algo.visit(Verify(input)).map_err(bad_arguments)?;
    report.insert(0, ("valid", valid.into()));
    output::print(report, args.header.json);
    Ok(if valid { Status::Done } else { Status::No })
}

struct Verify(HeaderInput);

impl AlgorithmVisitor for Verify {
    type Output = Result<(bool, Report)>;

    fn visit<F: Family>(self, family: F) -> Self::Output {
        family.verify(&self.0)
    }
}
