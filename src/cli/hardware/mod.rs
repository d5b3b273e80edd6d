//! Turns the device flags into devices for the engine.

mod list;
mod settings;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::value_parser;

pub use self::list::no_gpu;
use self::list::{Choice, gpus, gpus_or_cpu};
pub use self::settings::DeviceSettings;
use crate::cache::Cache;
use crate::chains::signum::nonces::{Maker, Means};
use crate::chains::{self, Algorithm};
use crate::engine::{Device, Pace, Reporter};
use crate::opencl;
use crate::simd::{Level, Simd, processor_name};

/// With two launches in flight, a new job starts within about twice this.
const LAUNCH_MS: u64 = 15;
/// A CPU's checks take time from its hashing; a GPU's take it from an idle host.
const CPU_CHECK_BUDGET: f64 = 0.005;
const GPU_CHECK_BUDGET: f64 = 0.015;

#[derive(clap::Args)]
#[group(id = "hardware")]
#[command(next_help_heading = "Devices")]
pub struct Args {
    /// A comma list of cpu, gpu, indexes from `orecart devices`, and PCI addresses
    /// [default: every GPU, else the CPU]
    #[arg(short, long, value_name = "LIST", alias = "cl-devices")]
    devices: Vec<String>,
    /// Threads for the cpu device [default: all]
    #[arg(short, long, value_name = "N", value_parser = value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
    /// The CPU's instruction set [default: the best that it has]
    #[arg(long, value_name = "LEVEL", ignore_case = true)]
    simd: Option<Level>,
    #[command(flatten)]
    usual: DeviceSettings,
    /// From a config file, each with the device's name as in a list.
    #[arg(skip)]
    pub own: Vec<(String, DeviceSettings)>,
}

/// The devices to use, and how.
pub struct Hardware {
    chosen: Vec<(Choice, DeviceSettings)>,
    threads: usize,
    simd: Simd,
    opencl: opencl::Options,
}

impl Args {
    pub fn simd(&self) -> Result<Simd> {
        self.simd.map_or(Ok(Simd::best()), Simd::new)
    }

    pub fn choose(&self, reporter: &Reporter) -> Result<Hardware> {
        self.choose_or(|| gpus_or_cpu(reporter))
    }

    pub fn choose_or_cpu(&self) -> Result<Hardware> {
        self.choose_or(|| vec![Choice::Cpu])
    }

    fn choose_or(&self, unnamed: impl FnOnce() -> Vec<Choice>) -> Result<Hardware> {
        let simd = self.simd()?;
        let chosen = if self.devices.is_empty() {
            unnamed()
        } else {
            list::parse(&self.devices.join(",")).context("the device list is not valid")?
        };
        let with_settings = |choice: Choice| {
            let own = self.own.iter().find(|(name, _)| choice.is_called(name));
            let settings = own.map(|(_, own)| own.clone()).unwrap_or_default().or(&self.usual);
            if let Some(folder) = &settings.kernel_dir {
                ensure!(folder.is_dir(), "--kernel-dir {} is not a folder", folder.display());
            }
            Ok((choice, settings))
        };
        let mut chosen = chosen.into_iter().map(with_settings).collect::<Result<Vec<_>>>()?;
        share_memory(&mut chosen);
        Ok(Hardware {
            simd,
            chosen,
            threads: self.threads.map_or_else(all_threads, usize::from),
            opencl: opencl::Options::new(Cache::for_user()),
        })
    }
}

impl Hardware {
    /// The CPU and, if asked, every GPU.
    pub fn for_grind(with_gpus: bool) -> Self {
        let gpus = if with_gpus { gpus(&opencl::discover()) } else { Vec::new() };
        // Short, because the answer waits for every thread's launch to end.
        let settings = DeviceSettings { launch_ms: Some(2), ..DeviceSettings::default() };
        Self {
            chosen: gpus
                .into_iter()
                .chain([Choice::Cpu])
                .map(|choice| (choice, settings.clone()))
                .collect(),
            threads: all_threads(),
            simd: Simd::best(),
            opencl: opencl::Options::new(Cache::for_user()),
        }
    }

    pub fn has_gpu(&self) -> bool {
        self.chosen
            .iter()
            .any(|(choice, _)| matches!(choice, Choice::OpenCl(_, device) if device.is_gpu))
    }

    pub fn tuning(mut self, tune: opencl::Tune) -> Self {
        self.opencl.tune = tune;
        self
    }

    /// Each choice, with its label and name, its settings and its options for OpenCL.
    fn named(
        &self,
    ) -> impl Iterator<Item = (String, String, Choice, &DeviceSettings, opencl::Options)> {
        let mut used = Vec::new();
        self.chosen.iter().map(move |(choice, settings)| {
            let (label, name) = match choice {
                Choice::Cpu => ("cpu".into(), format!("{} x {}", self.threads, processor_name())),
                Choice::OpenCl(index, device) => {
                    used.push(*index);
                    let kind = if device.is_gpu { "gpu" } else { "cl" };
                    let label = match used.iter().filter(|&other| other == index).count() {
                        1 => format!("{kind}{index}"),
                        nth => format!("{kind}{index}.{nth}"),
                    };
                    (label, device.name.clone())
                }
            };
            let (kernel_dir, group_size) = (settings.kernel_dir.clone(), settings.work_size);
            (
                label,
                name,
                choice.clone(),
                settings,
                opencl::Options { kernel_dir, group_size, ..self.opencl.clone() },
            )
        })
    }

    pub fn devices<A: Algorithm>(&self, algorithm: &A, reporter: &Reporter) -> Vec<Device<A::Job>> {
        let device = |(label, name, choice, settings, options): (_, _, _, &DeviceSettings, _)| {
            let (algorithm, reporter, simd) = (algorithm.clone(), reporter.clone(), self.simd);
            let launch_time = Duration::from_millis(settings.launch_ms.unwrap_or(LAUNCH_MS));
            let fixed_size = settings.intensity.map(|intensity| 1 << intensity);
            match choice {
                Choice::Cpu => Device {
                    label,
                    name,
                    pci: None,
                    threads: self.threads,
                    pace: Pace { launch_time, fixed_size: None, check_budget: CPU_CHECK_BUDGET },
                    open: Arc::new(move || chains::open_cpu(&algorithm, simd)),
                },
                Choice::OpenCl(_, device) => Device {
                    label,
                    name,
                    pci: device.pci.map(|pci| pci.to_string()),
                    threads: 1,
                    pace: Pace { launch_time, fixed_size, check_budget: GPU_CHECK_BUDGET },
                    open: Arc::new(move || {
                        chains::open_opencl(&algorithm, &device, &options, &reporter)
                    }),
                },
            }
        };
        self.named().map(device).collect()
    }

    /// The same devices, for making Signum's nonces.
    pub fn makers(&self) -> Vec<Maker> {
        let maker = |(label, name, choice, _, options)| {
            let means = match choice {
                Choice::Cpu => Means::Cpu { simd: self.simd, threads: self.threads },
                Choice::OpenCl(_, device) => Means::OpenCl(Box::new(device), options),
            };
            Maker { label, name, means }
        };
        self.named().map(maker).collect()
    }
}

/// Divides each device's memory among the workers on it.
fn share_memory(chosen: &mut [(Choice, DeviceSettings)]) {
    let index_of = |(choice, _): &(Choice, _)| {
        if let Choice::OpenCl(index, _) = choice { Some(*index) } else { None }
    };
    let indexes: Vec<_> = chosen.iter().filter_map(index_of).collect();
    for (choice, settings) in chosen {
        if let Choice::OpenCl(index, device) = choice {
            let workers = indexes.iter().filter(|other| *other == index).count() as u64;
            for share in [&mut device.memory_budget, &mut device.memory_limit] {
                *share = settings.gpu_mem.map_or(*share, |cap| cap.min(device.memory)) / workers;
            }
            device.largest_buffer =
                device.largest_buffer.min(settings.gpu_buffer.unwrap_or(u64::MAX));
        }
    }
}

pub fn all_threads() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}
