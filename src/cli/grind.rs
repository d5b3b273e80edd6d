//! `orecart grind`: a drop-in for `bitcoin-util grind`, with its messages and exit status.

use std::io::Write;

use super::hardware::Hardware;
use super::solve::lowest_winner;
use super::{Outcome, Status, input};
use crate::chains::bitcoin::{Bitcoin, Header, Sha256d};
use crate::chains::{Algorithm, Given, Nonces};
use crate::engine::Reporter;
use crate::monitor::text;

/// About what a few CPU cores hash in the time that a GPU takes to start.
const MOST_HASHES_WITHOUT_GPU: f64 = 3e7;

#[derive(clap::Args)]
pub struct Args {
    /// The block header, in hex
    header: Vec<String>,
}

pub async fn run(args: Args) -> Outcome {
    let refuse = |message: &str| {
        let _ = writeln!(std::io::stderr(), "{message}");
        Ok(Status::No)
    };
    if args.header.is_empty() {
        return refuse("Must specify block header to grind");
    }
    let Ok(header) = input::bytes(&args.header.join(" ")).and_then(|bytes| Header::new(&bytes))
    else {
        return refuse("Could not decode block header");
    };
    match grind(header).await? {
        Some(solved) => text::print(&hex::encode(solved.bytes())),
        None => return refuse("Could not satisfy difficulty target"),
    }
    Ok(Status::Done)
}

async fn grind(header: Header) -> anyhow::Result<Option<Header>> {
    let Ok(target) = header.target() else { return Ok(None) };
    let (algorithm, reporter) = (Bitcoin(Sha256d), Reporter::new(drop));
    let given = Given { header: header.bytes().into(), ..Given::default() };
    let job = algorithm.solve_job(&given, Nonces::default())?;
    let hardware = Hardware::for_grind(target.hashes() > MOST_HASHES_WITHOUT_GPU);
    let winner = lowest_winner(&algorithm, job, hardware, &reporter).await?;
    Ok(winner.map(|winner| winner.job().header_at(*winner.proof())))
}
