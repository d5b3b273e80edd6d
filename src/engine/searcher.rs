//! What the engine needs from a device.

use anyhow::{Context, Result};

use super::watchdog::Heartbeat;
use super::{Job, Lease, ReportThreshold, Reporter, Space, WorkDone};

/// Searches leases on one device. It lives on its worker's thread.
pub trait Searcher<J: Job> {
    fn limits(&self) -> LaunchLimits;

    /// Builds costly state, such as a dataset, before the first launch of a job. Slow work returns
    /// early once it is cancelled; no launch of that job follows.
    fn prepare(&mut self, _job: &J, _preparation: &Preparation) -> Result<()> {
        Ok(())
    }

    /// The device's own space for the prepared job, such as a disk's plots. It replaces the job's.
    fn own_space(&self) -> Option<Space> {
        None
    }

    /// Called for each wrong result. True if the next `prepare` will repair the searcher's state.
    fn was_wrong(&mut self) -> bool {
        false
    }

    /// Starts to look for everything in `lease` that clears `threshold`.
    fn launch(&mut self, job: &J, lease: Lease, threshold: ReportThreshold) -> Result<()>;

    /// Waits for the oldest launch.
    fn collect(&mut self) -> Result<LaunchResult<J::Proof>>;

    /// The work that the last collected launch did, if counting its indexes would be misleading.
    fn work_done(&self) -> Option<WorkDone> {
        None
    }

    /// A custom self-test, for a searcher that a [`super::KnownAnswer`] cannot test. None by default.
    fn self_test(&mut self) -> Option<Result<()>> {
        None
    }
}

/// Lets a searcher check for cancellation and report progress while it prepares.
pub struct Preparation<'a> {
    pub is_cancelled: &'a dyn Fn() -> bool,
    pub(super) worker: Option<(&'a Reporter, &'a Heartbeat)>,
}

impl Preparation<'_> {
    /// A preparation that is never cancelled and reports nothing, as for self-tests and tuning.
    pub const UNWATCHED: Preparation<'static> =
        Preparation { is_cancelled: &|| false, worker: None };

    pub fn note(&self, text: &str) {
        self.worker.inspect(|(reporter, _)| reporter.device_note(text));
    }

    /// [`Self::note`] for work that outlasts the preparation.
    pub fn note_sender(&self) -> impl Fn(&str) + Send + use<> {
        let reporter = self.worker.map(|(reporter, _)| reporter.clone());
        move |text| reporter.iter().for_each(|reporter| reporter.device_note(text))
    }

    /// Tells the watchdog that the next step should take no longer than a launch.
    pub fn begin_short_step(&self) {
        self.worker.inspect(|(_, heartbeat)| heartbeat.begin_step());
    }

    /// Records a measurement, such as the seconds that a step took. `bench` shows the largest of
    /// each name.
    pub fn measured(&self, name: &'static str, value: f64) {
        self.worker.inspect(|(reporter, _)| reporter.measured(name, value));
    }
}

/// The error of a preparation that leaves the searcher sound: the job does not fit in the device.
#[derive(Clone, Debug, PartialEq)]
pub struct TooLarge(pub String);

impl std::fmt::Display for TooLarge {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for TooLarge {}

/// The number and size of launches that a searcher accepts.
#[derive(Clone, Copy, Debug)]
pub struct LaunchLimits {
    /// How many launches may be in flight.
    pub depth: usize,
    /// Paced launches are multiples of this. Any other size must work too.
    pub granule: u64,
    pub largest: u64,
}

#[derive(Debug, PartialEq)]
pub enum LaunchResult<Proof> {
    Complete(Vec<Proof>),
    /// There were more results than room. The engine searches the lease again in smaller parts.
    Overflowed,
}

/// A searcher that does its work on the calling thread, as CPU code does.
pub struct Inline<J: Job, F> {
    granule: u64,
    search: F,
    found: Option<Vec<J::Proof>>,
}

impl<J: Job, F: FnMut(&J, Lease, ReportThreshold) -> Vec<J::Proof>> Inline<J, F> {
    pub fn new(granule: u64, search: F) -> Self {
        Self { granule, search, found: None }
    }
}

impl<J: Job, F: FnMut(&J, Lease, ReportThreshold) -> Vec<J::Proof>> Searcher<J> for Inline<J, F> {
    fn limits(&self) -> LaunchLimits {
        LaunchLimits { depth: 1, granule: self.granule, largest: 1 << 31 }
    }

    fn launch(&mut self, job: &J, lease: Lease, threshold: ReportThreshold) -> Result<()> {
        self.found = Some((self.search)(job, lease, threshold));
        Ok(())
    }

    fn collect(&mut self) -> Result<LaunchResult<J::Proof>> {
        self.found.take().map(LaunchResult::Complete).context("no launch is in flight")
    }
}
