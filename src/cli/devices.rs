//! `orecart devices`

use serde_json::json;

use super::Status;
use super::hardware::{all_threads, no_gpu};
use crate::monitor::{text, units};
use crate::opencl;
use crate::simd::{Simd, processor_name};

#[derive(clap::Args)]
pub struct Args {
    /// Print a line of JSON for each device
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Status {
    let found = opencl::discover();
    for (index, device) in found.iter().flatten().enumerate() {
        let opencl::Device { name, platform, driver, compute_units, memory, .. } = device;
        let (kind, pci) =
            (if device.is_gpu { "gpu" } else { "opencl" }, device.pci.map(|pci| pci.to_string()));
        text::print(&if args.json {
            json!({
                "device": index.to_string(), "kind": kind, "name": name, "pci": pci, "platform": platform,
                "driver": driver, "compute_units": compute_units, "memory": memory,
            })
            .to_string()
        } else {
            let (memory, pci) =
                (units::bytes(*memory), pci.map_or(String::new(), |pci| format!(", PCI {pci}")));
            text::plain(&format!(
                "{index:<5}{kind:<8}{name}: {compute_units} compute units, {memory}{pci}, {platform} {driver}"
            ))
        });
    }

    let levels: Vec<_> = Simd::supported().map(|simd| simd.level().to_string()).collect();
    let (name, threads) = (processor_name(), all_threads());
    text::print(&if args.json {
        json!({ "device": "cpu", "kind": "cpu", "name": name, "threads": threads, "simd": levels })
            .to_string()
    } else {
        text::plain(&format!("cpu  simd    {name}: {threads} threads, {}", levels.join(" ")))
    });
    if !found.iter().flatten().any(|device| device.is_gpu) {
        anstream::eprintln!("{}", no_gpu(&found));
    }
    Status::Done
}
