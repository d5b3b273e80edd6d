//! Reads each GPU's temperature, power and fan, and rests one that is too hot. It sets nothing.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Weak};
use std::time::Duration;

use nvml_wrapper::Nvml;
use nvml_wrapper::enum_wrappers::device::TemperatureSensor;

use crate::engine::{Reporter, Sensors};

const PERIOD: Duration = Duration::from_secs(1);
const PCI_DEVICES: &str = "/sys/bus/pci/devices";

/// NVIDIA's library, loaded when a GPU is first looked at.
static NVML: LazyLock<Option<Nvml>> = LazyLock::new(|| Nvml::init().ok());

/// In degrees Celsius.
#[derive(Clone, Copy)]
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
        temperature: read("temp1_input").map(|millidegrees| millidegrees / 1e3),
        power: read("power1_average")
            .or_else(|| read("power1_input"))
            .map(|microwatts| microwatts / 1e6),
        fan: read("pwm1").map(|duty| {
            100.0 * duty / read("pwm1_max").filter(|&most| most > 0.0).unwrap_or(255.0)
        }),
    })
}

/// Watches the reporter's GPUs until it is dropped. Each has a thread, since a lost one can hang a read.
pub struct Watch {
    _alive: Arc<()>,
}

impl Watch {
    pub fn start(reporter: &Reporter, thermostat: Option<Thermostat>) -> std::io::Result<Self> {
        let alive = Arc::new(());
        for (id, device) in reporter.snapshot().devices.into_iter().enumerate() {
            let (reporter, alive) = (reporter.clone(), Arc::downgrade(&alive));
            let Some(pci) = device.pci else {
                thermostat.inspect(|_| reporter.warn(no_sensor(&device.device)));
                continue;
            };
            let read = move || {
                from_hwmon(&Path::new(PCI_DEVICES).join(&pci))
                    .or_else(|| from_nvml(&pci))
                    .unwrap_or_default()
            };
            let gauge = Gauge { id, label: device.device, reporter, thermostat };
            std::thread::Builder::new()
                .name("sensors".into())
                .spawn(move || gauge.run(read, &alive))?;
        }
        Ok(Self { _alive: alive })
    }
}

fn no_sensor(label: &str) -> String {
    format!("{label} has no temperature that orecart can read, so --temp-limit does not guard it")
}

struct Gauge {
    id: usize,
    label: String,
    reporter: Reporter,
    thermostat: Option<Thermostat>,
}

impl Gauge {
    fn run(&self, read: impl Fn() -> Sensors, alive: &Weak<()>) {
        if self.thermostat.is_some() && read().temperature.is_none() {
            self.reporter.warn(no_sensor(&self.label));
        }
        let mut was_hot = false;
        while alive.strong_count() > 0 {
            let sensors = read();
            self.reporter.set_sensors(self.id, sensors);
            let is_hot = self
                .thermostat
                .is_some_and(|thermostat| thermostat.is_hot(was_hot, sensors.temperature));
            if is_hot != std::mem::replace(&mut was_hot, is_hot) {
                let (label, now) = (&self.label, sensors.temperature.unwrap_or_default());
                self.reporter.set_hot(self.id, is_hot);
                match is_hot {
                    true => self
                        .reporter
                        .warn(format!("{label} is at {now:.0} C, and rests until it has cooled")),
                    false => {
                        self.reporter.note(format!("{label} is at {now:.0} C, and mines again"))
                    }
                }
            }
            std::thread::sleep(PERIOD);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_device_rests_from_the_limit_down_to_the_resume_point() {
        let (thermostat, mut is_hot) = (Thermostat { limit: 80.0, resume: 70.0 }, false);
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
    }
}
