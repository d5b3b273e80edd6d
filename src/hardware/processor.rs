//! Turns settings into the devices to use.

use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::list::{self, Choice, gpus, gpus_or_cpu};
use super::settings::{DeviceSettings, HardwareSettings, Priority};
use crate::engine::{DeviceInfo, Pace, Reporter};
use crate::opencl::{self, Tune};
use crate::simd::{Simd, processor_name};
use crate::util::cache::Cache;
use crate::util::parallel::all_threads;

/// A CPU's checks take time from its hashing; a GPU's take it from an idle host.
const CPU_CHECK_BUDGET: f64 = 0.005;
const GPU_CHECK_BUDGET: f64 = 0.015;
/// Short, because `grind`'s answer waits for every thread's launch to end.
const GRIND_LAUNCH_MS: u64 = 2;

/// The CPU or an OpenCL device, with its settings. A reload leaves one running if it is equal.
#[derive(Clone, PartialEq)]
pub struct Processor {
    pub info: DeviceInfo,
    pub pace: Pace,
    pub backend: Backend,
}

#[derive(Clone, PartialEq)]
pub enum Backend {
    Cpu(Simd),
    OpenCl(Box<opencl::Device>, opencl::Options),
}

impl Backend {
    pub fn is_cpu(&self) -> bool {
        matches!(self, Self::Cpu(_))
    }
}

pub struct Hardware {
    pub processors: Vec<Processor>,
    /// Whether or not it is among them.
    pub cpu: Processor,
}

impl Hardware {
    /// The devices that are named, or else every GPU, or else the CPU.
    pub fn choose(settings: &HardwareSettings, reporter: &Reporter) -> Result<Self> {
        Self::choose_or(settings, reporter, || gpus_or_cpu(reporter))
    }

    pub fn choose_or_cpu(settings: &HardwareSettings, reporter: &Reporter) -> Result<Self> {
        Self::choose_or(settings, reporter, || vec![Choice::Cpu])
    }

    /// The devices that are named, or else the CPU and, if asked, the usual GPUs.
    pub fn for_grind(
        mut settings: HardwareSettings,
        with_gpus: bool,
        reporter: &Reporter,
    ) -> Result<Self> {
        settings.general.launch_ms = GRIND_LAUNCH_MS;
        Self::choose_or(&settings, reporter, || {
            let gpus = if with_gpus { gpus(&opencl::discover()) } else { Vec::new() };
            [gpus, vec![Choice::Cpu]].concat()
        })
    }

    fn choose_or(
        settings: &HardwareSettings,
        reporter: &Reporter,
        unnamed: impl FnOnce() -> Vec<Choice>,
    ) -> Result<Self> {
        let chosen = if settings.devices.is_empty() {
            unnamed()
        } else {
            list::parse(&settings.devices.join(",")).context("the device list is not valid")?
        };
        let hardware = Self::of(&chosen, settings)?;
        warn_of_unused(&chosen, settings, reporter);
        Ok(hardware)
    }

    fn of(chosen: &[Choice], settings: &HardwareSettings) -> Result<Self> {
        let threads = settings.threads.unwrap_or_else(all_threads);
        let name = format!("{threads} x {}", processor_name());
        let cpu = Processor {
            info: DeviceInfo {
                threads,
                has_low_priority: settings.cpu_priority == Priority::Low,
                ..DeviceInfo::new("cpu", name)
            },
            pace: Pace {
                launch_time: Duration::from_millis(settings_of(&Choice::Cpu, settings).launch_ms),
                fixed_size: None,
                check_budget: CPU_CHECK_BUDGET,
                is_gpu: false,
            },
            backend: Backend::Cpu(settings.simd()?),
        };
        let options = opencl::Options::new(Cache::for_user());
        let processor = |(nth, choice): (usize, &Choice)| {
            let own = settings_of(choice, settings);
            if let Some(folder) = &own.kernel_dir {
                ensure!(folder.is_dir(), "--kernel-dir {} is not a folder", folder.display());
            }
            let Choice::OpenCl(index, device) = choice else { return Ok(cpu.clone()) };
            let workers_among = |choices: &[Choice]| {
                choices.iter().filter(|other| other.is_called(&index.to_string())).count() as u64
            };
            let kind = if device.is_gpu { "gpu" } else { "cl" };
            let label = match workers_among(&chosen[..=nth]) {
                1 => format!("{kind}{index}"),
                worker => format!("{kind}{index}.{worker}"),
            };
            Ok(opencl_processor(label, device, own, workers_among(chosen), &options))
        };
        Ok(Self {
            processors: chosen.iter().enumerate().map(processor).collect::<Result<_>>()?,
            cpu,
        })
    }

    pub fn has_gpu(&self) -> bool {
        let is_gpu =
            |backend: &Backend| matches!(backend, Backend::OpenCl(device, _) if device.is_gpu);
        self.processors.iter().any(|processor| is_gpu(&processor.backend))
    }

    pub fn tuning(mut self, tune: Tune) -> Self {
        for processor in &mut self.processors {
            if let Backend::OpenCl(_, options) = &mut processor.backend {
                options.tune = tune;
            }
        }
        self
    }
}

fn settings_of<'a>(choice: &Choice, settings: &'a HardwareSettings) -> &'a DeviceSettings {
    let section = settings.sections.iter().find(|section| choice.is_called(&section.name));
    section.map_or(&settings.general, |section| &section.settings)
}

/// The device's memory is divided among its `workers`.
fn opencl_processor(
    label: String,
    device: &opencl::Device,
    settings: &DeviceSettings,
    workers: u64,
    options: &opencl::Options,
) -> Processor {
    let share = |bytes| settings.gpu_mem.map_or(bytes, |cap| cap.min(device.memory)) / workers;
    let device = opencl::Device {
        memory_budget: share(device.memory_budget),
        memory_limit: share(device.memory_limit),
        largest_buffer: device.largest_buffer.min(settings.gpu_buffer.unwrap_or(u64::MAX)),
        ..device.clone()
    };
    let options = opencl::Options {
        kernel_dir: settings.kernel_dir.clone(),
        group_size: settings.work_size,
        ..options.clone()
    };
    let pci = device.pci.map(|pci| pci.to_string());
    Processor {
        info: DeviceInfo { pci, ..DeviceInfo::new(label, &device.name) },
        pace: Pace {
            launch_time: Duration::from_millis(settings.launch_ms),
            fixed_size: settings.intensity.map(|intensity| 1 << intensity),
            check_budget: GPU_CHECK_BUDGET,
            is_gpu: device.is_gpu,
        },
        backend: Backend::OpenCl(Box::new(device), options),
    }
}

fn warn_of_unused(chosen: &[Choice], settings: &HardwareSettings, reporter: &Reporter) {
    let is_cpu = |choice: &Choice| matches!(choice, Choice::Cpu);
    if settings.threads.is_some() && !chosen.iter().any(is_cpu) {
        reporter.warn("--threads adds no device; name the CPU too, as in -d gpu,cpu");
    }
    if let Some(name) = settings.general.opencl_only().filter(|_| chosen.iter().all(is_cpu)) {
        reporter.warn(format!("--{name} has no effect, since no OpenCL device is in use"));
    }
    for section in settings.sections.iter().filter(|section| !section.is_shared) {
        let is_taken = |choice| std::ptr::eq(settings_of(choice, settings), &section.settings);
        if !chosen.iter().any(is_taken) {
            let name = &section.name;
            reporter.warn(format!(
                "[device.{name}] has no effect: that device is not in use, or has another section"
            ));
        }
    }
}
