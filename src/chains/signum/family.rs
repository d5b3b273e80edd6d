//! Signum as the commands see it. Its devices are disks, and its benchmark is of plotting.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures_util::{StreamExt, stream};

use super::farm::{self, Farm, Ledger, Round};
use super::nonces::{self, DeviceRate, NonceDevice};
use super::settings::{self, PLOTS, WAKE_INTERVAL};
use crate::chains::common::family::{
    BenchRequest, DeviceBench, DeviceRequest, Devices, Measurement,
};
use crate::chains::common::{
    Family, HeaderInput, Nonces, Report, SoloSettings, SourceFactory, Syntax,
};
use crate::engine::{Reporter, SourceHandle};
use crate::hardware::{Backend, Hardware, HardwareSettings, Processor};
use crate::util::Misconfigured;

#[derive(Default)]
pub struct Signum {
    /// The farm's statistics, which both the disks and the servers update.
    ledger: Arc<Ledger>,
}

impl Signum {
    fn open_farm(&self, request: DeviceRequest) -> Result<Farm> {
        let simd = request.hardware.simd()?;
        let plots = request.values.all(&PLOTS);
        if plots.is_empty() {
            ensure!(request.is_practice, "Signum is farmed from plots; add --plots DIR");
            return Farm::for_practice(simd, &self.ledger)
                .context("could not make a temporary plot");
        }
        let wake_period =
            Some(request.values.get(&WAKE_INTERVAL)).filter(|period| !period.is_zero());
        Ok(Farm::new(&plots, simd, wake_period, &self.ledger))
    }
}

impl Family for Signum {
    type Job = Round;

    const IS_TUNED: bool = false;
    const SYNTAX: Syntax =
        Syntax { heading: "Farming Signum", keys: settings::KEYS, ..Syntax::STANDARD };

    fn name(&self) -> &'static str {
        "signum"
    }

    fn devices(&self, request: DeviceRequest, reporter: &Reporter) -> Result<Devices<Round>> {
        let mut farm = self.open_farm(request)?;
        let first = farm.first_disks(reporter)?;
        if request.is_practice {
            farm.expect_finished_plot()?;
        }
        let later = stream::unfold((farm, reporter.clone()), async |(mut farm, reporter)| {
            Some((farm.next_disk(&reporter).await, (farm, reporter)))
        });
        Ok(Devices::Own { first, later: later.boxed_local() })
    }

    fn sources(&self, solo: &SoloSettings) -> Result<SourceFactory<Round>> {
        ensure!(
            solo.payout_address.is_none(),
            "a plot's account is what gets paid; leave out --coinbase-addr"
        );
        let ledger = self.ledger.clone();
        Ok(Box::new(move |server| {
            let settings = settings::for_source(&server.options.family)?;
            farm::source(server, settings, &ledger)
        }))
    }

    async fn practice(&self, handle: SourceHandle<Round>, block_interval: Duration) -> Infallible {
        farm::practice::run(handle, &self.ledger, block_interval).await
    }

    fn verify(&self, _: &HeaderInput) -> Result<(bool, Report)> {
        bail!("Signum has plots rather than headers; see `orecart plot verify`")
    }

    async fn solve(
        &self,
        _: &HeaderInput,
        _: Nonces,
        _: &HardwareSettings,
        _: &Reporter,
    ) -> Result<Option<Report>> {
        bail!(Misconfigured(anyhow!(
            "Signum has plots rather than headers; see `orecart mine -a signum`"
        )))
    }

    async fn bench(
        &self,
        request: BenchRequest,
        hardware: &Hardware,
        reporter: &Reporter,
    ) -> Result<Vec<DeviceBench>> {
        let processors = &hardware.processors;
        let devices = Vec::from_iter(processors.iter().map(NonceDevice::from));
        let (rates, began) =
            nonces::measure(&devices, request.warm_up(), request.time, request.watchdog, reporter)?;
        let timed = began..Instant::now();
        let result = |(processor, rate): (&Processor, Option<DeviceRate>)| {
            let mut extras = Vec::new();
            if let Backend::Cpu(simd) = processor.backend {
                let rate = farm::scan_rate(simd, request.step_time())?;
                extras.push(("scoops_scanned_per_thread_second".into(), rate));
            }
            let measurement =
                rate.map(|DeviceRate { nonces_per_second, checked, .. }| Measurement {
                    rate: 60.0 * nonces_per_second,
                    unit: "nonces/min",
                    timed: timed.clone(),
                    checked,
                    // A wrong sample ends the run, so every expected sample has been checked.
                    expected: checked as f64,
                    falls_short: false,
                    hardware_errors: 0,
                    extras,
                });
            let info = processor.info.clone();
            Ok(DeviceBench { label: info.label, name: info.name, measurement })
        };
        processors.iter().zip(rates).map(result).collect()
    }

    fn try_out(&self, processor: &Processor, reporter: &Reporter) -> Result<String> {
        NonceDevice::from(processor).open(reporter).map(|(_, method)| method)
    }
}
