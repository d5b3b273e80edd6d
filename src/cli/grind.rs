//! `orecart grind`: a drop-in for `bitcoin-util grind`, with its messages and exit status.

use std::io::Write;

use super::outcome::{Outcome, Status, bad_arguments};
use crate::chains::bitcoin::{Bitcoin, Header, Sha256d};
use crate::chains::common::hashing::lowest_winner;
use crate::chains::common::{Algorithm, HeaderInput, Nonces};
use crate::engine::Reporter;
use crate::hardware::{CHOICE_KEYS, Hardware, HardwareSettings};
use crate::keys::{AnyKey, Values, parse};
use crate::monitor::{Monitor, text};
use crate::settings::{Section, SectionFlags};

/// About what a few CPU cores hash in the time that a GPU takes to start.
const MAX_HASHES_WITHOUT_GPU: f64 = 3e7;
const UNSOLVED: &str = "Could not satisfy difficulty target";

#[derive(clap::Args)]
pub struct Args {
    /// The block header, in hex
    header: Vec<String>,
    #[command(flatten)]
    devices: SectionFlags<DeviceChoice>,
}

struct DeviceChoice(HardwareSettings);

impl Section for DeviceChoice {
    const HEADING: &str = "Devices";
    const KEYS: &[&dyn AnyKey] = CHOICE_KEYS;

    fn of(values: &Values) -> Self {
        Self(HardwareSettings::read(values))
    }
}

pub async fn run(args: Args) -> Outcome {
    let refuse = |message: &str| {
        let _ = writeln!(std::io::stderr(), "{message}");
        Ok(Status::No)
    };
    if args.header.is_empty() {
        return refuse("Must specify block header to grind");
    }
    let Ok(header) = parse::bytes(&args.header.join(" ")).and_then(|bytes| Header::new(&bytes))
    else {
        return refuse("Could not decode block header");
    };
    let Ok(target) = header.target() else { return refuse(UNSOLVED) };
    let SectionFlags(DeviceChoice(settings)) = args.devices;
    let with_gpus = target.hashes() > MAX_HASHES_WITHOUT_GPU;
    let hardware = Hardware::for_grind(settings, with_gpus, Monitor::start()?.reporter())
        .map_err(bad_arguments)?;
    let Some(solved) = grind(header, hardware).await? else { return refuse(UNSOLVED) };
    text::print(&hex::encode(solved.bytes()));
    Ok(Status::Done)
}

async fn grind(header: Header, hardware: Hardware) -> anyhow::Result<Option<Header>> {
    let algorithm = Bitcoin(Sha256d);
    let reporter = Reporter::new(drop);
    let given = HeaderInput { header: header.bytes().into(), ..HeaderInput::default() };
    let job = algorithm.solve_job(&given, Nonces::default())?;
    let winner = lowest_winner(&algorithm, job, hardware, &reporter).await?;
    Ok(winner.map(|winner| winner.job().header_at(*winner.proof())))
}
