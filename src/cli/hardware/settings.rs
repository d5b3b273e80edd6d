//! The flags that a config file can also give for one device.

use std::path::PathBuf;

use clap::value_parser;

use crate::cli::input;

#[derive(Clone, Default, clap::Args)]
#[group(id = "device_settings")]
pub struct DeviceSettings {
    /// How long a launch should take; less keeps a desktop responsive [default: 15]
    #[arg(long, value_name = "MS", alias = "autocalibrate", value_parser = value_parser!(u64).range(1..=2000))]
    pub launch_ms: Option<u64>,
    /// Fix OpenCL launches at 2^N hashes instead
    #[arg(short, long, value_name = "N", value_parser = value_parser!(u8).range(8..=31))]
    pub intensity: Option<u8>,
    /// Fix the OpenCL work-group size [default: tuned]
    #[arg(long, value_name = "N", alias = "cl-local-work", value_parser = value_parser!(u32).range(1..))]
    pub work_size: Option<u32>,
    /// The most memory to use on each OpenCL device, such as 512M or 4G [default: three quarters]
    #[arg(long, value_name = "SIZE", value_parser = input::size)]
    pub gpu_mem: Option<u64>,
    /// The largest single buffer, for a driver that grants less than it says [default: what it says]
    #[arg(long, value_name = "SIZE", value_parser = input::size)]
    pub gpu_buffer: Option<u64>,
    /// Use the .cl files in this folder in place of the built-in ones of the same names
    #[arg(long, value_name = "DIR")]
    pub kernel_dir: Option<PathBuf>,
}

impl DeviceSettings {
    /// With the gaps filled from `usual`.
    pub fn or(self, usual: &Self) -> Self {
        Self {
            launch_ms: self.launch_ms.or(usual.launch_ms),
            intensity: self.intensity.or(usual.intensity),
            work_size: self.work_size.or(usual.work_size),
            gpu_mem: self.gpu_mem.or(usual.gpu_mem),
            gpu_buffer: self.gpu_buffer.or(usual.gpu_buffer),
            kernel_dir: self.kernel_dir.or_else(|| usual.kernel_dir.clone()),
        }
    }
}
