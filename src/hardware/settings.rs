//! The settings that choose devices, and those that each device has for itself.

use std::convert::identity;
use std::path::PathBuf;

use anyhow::{Result, ensure};

use crate::keys::{AnyKey, Key, Scope, Values, parse};
use crate::opencl::PciAddress;
use crate::simd::{Level, Simd};

static DEVICES: Key<String> = Key::new("devices", "LIST", parse::text)
    .help("A comma list of cpu, all, gpu, nvidia, amd, intel, indexes from `orecart devices`, and PCI addresses [default: the GPUs, else the CPU]")
    .short('d')
    .list();
static THREADS: Key<usize> = Key::new("threads", "N", |text| parse::within(text, 1..=1024))
    .help("Threads for the cpu device [default: all]")
    .short('t');
static CPU_PRIORITY: Key<Priority> = Key::choice("cpu-priority", "PRIORITY")
    .help("How those threads rank beside other programs")
    .default("low");
static SIMD: Key<Level> =
    Key::choice("simd", "LEVEL").help("The CPU's instruction set [default: the best that it has]");
/// With two launches in flight, a new job starts within about twice this.
static LAUNCH_MS: Key<u64> = Key::new("launch-ms", "MS", |text| parse::within(text, 1..=2000))
    .help("How long a launch should take; less keeps a desktop responsive")
    .default("15")
    .scope(Scope::Device)
    .rival("intensity");
static INTENSITY: Key<u8> = Key::new("intensity", "N", |text| parse::within(text, 8..=31))
    .help("Fix OpenCL launches at 2^N hashes instead")
    .short('i')
    .scope(Scope::Device)
    .rival("launch-ms");
static WORK_SIZE: Key<u32> = Key::new("work-size", "N", |text| parse::within(text, 1..=u32::MAX))
    .help("Fix the OpenCL work-group size [default: tuned]")
    .scope(Scope::Device);
static GPU_MEM: Key<u64> = Key::new("gpu-mem", "SIZE", parse::size)
    .help("The most memory to use on each OpenCL device, such as 512M or 4G [default: three quarters of a card's]")
    .scope(Scope::Device);
static GPU_BUFFER: Key<u64> = Key::new("gpu-buffer", "SIZE", parse::size)
    .help("The largest single buffer, for a driver that grants less than it says [default: what it says]")
    .scope(Scope::Device);
static KERNEL_DIR: Key<PathBuf> = Key::path("kernel-dir", "DIR", identity)
    .help("Use the .cl files in this folder in place of the built-in ones of the same names")
    .scope(Scope::Device);

pub static KEYS: &[&dyn AnyKey] = &[
    &DEVICES,
    &THREADS,
    &CPU_PRIORITY,
    &SIMD,
    &LAUNCH_MS,
    &INTENSITY,
    &WORK_SIZE,
    &GPU_MEM,
    &GPU_BUFFER,
    &KERNEL_DIR,
];

pub static CHOICE_KEYS: &[&dyn AnyKey] = &[&DEVICES, &THREADS];

/// cpuminer's numbers work too.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Priority {
    #[value(aliases = ["0", "1"])]
    Low,
    #[value(aliases = ["2", "3", "4", "5"])]
    Normal,
}

#[derive(Clone, PartialEq)]
pub struct HardwareSettings {
    /// Comma lists. With none, the devices are chosen for the user.
    pub devices: Vec<String>,
    pub threads: Option<usize>,
    pub cpu_priority: Priority,
    pub simd: Option<Level>,
    /// For a device that has no section.
    pub general: DeviceSettings,
    pub sections: Vec<DeviceSection>,
}

/// A config file's `[device.NAME]`, with the general settings beneath it.
#[derive(Clone, PartialEq)]
pub struct DeviceSection {
    pub name: String,
    pub settings: DeviceSettings,
    /// It stands at the top of the file, and may be meant for another profile.
    pub is_shared: bool,
}

#[derive(Clone, PartialEq)]
pub struct DeviceSettings {
    pub launch_ms: u64,
    pub intensity: Option<u8>,
    pub work_size: Option<u32>,
    pub gpu_mem: Option<u64>,
    pub gpu_buffer: Option<u64>,
    pub kernel_dir: Option<PathBuf>,
}

impl HardwareSettings {
    pub fn read(values: &Values) -> Self {
        Self {
            devices: values.all(&DEVICES),
            threads: values.given(&THREADS),
            cpu_priority: values.get(&CPU_PRIORITY),
            simd: values.given(&SIMD),
            general: DeviceSettings::read(values),
            sections: Vec::new(),
        }
    }

    pub fn simd(&self) -> Result<Simd> {
        self.simd.map_or(Ok(Simd::best()), Simd::new)
    }
}

impl DeviceSection {
    pub fn check_name(name: &str) -> Result<()> {
        let is_device =
            name == "cpu" || name.parse::<usize>().is_ok() || PciAddress::parse(name).is_some();
        ensure!(is_device, "{name:?} is not cpu, an index or a PCI address");
        Ok(())
    }
}

impl DeviceSettings {
    pub fn read(values: &Values) -> Self {
        Self {
            launch_ms: values.get(&LAUNCH_MS),
            intensity: values.given(&INTENSITY),
            work_size: values.given(&WORK_SIZE),
            gpu_mem: values.given(&GPU_MEM),
            gpu_buffer: values.given(&GPU_BUFFER),
            kernel_dir: values.given(&KERNEL_DIR),
        }
    }

    /// The name of one that was given and means nothing to the CPU.
    pub fn opencl_only(&self) -> Option<&'static str> {
        let given = [
            (INTENSITY.spec.name, self.intensity.is_some()),
            (WORK_SIZE.spec.name, self.work_size.is_some()),
            (GPU_MEM.spec.name, self.gpu_mem.is_some()),
            (GPU_BUFFER.spec.name, self.gpu_buffer.is_some()),
            (KERNEL_DIR.spec.name, self.kernel_dir.is_some()),
        ];
        given.into_iter().find_map(|(name, is_given)| is_given.then_some(name))
    }
}
