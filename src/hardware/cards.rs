//! Which of the GPUs that drivers offer are worth using.

use crate::opencl::{Device, Vendor};

/// Why a GPU is left out unless it is named.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Spare {
    /// The device with this index is the same card, through a better driver.
    SameAs(usize),
    /// It would add little, and slow the desktop.
    Integrated,
}

pub fn spare(devices: &[Device], index: usize) -> Option<Spare> {
    let device = &devices[index];
    // The maker's own driver first, then one that says where the card is.
    let rank = |nth: usize| (!is_makers_driver(&devices[nth]), devices[nth].pci.is_none(), nth);
    let best = (0..devices.len())
        .filter(|&nth| is_same_card(device, &devices[nth]))
        .min_by_key(|&nth| rank(nth));
    let has_real_card = devices.iter().any(|other| other.is_gpu && !other.is_integrated);
    match best {
        Some(best) if rank(best) < rank(index) => Some(Spare::SameAs(best)),
        _ => (device.is_integrated && has_real_card).then_some(Spare::Integrated),
    }
}

/// Intel's compiler has no branch of its own in the kernels, so only its name tells it.
fn is_makers_driver(device: &Device) -> bool {
    device.vendor != Vendor::Portable || device.platform.starts_with("Intel")
}

/// One platform offers a card once. Without an address, a second one is taken to offer its maker's
/// cards again.
fn is_same_card(one: &Device, other: &Device) -> bool {
    let is_same_place = match (one.pci, other.pci) {
        (Some(one), Some(other)) => one == other,
        _ => one.maker == other.maker && one.is_integrated == other.is_integrated,
    };
    one.is_gpu && other.is_gpu && is_same_place && one.platform_index != other.platform_index
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::opencl::PciAddress;

    fn gpu(platform: &str, maker: u32, pci: &str) -> Device {
        Device {
            handle: opencl3::device::Device::new(std::ptr::null_mut()),
            name: "card".into(),
            platform: platform.into(),
            platform_index: platform.len(),
            driver: "1".into(),
            is_gpu: true,
            is_integrated: pci == "00:02.0",
            maker,
            vendor: if platform == "AMD" { Vendor::Amd } else { Vendor::Portable },
            is_volta_or_later: false,
            pci: PciAddress::parse(pci),
            compute_units: 1,
            memory: 0,
            memory_budget: 0,
            memory_limit: 0,
            largest_buffer: 0,
            largest_group: 0,
        }
    }

    fn spares(devices: &[Device]) -> Vec<Option<Spare>> {
        (0..devices.len()).map(|index| spare(devices, index)).collect()
    }

    #[test]
    fn a_card_is_used_once_and_through_its_makers_driver() {
        let devices = [
            gpu("rusticl", 1, "01:00.0"),
            gpu("AMD", 1, "01:00.0"),
            gpu("rusticl", 1, "02:00.0"),
            gpu("Clover", 1, ""),
            gpu("Clover", 1, ""),
            gpu("Clover", 2, ""),
            gpu("Clover", 2, ""),
        ];
        let again = Some(Spare::SameAs(1));
        assert_eq!(spares(&devices), [again, None, None, again, again, None, None]);

        let arc = gpu("Intel", 3, "03:00.0");
        let twice = Device { platform_index: 99, ..arc.clone() };
        assert_eq!(spares(&[gpu("rusticl", 3, "03:00.0"), arc, twice]), [again, None, again]);
    }

    #[test]
    fn an_integrated_gpu_is_used_only_where_there_is_no_other() {
        let integrated = gpu("Intel", 3, "00:02.0");
        let processor = Device { is_gpu: false, ..gpu("PoCL", 3, "") };
        assert_eq!(spares(&[integrated.clone(), processor]), [None, None]);
        assert_eq!(
            spares(&[integrated, gpu("Intel", 3, "03:00.0")]),
            [Some(Spare::Integrated), None]
        );
    }
}
