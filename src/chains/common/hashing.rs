//! Gives every [`Algorithm`] the commands of a [`Family`].

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use tokio::time::sleep;

use super::algorithm::{Algorithm, device};
use super::family::{
    BenchRequest, DeviceBench, DeviceRequest, Devices, Family, Measurement, SourceFactory, Syntax,
};
use super::{HeaderInput, Nonces, Report, SoloSettings, practice};
use crate::engine::{
    DeviceSnapshot, DeviceState, Finding, Goal, Job, Quota, Reporter, Rig, SourceHandle, Verified,
    Watchdog,
};
use crate::hardware::{Hardware, HardwareSettings, Processor};
use crate::opencl::Tune;
use crate::util::Misconfigured;

const PREPARATION_CHECK_PERIOD: Duration = Duration::from_millis(10);

/// For a benchmark of several jobs: the shortest warm-up, and for each job
/// the time in which the next one's kernel is compiled, and the least that is then measured.
const MIN_WARM_UP: Duration = Duration::from_secs(2);
const UNTIMED_PER_JOB: Duration = Duration::from_secs(1);
const MIN_TIME_PER_JOB: Duration = Duration::from_secs(1);

pub struct Hashing<A>(pub A);

impl<A: Algorithm> Family for Hashing<A> {
    type Job = A::Job;

    const SYNTAX: Syntax = A::SYNTAX;

    fn name(&self) -> &'static str {
        self.0.name()
    }

    fn devices(&self, _: DeviceRequest, reporter: &Reporter) -> Result<Devices<A::Job>> {
        reporter.set_unit(A::UNIT);
        reporter.set_grading(A::GRADING);
        let algorithm = self.0.clone();
        Ok(Devices::OnProcessors(Box::new(move |processor| device(&algorithm, processor))))
    }

    fn sources(&self, settings: &SoloSettings) -> Result<SourceFactory<A::Job>> {
        self.0.sources(settings)
    }

    async fn practice(&self, handle: SourceHandle<A::Job>, block_interval: Duration) -> Infallible {
        practice::run(&self.0, handle, block_interval).await
    }

    fn verify(&self, input: &HeaderInput) -> Result<(bool, Report)> {
        self.0.verify(input)
    }

    async fn solve(
        &self,
        input: &HeaderInput,
        nonces: Nonces,
        hardware: &HardwareSettings,
        reporter: &Reporter,
    ) -> Result<Option<Report>> {
        let job = self.0.solve_job(input, nonces).map_err(Misconfigured)?;
        let hardware = Hardware::choose(hardware, reporter).map_err(Misconfigured)?;
        let winner = lowest_winner(&self.0, job, hardware, reporter).await?;
        Ok(winner.map(|winner| self.0.solution(&winner)))
    }

    async fn bench(
        &self,
        request: BenchRequest,
        hardware: &Hardware,
        reporter: &Reporter,
    ) -> Result<Vec<DeviceBench>> {
        let jobs = self.0.bench_jobs(request, hardware.has_gpu()).map_err(Misconfigured)?;
        let jobs = Vec::from_iter(jobs.into_iter().map(Arc::new));
        let job = &jobs[0];
        let mut spans = Vec::new();
        let mut timed = Instant::now()..Instant::now();
        let rig = start_rig(&self.0, hardware, reporter)?;
        let handle = rig.source_handle(0, &Quota::unlimited());
        let is_preparing =
            |device: &DeviceSnapshot| is_working(device) && device.sustained_rate == 0.0;
        let measure = async {
            rig.opened().await;
            handle.post(job.clone(), Goal::Every);
            while reporter.snapshot().devices.iter().any(is_preparing) {
                sleep(PREPARATION_CHECK_PERIOD).await;
            }
            let has_one_job = jobs.len() == 1;
            // A rate that climbs during each job is timed from a fresh start, which all devices share.
            if A::HAS_STEADY_RATE {
                let least = if has_one_job { Duration::ZERO } else { MIN_WARM_UP };
                sleep(request.warm_up().max(least)).await;
            } else {
                handle.post(job.clone(), Goal::Every);
            }
            timed.start = Instant::now();
            for job in &jobs {
                let mut time = request.time;
                if !has_one_job {
                    handle.post(job.clone(), Goal::Every);
                    sleep(UNTIMED_PER_JOB).await;
                    time = MIN_TIME_PER_JOB.max(time / jobs.len() as u32);
                }
                let before = reporter.snapshot().devices;
                sleep(time).await;
                spans.push([before, reporter.snapshot().devices]);
            }
            timed.end = Instant::now();
            rig.stop().await;
        };
        tokio::select! {
            () = measure => {}
            _ = rig.watch(request.watchdog) => {}
        }

        let host_figures = self.0.host_figures(job, request.step_time());
        let result = |device: DeviceSnapshot| {
            let figures = device.measurements.iter().map(|(&name, &figure)| (name.into(), figure));
            let measurement = is_working(&device).then(|| Measurement {
                rate: rate_within(&spans, &device),
                unit: A::UNIT,
                timed: timed.clone(),
                checked: device.checked,
                expected: device.expected,
                falls_short: device.falls_short(),
                hardware_errors: device.counts.hardware_errors,
                extras: figures
                    .chain(self.0.device_figures(&device))
                    .chain(host_figures.clone())
                    .collect(),
            });
            DeviceBench { label: device.device, name: device.name, measurement }
        };
        Ok(reporter.snapshot().devices.into_iter().map(result).collect())
    }

    fn try_out(&self, processor: &Processor, reporter: &Reporter) -> Result<String> {
        (device(&self.0, processor).open)(reporter).map(|tested| tested.method)
    }
}

/// The device's rate between these pairs of snapshots, or over the whole run if it did no work in them.
fn rate_within(spans: &[[Vec<DeviceSnapshot>; 2]], device: &DeviceSnapshot) -> f64 {
    let totals = |devices: &Vec<DeviceSnapshot>| {
        let then = devices.iter().find(|then| then.device == device.device && then.searched > 0.0);
        then.map_or([0.0; 2], |then| [then.searched, then.searched / then.sustained_rate])
    };
    let [searched, seconds]: [f64; 2] = [0, 1].map(|nth| {
        spans.iter().map(|[before, after]| totals(after)[nth] - totals(before)[nth]).sum()
    });
    if searched > 0.0 { searched / seconds } else { device.sustained_rate }
}

fn is_working(device: &DeviceSnapshot) -> bool {
    ![DeviceState::Failed, DeviceState::Hung].contains(&device.state)
}

fn start_rig<A: Algorithm>(
    algorithm: &A,
    hardware: &Hardware,
    reporter: &Reporter,
) -> Result<Rig<A::Job>> {
    let devices = hardware.processors.iter().map(|processor| device(algorithm, processor));
    Rig::start(devices.collect(), reporter)
}

pub async fn lowest_winner<A: Algorithm>(
    algorithm: &A,
    job: A::Job,
    hardware: Hardware,
    reporter: &Reporter,
) -> Result<Option<Verified<A::Job>>> {
    // Tuning would take longer than most searches.
    let rig = start_rig(algorithm, &hardware.tuning(Tune::Never), reporter)?;
    let mut handle = rig.source_handle(0, &Quota::unlimited());
    handle.post(Arc::new(job), Goal::Lowest);
    let search = async {
        let mut winners = Vec::new();
        while let Finding::Winner(winner) = handle.next().await {
            winners.push(winner);
        }
        winners.into_iter().min_by_key(|winner| A::Job::index_of(winner.proof()))
    };
    let lowest = tokio::select! {
        lowest = search => lowest,
        _ = rig.watch(Watchdog::PATIENT) => bail!("no device is working"),
    };
    let unreliable =
        |device: &DeviceSnapshot| device.counts.hardware_errors > 0 || device.falls_short();
    ensure!(
        lowest.is_some() || !reporter.snapshot().devices.iter().any(unreliable),
        "nothing was found, but a device gave wrong results or lost work, so a winner may have been missed"
    );
    Ok(lowest)
}
