//! Which devices a list such as `0,cpu` names.

use anyhow::{Context, Result, anyhow, bail, ensure};

use crate::engine::Reporter;
use crate::opencl::{self, PciAddress};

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

pub fn gpus(found: &Result<Vec<opencl::Device>>) -> Vec<Choice> {
    let gpus = found.iter().flatten().cloned().enumerate().filter(|(_, device)| device.is_gpu);
    gpus.map(|(index, device)| Choice::OpenCl(index, device)).collect()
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
            "gpu" if gpus(&found).is_empty() => bail!(no_gpu(&found)),
            "gpu" => chosen.extend(gpus(&found)),
            _ => {
                let (index, pci) = (item.parse::<usize>().ok(), PciAddress::parse(item));
                ensure!(
                    index.is_some() || pci.is_some(),
                    "{item:?} is not cpu, gpu, an index or a PCI address"
                );
                let all = found
                    .as_ref()
                    .map_err(|advice| anyhow!("there is no device {item}: {advice}"))?;
                let index = index.or_else(|| all.iter().position(|device| device.pci == pci));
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
