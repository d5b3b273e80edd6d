//! The devices of one miner, with a worker on each of their threads.

use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::board::JobBoard;
use super::job::Job;
use super::pacer::{Pace, Pacer};
use super::quota::Quota;
use super::reporter::Reporter;
use super::rest::{DeviceHandle, Rest};
use super::self_test::Tested;
use super::snapshot::{DeviceInfo, DeviceState};
use super::source_handle::SourceHandle;
use super::supervisor::{INSPECTION_PERIOD, Supervisor, WorkerContext};
use super::watchdog::{DeviceFailure, Watchdog};
use super::work::{Launch, Work};
use super::worker::Worker;

const STOP_CHECK_PERIOD: Duration = Duration::from_millis(2);
/// A device that takes longer to stop has hung.
const MAX_RELEASE_TIME: Duration = Duration::from_secs(3);

/// Opens and self-tests a searcher, given the device's reporter.
pub type Open<J> = dyn Fn(&Reporter) -> Result<Tested<J>> + Send + Sync;

/// A device to mine on. A CPU is one device with several threads.
pub struct Device<J: Job> {
    pub info: DeviceInfo,
    pub pace: Pace,
    /// Called on each of the device's threads, so that a slow driver holds up no other device.
    pub open: Arc<Open<J>>,
}

/// The running workers.
pub struct Rig<J: Job> {
    pub(super) board: Arc<JobBoard<Work<J>>>,
    reporter: Reporter,
    supervisor: Supervisor<Launch<J>>,
    devices: RefCell<Vec<DeviceHandle>>,
    is_paused: Cell<bool>,
}

impl<J: Job> Rig<J> {
    /// Creates an empty rig. Its devices replace any that `reporter` showed before.
    pub fn new(reporter: &Reporter) -> Self {
        reporter.remove_all_devices();
        Self {
            board: JobBoard::shared(),
            reporter: reporter.clone(),
            supervisor: Supervisor::new(reporter),
            devices: RefCell::default(),
            is_paused: Cell::new(false),
        }
    }

    pub fn start(devices: Vec<Device<J>>, reporter: &Reporter) -> Result<Self> {
        let rig = Self::new(reporter);
        devices.into_iter().try_for_each(|device| rig.add(device).map(drop))?;
        Ok(rig)
    }

    /// Starts one more device, which joins in the current job.
    pub fn add(&self, Device { info, pace, open }: Device<J>) -> Result<DeviceHandle> {
        let label = info.label.clone();
        let rest = Arc::new(Rest { is_paused: self.is_paused.get().into(), ..Rest::default() });
        let board = self.board.clone();
        let workers_rest = rest.clone();
        let reporter = self.supervisor.add(info, move |context| {
            let Tested { searcher, method } = open(&context.reporter)?;
            context.ready(method);
            // Releasing the objects of a lost device can panic or hang, so a failed searcher is leaked.
            let mut searcher = ManuallyDrop::new(searcher);
            let pacer = Pacer::new(pace, searcher.limits());
            let WorkerContext { reporter, in_flight, .. } = context;
            Worker::new(
                board.clone(),
                reporter.clone(),
                pacer,
                in_flight.clone(),
                workers_rest.clone(),
            )
            .run(&mut **searcher)?;
            drop(ManuallyDrop::into_inner(searcher));
            Ok(())
        })?;
        let board = self.board.clone();
        let device = DeviceHandle { label, reporter, rest, wake: Arc::new(move || board.wake()) };
        self.devices.borrow_mut().push(device.clone());
        Ok(device)
    }

    /// Stops these devices, and waits a while for them to give their memory back.
    pub async fn remove(&self, labels: &[String]) {
        let mut threads = Vec::new();
        for device in
            self.devices.borrow_mut().extract_if(.., |device| labels.contains(&device.label))
        {
            threads.extend(self.supervisor.remove(&device.label));
            device.reporter.remove_device();
        }
        self.board.wake();
        let began = Instant::now();
        while !threads.iter().all(JoinHandle::is_finished) && began.elapsed() < MAX_RELEASE_TIME {
            tokio::time::sleep(STOP_CHECK_PERIOD).await;
        }
    }

    /// Pauses or resumes all devices. Launches in flight still finish.
    pub fn set_paused(&self, is_paused: bool) {
        self.is_paused.set(is_paused);
        self.devices
            .borrow()
            .iter()
            .for_each(|device| device.rest.is_paused.store(is_paused, SeqCst));
        self.reporter.show_paused(is_paused);
        self.board.wake();
    }

    /// Marks the workers that hang or fail, and restarts them if it may. Ends when mining cannot,
    /// or should not, go on.
    pub async fn watch(&self, watchdog: Watchdog) -> DeviceFailure {
        loop {
            tokio::time::sleep(INSPECTION_PERIOD).await;
            if let Err(trouble) = self.supervisor.inspect(watchdog) {
                return trouble;
            }
        }
    }

    /// The handle through which a source posts jobs. Devices work for the first slot that has one.
    pub fn source_handle(&self, slot: usize, quota: &Quota) -> SourceHandle<J> {
        SourceHandle::new(slot, self.board.clone(), self.reporter.clone(), quota.clone())
    }

    /// Has the devices work only for these slots, best first.
    pub fn set_order(&self, slots: Vec<usize>) {
        self.board.set_order(slots);
    }

    pub fn reporter(&self) -> &Reporter {
        &self.reporter
    }

    /// Waits until every device has passed its self-test or failed.
    pub async fn opened(&self) {
        self.reporter.until(|states| !states.contains(&DeviceState::Starting)).await;
    }

    /// Waits for the launches in flight, except those of workers known to be hung. Another worker may
    /// still hang, so callers set a time limit.
    pub async fn stop(&self) {
        self.close();
        while !self.supervisor.has_stopped() {
            tokio::time::sleep(STOP_CHECK_PERIOD).await;
        }
    }

    fn close(&self) {
        self.board.close();
        self.reporter.end();
    }
}

impl<J: Job> Drop for Rig<J> {
    fn drop(&mut self) {
        self.close();
    }
}
