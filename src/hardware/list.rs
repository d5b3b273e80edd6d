//! Which devices a list such as `0,cpu` names.

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::cards::{Spare, spare};
use crate::engine::Reporter;
use crate::opencl::{self, PciAddress};

/// With their PCI vendor ids.
const MAKERS: [(&str, u32); 3] = [("nvidia", 0x10de), ("amd", 0x1002), ("intel", 0x8086)];

#[derive(Clone)]
pub enum Choice {
    Cpu,
    /// With its index in `orecart devices`.
    OpenCl(usize, opencl::Device),
}

impl Choice {
    pub fn is_called(&self, name: &str) -> bool {
        match self {
            Self::Cpu => name == "cpu",
            Self::OpenCl(index, device) => {
                name.parse() == Ok(*index)
                    || device.pci.is_some_and(|pci| PciAddress::parse(name) == Some(pci))
            }
        }
    }
}

/// One line, with advice.
pub fn no_gpu(found: &Result<Vec<opencl::Device>>) -> String {
    match found {
        Ok(_) => {
            "no GPU found: no OpenCL driver offers one; install your GPU maker's driver".into()
        }
        Err(advice) => format!("no GPU found: {advice}"),
    }
}

/// Those that are used when none is named.
pub fn gpus(found: &Result<Vec<opencl::Device>>) -> Vec<Choice> {
    gpus_where(found, |_, spare| spare.is_none())
}

/// Each card once.
fn gpus_where(
    found: &Result<Vec<opencl::Device>>,
    suits: impl Fn(&opencl::Device, Option<Spare>) -> bool,
) -> Vec<Choice> {
    let all = found.as_deref().unwrap_or_default();
    let is_taken = |&(index, device): &(usize, &opencl::Device)| {
        let spare = spare(all, index);
        device.is_gpu && !matches!(spare, Some(Spare::SameAs(_))) && suits(device, spare)
    };
    let taken = all.iter().enumerate().filter(is_taken);
    taken.map(|(index, device)| Choice::OpenCl(index, device.clone())).collect()
}

pub fn gpus_or_cpu(reporter: &Reporter) -> Vec<Choice> {
    let found = opencl::discover();
    let gpus = gpus(&found);
    if gpus.is_empty() {
        reporter.note(format!("{}. Using the CPU", no_gpu(&found)));
        return vec![Choice::Cpu];
    }
    gpus
}

pub fn parse(list: &str) -> Result<Vec<Choice>> {
    // Loading OpenCL takes a while, and a list of just `cpu` does without.
    let found = std::cell::LazyCell::new(opencl::discover);
    let mut chosen = Vec::new();
    for item in
        list.to_lowercase().split([',', ' ', '\t', '\r', '\n']).filter(|item| !item.is_empty())
    {
        match item {
            "cpu" if chosen.iter().any(|choice| matches!(choice, Choice::Cpu)) => {
                bail!("cpu is named twice; -t sets its number of threads")
            }
            "cpu" => chosen.push(Choice::Cpu),
            "gpu" | "all" if gpus(&found).is_empty() => bail!(no_gpu(&found)),
            "gpu" => chosen.extend(gpus_where(&found, |_, _| true)),
            "all" => chosen.extend(gpus(&found)),
            _ if let Some(&(_, maker)) = MAKERS.iter().find(|(name, _)| *name == item) => {
                let cards = gpus_where(&found, |device, _| device.maker == maker);
                ensure!(
                    !cards.is_empty(),
                    "no {} GPU found; see `orecart devices`",
                    item.to_uppercase()
                );
                chosen.extend(cards);
            }
            _ => {
                let index = item.parse::<usize>().ok();
                let pci = PciAddress::parse(item);
                ensure!(
                    index.is_some() || pci.is_some(),
                    "{item:?} is not cpu, gpu, a maker, an index or a PCI address"
                );
                let all = found
                    .as_ref()
                    .map_err(|advice| anyhow!("there is no device {item}: {advice}"))?;
                let is_there = |&nth: &usize| {
                    all[nth].pci == pci && !matches!(spare(all, nth), Some(Spare::SameAs(_)))
                };
                let index = index.or_else(|| (0..all.len()).find(is_there));
                let choice =
                    index.and_then(|index| Some(Choice::OpenCl(index, all.get(index)?.clone())));
                chosen.push(choice.with_context(|| {
                    format!("there is no device {item}; see `orecart devices`")
                })?);
            }
        }
    }
    ensure!(!chosen.is_empty(), "it is empty");
    Ok(chosen)
}
