//! A miner's devices, which a reload can change one by one.

use anyhow::Result;
use futures_util::StreamExt;
use futures_util::stream::{self, LocalBoxStream};

use crate::chains::common::Family;
use crate::chains::common::family::{DeviceRequest, Devices};
use crate::engine::{Device, Job, Reporter, Rig};
use crate::hardware::sensors::{Thermostat, Watch};
use crate::hardware::{Hardware, Processor};
use crate::settings::Profile;

/// The devices that a profile calls for on this machine. None is started yet.
pub struct Plan<J: Job> {
    devices: Devices<J>,
    processors: Vec<Processor>,
}

impl<J: Job> Plan<J> {
    pub fn new(
        family: &impl Family<Job = J>,
        profile: &Profile,
        reporter: &Reporter,
    ) -> Result<Self> {
        let hardware = &profile.hardware;
        let request =
            DeviceRequest { hardware, values: &profile.family, is_practice: profile.is_practice() };
        let devices = family.devices(request, reporter)?;
        let processors = match devices {
            Devices::OnProcessors(_) => Hardware::choose(hardware, reporter)?.processors,
            Devices::Own { .. } => Vec::new(),
        };
        Ok(Self { devices, processors })
    }
}

pub struct RunningDevices<'a, J: Job> {
    rig: &'a Rig<J>,
    processors: Vec<(Processor, Watch)>,
    later: LocalBoxStream<'static, Device<J>>,
}

impl<'a, J: Job> RunningDevices<'a, J> {
    pub fn new(rig: &'a Rig<J>) -> Self {
        Self { rig, processors: Vec::new(), later: stream::pending().boxed_local() }
    }

    /// Whether [`Self::change_to`] can tell which of them a plan leaves alone.
    pub fn are_processors(&self) -> bool {
        !self.processors.is_empty()
    }

    /// A processor whose settings are the same goes on, with its DAG.
    pub async fn change_to(&mut self, plan: Plan<J>, thermostat: Option<Thermostat>) -> Result<()> {
        let changed =
            self.processors.extract_if(.., |(running, _)| !plan.processors.contains(running));
        let labels = Vec::from_iter(changed.map(|(processor, _)| processor.info.label));
        self.rig.remove(&labels).await;
        match plan.devices {
            Devices::OnProcessors(make) => {
                for processor in plan.processors {
                    if self.processors.iter().all(|(running, _)| *running != processor) {
                        let device = self.rig.add(make(&processor))?;
                        let sensors = Watch::start(device, processor.info.pci.clone(), thermostat)?;
                        self.processors.push((processor, sensors));
                    }
                }
            }
            Devices::Own { first, later } => {
                first.into_iter().try_for_each(|device| self.add_own(device))?;
                self.later = later;
            }
        }
        Ok(())
    }

    pub fn set_thermostat(&self, thermostat: Option<Thermostat>) {
        self.processors.iter().for_each(|(_, sensors)| sensors.set_thermostat(thermostat));
    }

    /// Waits for one more of the family's own devices, and starts it. Cancel safe.
    pub async fn add_next(&mut self) -> Result<()> {
        match self.later.next().await {
            Some(device) => self.add_own(device),
            None => std::future::pending().await,
        }
    }

    fn add_own(&self, device: Device<J>) -> Result<()> {
        self.rig.add(device).map(drop)
    }
}
