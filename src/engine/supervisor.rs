//! Runs each device's threads, for mining and for plotting. It notices those that fail, crash or
//! hang, gives their leases to the others, and starts them again.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use parking_lot::Mutex;

use super::in_flight::InFlight;
use super::reporter::Reporter;
use super::snapshot::DeviceInfo;
use super::watchdog::{DeviceFailure, HangAction, Restarts, Watchdog};
use crate::os::process::lower_thread_priority;

/// How often [`Supervisor::inspect`] should be called.
pub const INSPECTION_PERIOD: Duration = Duration::from_millis(50);
/// A longer gap between two inspections means that the whole process was stopped, as by Ctrl-Z.
const SUSPENSION: Duration = Duration::from_secs(1);

/// What a worker's thread is given. `L` is one of its launches.
pub struct WorkerContext<L> {
    /// The reporter for the worker's device.
    pub reporter: Reporter,
    pub thread: usize,
    pub in_flight: Arc<InFlight<L>>,
}

impl<L> WorkerContext<L> {
    /// Announces that the worker has passed its self-test. `method` names its kernel or SIMD level.
    pub fn ready(&self, method: String) {
        if !self.in_flight.heartbeat.is_abandoned() {
            self.reporter.worker_ready(self.thread, method);
        }
    }
}

type Run<L> = dyn Fn(&WorkerContext<L>) -> Result<()> + Send + Sync;

pub struct Supervisor<L> {
    reporter: Reporter,
    workers: Mutex<Vec<Supervised<L>>>,
    last_inspection: Mutex<Option<Instant>>,
}

/// One of a device's worker threads, tracked across restarts.
struct Supervised<L> {
    device: DeviceInfo,
    run: Arc<Run<L>>,
    context: Arc<WorkerContext<L>>,
    thread: JoinHandle<()>,
    /// Earlier threads that are still blocked.
    stuck: Vec<JoinHandle<()>>,
    restarts: Restarts,
}

impl<L: Send + 'static> Supervisor<L> {
    pub fn new(reporter: &Reporter) -> Self {
        Self {
            reporter: reporter.clone(),
            workers: Mutex::default(),
            last_inspection: Mutex::default(),
        }
    }

    /// Calls `run` on each of the device's threads, and after each restart. Returns its reporter.
    pub fn add(
        &self,
        device: DeviceInfo,
        run: impl Fn(&WorkerContext<L>) -> Result<()> + Send + Sync + 'static,
    ) -> Result<Reporter> {
        let reporter = self.reporter.add_device(&device);
        let run: Arc<Run<L>> = Arc::new(run);
        for thread in 0..device.threads {
            let context = context(&reporter, thread);
            self.workers.lock().push(Supervised {
                thread: spawn(&device, &run, &context)?,
                device: device.clone(),
                run: run.clone(),
                context,
                stuck: Vec::new(),
                restarts: Restarts::new(device.is_removable),
            });
        }
        Ok(reporter)
    }

    /// Abandons a device's workers and frees their leases. Each thread ends after its current step.
    pub fn remove(&self, label: &str) -> Vec<JoinHandle<()>> {
        let mut workers = self.workers.lock();
        let removed = workers.extract_if(.., |worker| worker.device.label == label);
        let stop = |worker: Supervised<L>| {
            worker.context.in_flight.abandon();
            worker.thread
        };
        removed.map(stop).collect()
    }

    /// False while any thread of the device has hung or failed.
    pub fn is_working(&self, label: &str) -> bool {
        !self
            .workers
            .lock()
            .iter()
            .any(|worker| worker.device.label == label && worker.is_abandoned())
    }

    /// Marks the workers that have hung or failed, and restarts those whose time has come. An error
    /// means that the work cannot, or should not, go on.
    pub fn inspect(&self, watchdog: Watchdog) -> Result<(), DeviceFailure> {
        let last = self.last_inspection.lock().replace(Instant::now());
        let suspended = last.map(|last| last.elapsed()).filter(|&gap| gap > SUSPENSION);
        let mut workers = self.workers.lock();
        for worker in workers.iter_mut() {
            if let Some(time) = suspended {
                worker.context.in_flight.heartbeat.excuse(time);
            }
            worker.inspect(watchdog)?;
        }
        let is_lost =
            |worker: &Supervised<L>| worker.is_abandoned() && !worker.restarts.is_planned();
        if workers.iter().all(is_lost) { Err(DeviceFailure::NoDeviceLeft) } else { Ok(()) }
    }

    /// Whether every thread has ended, but for those that are known to hang.
    pub fn has_stopped(&self) -> bool {
        self.workers
            .lock()
            .iter()
            .all(|worker| worker.thread.is_finished() || worker.is_abandoned())
    }
}

impl<L: Send + 'static> Supervised<L> {
    fn is_abandoned(&self) -> bool {
        self.context.in_flight.heartbeat.is_abandoned()
    }

    fn inspect(&mut self, watchdog: Watchdog) -> Result<(), DeviceFailure> {
        let WorkerContext { reporter, thread, in_flight } = &*self.context;
        let has_ended = self.thread.is_finished();
        let is_hung = !has_ended && in_flight.heartbeat.is_overdue(watchdog.hang_timeout);
        if !self.is_abandoned() && (is_hung || has_ended) {
            in_flight.abandon();
            if is_hung {
                reporter.worker_stopped(*thread, None);
            }
            // A card that has never finished a launch is unusable, and a restart would not fix it.
            let may_recover = in_flight.heartbeat.has_worked() || self.restarts.may_recover();
            match watchdog.action {
                HangAction::Exit if may_recover || is_hung => {
                    return Err(DeviceFailure::Stopped(self.device.label.clone()));
                }
                HangAction::Restart if may_recover => self.restarts.plan(),
                _ => {}
            }
        }
        self.stuck.retain(|thread| !thread.is_finished());
        if self.restarts.take_due(self.stuck.len() + usize::from(!has_ended)) {
            self.restart();
        }
        Ok(())
    }

    fn restart(&mut self) {
        self.context = context(&self.context.reporter, self.context.thread);
        self.context.reporter.worker_restarted();
        match spawn(&self.device, &self.run, &self.context) {
            Ok(thread) => self.stuck.push(std::mem::replace(&mut self.thread, thread)),
            Err(error) => {
                self.context.in_flight.abandon();
                self.context.reporter.worker_stopped(self.context.thread, Some(&error));
                self.restarts.plan();
            }
        }
    }
}

fn context<L>(reporter: &Reporter, thread: usize) -> Arc<WorkerContext<L>> {
    Arc::new(WorkerContext { reporter: reporter.clone(), thread, in_flight: InFlight::new() })
}

fn spawn<L: Send + 'static>(
    device: &DeviceInfo,
    run: &Arc<Run<L>>,
    context: &Arc<WorkerContext<L>>,
) -> Result<JoinHandle<()>> {
    let run = run.clone();
    let context = context.clone();
    let has_low_priority = device.has_low_priority;
    let thread = thread::Builder::new().name(device.label.clone()).spawn(move || {
        if has_low_priority {
            lower_thread_priority();
        }
        context.in_flight.heartbeat.begin_slow_step();
        let outcome = catch_unwind(AssertUnwindSafe(|| run(&context)));
        if let Err(error) = outcome.unwrap_or_else(|_| Err(anyhow!("it crashed")))
            && !context.in_flight.heartbeat.is_abandoned()
        {
            context.reporter.worker_stopped(context.thread, Some(&error));
        }
    });
    thread.context("could not start a worker thread")
}
