//! Finds the OpenCL devices of every platform, and reads their limits.

use std::fmt;

use anyhow::{Result, anyhow, bail};
use opencl3::device::{CL_DEVICE_TYPE_ALL, CL_DEVICE_TYPE_GPU};
use opencl3::error_codes::DLOPEN_RUNTIME_LOAD_FAILED;
use opencl3::platform::{Platform, get_platforms};

#[derive(Clone, Debug)]
pub struct Device {
    pub handle: opencl3::device::Device,
    pub name: String,
    pub platform: String,
    /// Two installations of one driver have the same name, and differ in this.
    pub platform_index: usize,
    pub driver: String,
    pub is_gpu: bool,
    /// A GPU that shares the processor's memory.
    pub is_integrated: bool,
    /// The PCI vendor id of the card, whoever wrote its driver.
    pub maker: u32,
    pub vendor: Vendor,
    /// An NVIDIA card whose multiplier is as fast as its other integer pipe.
    pub is_volta_or_later: bool,
    pub pci: Option<PciAddress>,
    pub compute_units: u32,
    pub memory: u64,
    /// The bytes that one worker may allocate, counting memory that only makes it faster.
    pub memory_budget: u64,
    /// The bytes that one worker may allocate for what it cannot run without, such as a DAG.
    pub memory_limit: u64,
    pub largest_buffer: u64,
    pub largest_group: u32,
}

/// Equal if they are the same device, with the same memory limits to the MiB.
impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        let limits = |device: &Self| {
            [device.memory_budget, device.memory_limit, device.largest_buffer]
                .map(|bytes| bytes >> 20)
        };
        self.handle.id() == other.handle.id() && limits(self) == limits(other)
    }
}

/// Which vendor-specific branch of prelude.cl a device's compiler understands.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Vendor {
    Nvidia,
    Amd,
    Portable,
}

impl fmt::Display for Vendor {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Nvidia => "NVIDIA",
            Self::Amd => "AMD",
            Self::Portable => "portable",
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PciAddress {
    domain: u32,
    bus: u32,
    device: u32,
    function: u32,
}

impl PciAddress {
    /// Reads `01:00.0` or `0000:01:00.0`, as lspci and nvidia-smi write them. `.0` may be left out.
    pub fn parse(text: &str) -> Option<Self> {
        let (slot, function) = text.split_once('.').unwrap_or((text, "0"));
        let fields = slot.split(':').chain([function]).map(|hex| u32::from_str_radix(hex, 16).ok());
        match fields.collect::<Option<Vec<_>>>()?[..] {
            [bus, device, function] => Some(Self { domain: 0, bus, device, function }),
            [domain, bus, device, function] => Some(Self { domain, bus, device, function }),
            _ => None,
        }
    }

    /// The bus, the device and the function.
    pub fn place(self) -> [u32; 3] {
        [self.bus, self.device, self.function]
    }

    fn of(handle: &opencl3::device::Device, extensions: &str) -> Option<Self> {
        if extensions.contains("cl_khr_pci_bus_info") {
            let info = handle.pcibusinfokhr_intel().ok()?;
            let domain = info.pci_domain;
            let bus = info.pci_bus;
            Some(Self { domain, bus, device: info.pci_device, function: info.pci_function })
        } else if extensions.contains("cl_nv_device_attribute_query") {
            let bus = handle.pci_bus_id_nv().ok()?;
            let slot = handle.pci_slot_id_nv().ok()?;
            Some(Self { domain: 0, bus, device: slot >> 3, function: slot & 7 })
        } else if extensions.contains("cl_amd_device_attribute_query") {
            let topology = handle.topology_amd().ok()?;
            let [bus, device, function] =
                [topology.bus, topology.device, topology.function].map(u32::from);
            Some(Self { domain: 0, bus, device, function })
        } else {
            None
        }
    }
}

impl fmt::Display for PciAddress {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:04x}:{:02x}:{:02x}.{:x}", self.domain, self.bus, self.device, self.function)
    }
}

/// Every device, GPUs first and in PCI order. With none, the error says what to install.
pub fn discover() -> Result<Vec<Device>> {
    const NO_DRIVER: &str = "no OpenCL driver offers a device; install your GPU maker's driver";
    // PoCL shows no device to a thread that asks while it is starting up on another.
    static ONE_AT_A_TIME: parking_lot::Mutex<()> = parking_lot::Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock();
    let platforms = get_platforms().map_err(|error| match error.0 {
        DLOPEN_RUNTIME_LOAD_FAILED => anyhow!(
            "the OpenCL library is missing; install your GPU maker's driver, and on Debian or \
             Ubuntu ocl-icd-libopencl1"
        ),
        _ => anyhow!(NO_DRIVER),
    })?;
    let mut devices = Vec::new();
    for (index, platform) in platforms.iter().enumerate() {
        // A driver whose card is absent returns an error, which must not hide other platforms' devices.
        let ids = platform.get_devices(CL_DEVICE_TYPE_ALL).unwrap_or_default();
        let handles = ids.into_iter().map(opencl3::device::Device::new);
        devices.extend(handles.filter_map(|handle| Device::describe(handle, platform, index).ok()));
    }
    if devices.is_empty() {
        bail!(NO_DRIVER);
    }
    devices.sort_by_key(|device| (!device.is_gpu, device.pci.is_none(), device.pci));
    Ok(devices)
}

/// Leaves a quarter for the driver and the desktop, and more of memory that the system needs too.
fn memory_budget(memory: u64, is_integrated: bool) -> u64 {
    memory / 4 * if is_integrated { 1 } else { 3 }
}

impl Device {
    fn describe(
        handle: opencl3::device::Device,
        platform: &Platform,
        platform_index: usize,
    ) -> opencl3::Result<Self> {
        let extensions = handle.extensions()?;
        let memory = handle.global_mem_size()?;
        // The maker's name is not enough: Mesa drives the same cards with another compiler.
        let vendor = if extensions.contains("cl_nv_compiler_options") {
            Vendor::Nvidia
        } else if extensions.contains("cl_amd_media_ops") {
            Vendor::Amd
        } else {
            Vendor::Portable
        };
        // Our work-groups are one-dimensional, so the first dimension's limit applies too.
        let longest_side = handle.max_work_item_sizes()?.first().copied().unwrap_or(usize::MAX);
        let largest_group = handle.max_work_group_size()?.min(longest_side);
        let is_gpu = handle.dev_type()? & CL_DEVICE_TYPE_GPU != 0;
        let is_integrated = is_gpu && handle.host_unified_memory().unwrap_or(false);
        Ok(Self {
            name: handle.name()?.trim().into(),
            platform: platform.name()?.trim().into(),
            platform_index,
            driver: handle.driver_version()?.trim().into(),
            is_gpu,
            is_integrated,
            maker: handle.vendor_id()?,
            vendor,
            is_volta_or_later: vendor == Vendor::Nvidia
                && handle.compute_capability_major_nv().is_ok_and(|major| major >= 7),
            pci: PciAddress::of(&handle, &extensions),
            compute_units: handle.max_compute_units()?,
            memory,
            memory_budget: memory_budget(memory, is_integrated),
            memory_limit: memory,
            largest_buffer: handle.max_mem_alloc_size()?,
            largest_group: largest_group.try_into().unwrap_or(u32::MAX),
            handle,
        })
    }

    /// A cache key that is equal for devices that can share compiled programs and tuning.
    pub(super) fn model(&self) -> String {
        format!("{}\n{}\n{}\n{}", self.platform, self.name, self.driver, self.compute_units)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_integrated_gpu_leaves_most_of_its_memory_to_the_system() {
        assert_eq!(memory_budget(8 << 30, true), 2 << 30);
        assert_eq!(memory_budget(8 << 30, false), 6 << 30);
    }

    #[test]
    fn pci_addresses_are_read_as_tools_write_them() {
        for text in ["0a:00.0", "0A:00", "0000:0a:00.0", "00000000:0A:00.0"] {
            assert_eq!(PciAddress::parse(text).unwrap().to_string(), "0000:0a:00.0");
        }
        for text in ["", "0a", "0a:zz.0", "0:0:0:0.0", "0a:00."] {
            assert_eq!(PciAddress::parse(text), None, "{text}");
        }
    }
}
