//! `orecart verify`

use super::input::{self, HeaderArgs};
use super::{Outcome, Status, bad_arguments, output};
use crate::chains::{Algorithm, Given, Task};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    pub header: HeaderArgs,
    /// Ethash: the nonce, as 16 hex digits
    #[arg(long, value_name = "HEX", value_parser = input::wide_nonce)]
    nonce: Option<u64>,
}

impl Task for Args {
    type Output = Outcome;

    async fn run_signum(self) -> Outcome {
        Err(bad_arguments(anyhow::anyhow!(
            "Signum has plots rather than headers; see `orecart plot verify`"
        )))
    }

    async fn run<A: Algorithm>(self, algorithm: A) -> Outcome {
        let checked = self
            .header
            .given()
            .and_then(|given| algorithm.verify(&Given { nonce: self.nonce, ..given }));
        let (valid, mut report) = checked.map_err(bad_arguments)?;
        report.insert(0, ("valid", valid.into()));
        output::print(report, self.header.json);
        Ok(if valid { Status::Done } else { Status::No })
    }
}
