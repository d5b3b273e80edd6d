//! `orecart devices`

use std::env::consts::{ARCH, OS};

use serde_json::json;

use super::outcome::{Outcome, Status, bad_arguments};
use super::self_tests;
use crate::hardware::{Spare, no_gpu, spare};
use crate::monitor::text;
use crate::opencl;
use crate::simd::{Simd, processor_name};
use crate::util::parallel::all_threads;
use crate::util::units;

#[derive(clap::Args)]
pub struct Args {
    /// Print a line of JSON for each device
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    tests: self_tests::Args,
}

pub fn run(args: &Args) -> Outcome {
    if let Some(outcome) = args.tests.run_one() {
        return outcome;
    }
    args.tests.check().map_err(bad_arguments)?;
    if args.tests.test && !args.json {
        let version = env!("CARGO_PKG_VERSION");
        text::print(&format!("orecart {version} for {OS} on {ARCH}"));
    }
    // Read first, since an OpenCL loader may cut OCL_ICD_FILENAMES short at its first colon, in place.
    let environment = Vec::from_iter(std::env::vars_os());
    list(args);
    if args.tests.test { args.tests.report(args.json, &environment) } else { Ok(Status::Done) }
}

fn list(args: &Args) {
    let found = opencl::discover();
    for (index, device) in found.iter().flatten().enumerate() {
        let opencl::Device { name, platform, driver, compute_units, memory, .. } = device;
        let kind = if device.is_gpu { "gpu" } else { "opencl" };
        let pci = device.pci.map(|pci| pci.to_string());
        let unused =
            found.as_deref().ok().and_then(|all| spare(all, index)).map(|spare| match spare {
                Spare::SameAs(other) => format!("the same card as {other}"),
                Spare::Integrated => "integrated".into(),
            });
        text::print(&if args.json {
            json!({
                "device": index.to_string(), "kind": kind, "name": name, "pci": pci, "platform": platform,
                "driver": driver, "compute_units": compute_units, "memory": memory, "unused": unused,
            })
            .to_string()
        } else {
            let memory = units::bytes(*memory);
            let pci = pci.map_or(String::new(), |pci| format!(", PCI {pci}"));
            let unused =
                unused.map_or(String::new(), |why| format!(" ({why}, so used only if named)"));
            text::plain(&format!(
                "{index:<5}{kind:<8}{name}: {compute_units} compute units, {memory}{pci}, {platform} {driver}{unused}"
            ))
        });
    }

    let levels: Vec<_> = Simd::supported().map(|simd| simd.level().to_string()).collect();
    let name = processor_name();
    let threads = all_threads();
    text::print(&if args.json {
        json!({ "device": "cpu", "kind": "cpu", "name": name, "threads": threads, "simd": levels })
            .to_string()
    } else {
        text::plain(&format!("cpu  simd    {name}: {threads} threads, {}", levels.join(" ")))
    });
    if !found.iter().flatten().any(|device| device.is_gpu) {
        anstream::eprintln!("{}", no_gpu(&found));
    }
}
