//! Reads each GPU's temperature, power and fan, and rests one that is too hot. It sets nothing.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Weak};
use std::time::Duration;

use nvml_wrapper::Nvml;
use nvml_wrapper::enum_wrappers::device::TemperatureSensor;
use parking_lot::Mutex;

use crate::engine::{DeviceHandle, Sensors};
use crate::opencl::PciAddress;
use crate::os::gpu_temperature;

const PERIOD: Duration = Duration::from_secs(1);
const PCI_DEVICES: &str = "/sys/bus/pci/devices";

/// NVIDIA's library, loaded when a GPU is first looked at.
static NVML: LazyLock<Option<Nvml>> = LazyLock::new(|| Nvml::init().ok());

/// In degrees Celsius.
#[derive(Clone, Copy, PartialEq)]
pub struct Thermostat {
    pub limit: f64,
    pub resume: f64,
}

impl Thermostat {
    /// A sensor that has gone quiet changes nothing.
    fn is_hot(self, was_hot: bool, temperature: Option<f64>) -> bool {
        temperature
            .map_or(was_hot, |now| if was_hot { now > self.resume } else { now >= self.limit })
    }
}

fn from_nvml(pci: &str) -> Option<Sensors> {
    let device = NVML.as_ref()?.device_by_pci_bus_id(pci).ok()?;
    Some(Sensors {
        temperature: device.temperature(TemperatureSensor::Gpu).ok().map(f64::from),
        power: device.power_usage().ok().map(|milliwatts| f64::from(milliwatts) / 1e3),
        fan: device.fan_speed(0).ok().map(f64::from),
    })
}

fn from_system(pci: &str) -> Option<Sensors> {
    let temperature = gpu_temperature::read(PciAddress::parse(pci)?.place());
    Some(Sensors { temperature, ..Sensors::default() })
}

/// `device` is its folder in Linux's sysfs.
fn from_hwmon(device: &Path) -> Option<Sensors> {
    let folder: PathBuf = fs::read_dir(device.join("hwmon")).ok()?.flatten().next()?.path();
    let read = |name: &str| {
        fs::read_to_string(folder.join(name))
            .ok()?
            .trim()
            .parse::<f64>()
            .ok()
            .filter(|n| n.is_finite())
    };
    Some(Sensors {
        // Intel's xe driver has no first one.
        temperature: read("temp1_input")
            .or_else(|| read("temp2_input"))
            .map(|millidegrees| millidegrees / 1e3),
        power: read("power1_average")
            .or_else(|| read("power1_input"))
            .map(|microwatts| microwatts / 1e6),
        fan: read("pwm1").map(|duty| {
            100.0 * duty / read("pwm1_max").filter(|&most| most > 0.0).unwrap_or(255.0)
        }),
    })
}

/// The sensors of the card at this PCI address.
pub(super) fn read(pci: &str) -> Sensors {
    from_hwmon(&Path::new(PCI_DEVICES).join(pci))
        .or_else(|| from_nvml(pci))
        .or_else(|| from_system(pci))
        .unwrap_or_default()
}

/// Watches one device until it is dropped. Each GPU has a thread, since a lost one can hang a read.
pub struct Watch {
    /// The thread ends when this is gone.
    thermostat: Arc<Mutex<Option<Thermostat>>>,
    device: DeviceHandle,
    has_thread: bool,
}

impl Watch {
    pub fn start(
        device: DeviceHandle,
        pci: Option<String>,
        thermostat: Option<Thermostat>,
    ) -> std::io::Result<Self> {
        let watch =
            Self { thermostat: Arc::default(), device: device.clone(), has_thread: pci.is_some() };
        watch.set_thermostat(thermostat);
        if let Some(pci) = pci {
            let read = move || read(&pci);
            let thermostat = Arc::downgrade(&watch.thermostat);
            std::thread::Builder::new()
                .name("sensors".into())
                .spawn(move || follow(&device, read, &thermostat))?;
        }
        Ok(watch)
    }

    pub fn set_thermostat(&self, thermostat: Option<Thermostat>) {
        let before = std::mem::replace(&mut *self.thermostat.lock(), thermostat);
        if before.is_none() && thermostat.is_some() && !self.has_thread {
            self.device.reporter.warn(no_sensor(&self.device.label));
        }
    }
}

fn no_sensor(label: &str) -> String {
    format!("{label} has no temperature that orecart can read, so --temp-limit does not guard it")
}

fn follow(
    device: &DeviceHandle,
    read: impl Fn() -> Sensors,
    thermostat: &Weak<Mutex<Option<Thermostat>>>,
) {
    let DeviceHandle { label, reporter, .. } = device;
    let mut was_hot = false;
    let mut has_warned = false;
    loop {
        let sensors = read();
        let Some(thermostat) = thermostat.upgrade().map(|shared| *shared.lock()) else { return };
        reporter.set_sensors(sensors);
        if thermostat.is_some()
            && sensors.temperature.is_none()
            && !std::mem::replace(&mut has_warned, true)
        {
            reporter.warn(no_sensor(label));
        }
        let is_hot = thermostat.is_some_and(|limits| limits.is_hot(was_hot, sensors.temperature));
        if is_hot != std::mem::replace(&mut was_hot, is_hot) {
            device.set_hot(is_hot);
            let now = sensors.temperature.unwrap_or_default();
            match is_hot {
                true => reporter
                    .warn(format!("{label} is at {now:.0} C, and rests until it has cooled")),
                false => reporter.note(format!("{label} is at {now:.0} C, and mines again")),
            }
        }
        std::thread::sleep(PERIOD);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_device_rests_from_the_limit_down_to_the_resume_point() {
        let thermostat = Thermostat { limit: 80.0, resume: 70.0 };
        let mut is_hot = false;
        let states = [Some(79.0), Some(80.0), Some(71.0), None, Some(70.0), Some(79.0), None].map(
            |temperature| {
                is_hot = thermostat.is_hot(is_hot, temperature);
                is_hot
            },
        );
        assert_eq!(states, [false, true, true, true, false, false, false]);
    }

    #[test]
    fn hwmon_is_read_in_its_own_units() {
        let device = tempfile::tempdir().unwrap();
        assert_eq!(from_hwmon(device.path()), None);
        let folder = device.path().join("hwmon/hwmon3");
        fs::create_dir_all(&folder).unwrap();
        for (name, text) in
            [("temp1_input", "61500\n"), ("power1_input", "142000000\n"), ("pwm1", "102\n")]
        {
            fs::write(folder.join(name), text).unwrap();
        }
        assert_eq!(
            from_hwmon(device.path()),
            Some(Sensors { temperature: Some(61.5), power: Some(142.0), fan: Some(40.0) })
        );
        fs::rename(folder.join("temp1_input"), folder.join("temp2_input")).unwrap();
        assert_eq!(from_hwmon(device.path()).unwrap().temperature, Some(61.5));
    }
}
