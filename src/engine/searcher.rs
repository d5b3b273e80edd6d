//! What the engine needs from a device.

use anyhow::{Context, Result};

use super::{Bar, Job, Lease, Reporter, Space};

/// Searches leases on one device. It lives on its worker's thread.
pub trait Searcher<J: Job> {
    fn shape(&self) -> Shape;

    /// Builds costly state, such as a dataset, before the first launch of a job. Slow work returns
    /// early once it is cancelled; no launch of that job follows.
    fn prepare(&mut self, _job: &J, _preparation: &Preparation) -> Result<()> {
        Ok(())
    }

    /// For a device with something of its own to search, such as a disk: its space for the job
    /// that it was last prepared for, in place of a share of the job's.
    fn own_space(&self) -> Option<Space> {
        None
    }

    /// Hears of each wrong result. True if it will mend its state when it is next prepared.
    fn was_wrong(&mut self) -> bool {
        false
    }

    /// Starts to look for everything in `lease` that clears `bar`.
    fn launch(&mut self, job: &J, lease: Lease, bar: Bar) -> Result<()>;

    /// Waits for the oldest launch.
    fn collect(&mut self) -> Result<Harvest<J::Proof>>;

    /// What the launch that was last collected was worth, where one index is not as good as another.
    fn worth(&self) -> Option<Worth> {
        None
    }

    /// For a searcher whose known answers are no job's. None if it has no such test.
    fn self_test(&mut self) -> Option<Result<()>> {
        None
    }
}

#[derive(Clone, Debug, Default)]
pub struct Worth {
    /// Per second, this is the rate.
    pub amount: f64,
    /// The results that an honest device finds in it on average.
    pub results: f64,
    pub aim: Option<Aim>,
    /// Steps of the search, which are added up by name.
    pub counts: Vec<(&'static str, u64)>,
}

/// What an amount stands for, where that depends on the job.
#[derive(Clone, Copy, Debug)]
pub struct Aim {
    /// Of the results that it counts. Amounts for different lengths do not add up to a rate.
    pub length: u32,
    pub blocks_per_amount: f64,
}

/// What a searcher can ask and tell while it prepares.
pub struct Preparation<'a> {
    pub is_cancelled: &'a dyn Fn() -> bool,
    /// With the device's number.
    pub(super) audience: Option<(&'a Reporter, usize)>,
}

impl Preparation<'_> {
    /// For trials: it runs to its end, and nobody hears of it.
    pub const UNWATCHED: Preparation<'static> =
        Preparation { is_cancelled: &|| false, audience: None };

    pub fn note(&self, text: &str) {
        self.audience.iter().for_each(|(reporter, device)| reporter.device_note(*device, text));
    }

    /// Records a measurement, such as the seconds that a step took. `bench` shows the largest of
    /// each name.
    pub fn figure(&self, name: &'static str, value: f64) {
        self.audience.iter().for_each(|(reporter, device)| reporter.figure(*device, name, value));
    }
}

#[cfg(test)]
impl<'a> Preparation<'a> {
    pub fn until(is_cancelled: &'a dyn Fn() -> bool) -> Self {
        Self { is_cancelled, audience: None }
    }
}

/// The launches that suit a searcher.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    /// How many may be in flight.
    pub depth: usize,
    /// Paced launches are multiples of this. Any other size must work too.
    pub granule: u64,
    pub largest: u64,
}

#[derive(Debug, PartialEq)]
pub enum Harvest<Proof> {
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

impl<J: Job, F: FnMut(&J, Lease, Bar) -> Vec<J::Proof>> Inline<J, F> {
    pub fn new(granule: u64, search: F) -> Self {
        Self { granule, search, found: None }
    }
}

impl<J: Job, F: FnMut(&J, Lease, Bar) -> Vec<J::Proof>> Searcher<J> for Inline<J, F> {
    fn shape(&self) -> Shape {
        Shape { depth: 1, granule: self.granule, largest: 1 << 31 }
    }

    fn launch(&mut self, job: &J, lease: Lease, bar: Bar) -> Result<()> {
        self.found = Some((self.search)(job, lease, bar));
        Ok(())
    }

    fn collect(&mut self) -> Result<Harvest<J::Proof>> {
        self.found.take().map(Harvest::Complete).context("no launch is in flight")
    }
}
