//! Makes the engine's values without a device behind them.

use std::sync::Arc;

use crate::engine::{
    DeviceInfo, Finding, Job, Lease, Preparation, Quota, Reporter, Rig, Searcher, Tested, Verified,
};

impl<J: Job> Verified<J> {
    /// Any proof, as if a device had reported it at the easiest threshold.
    pub fn of(job: &Arc<J>, proof: J::Proof) -> Self {
        let lease = Lease { start: J::index_of(&proof), count: 1 };
        Self::check(job, proof, lease, job.threshold(1.0), 0).unwrap()
    }
}

impl<'a> Preparation<'a> {
    pub fn until(is_cancelled: &'a dyn Fn() -> bool) -> Self {
        Self { is_cancelled, worker: None }
    }
}

impl<J: Job> Tested<J> {
    pub fn assumed(searcher: Box<dyn Searcher<J>>) -> Self {
        Self { searcher, method: String::new() }
    }

    pub fn into_searcher(self) -> Box<dyn Searcher<J>> {
        self.searcher
    }
}

impl Quota {
    pub fn new(shares: Option<u64>, blocks: Option<u64>) -> Self {
        let quota = Self::unlimited();
        quota.set_limits(shares, blocks);
        quota
    }
}

impl<J: Job> Rig<J> {
    /// A rig with no threads, whose one device is played by the test.
    pub fn by_hand(reporter: &Reporter) -> Self {
        let rig = Self::new(reporter);
        reporter.add_device(&DeviceInfo::new("hand", ""));
        rig
    }

    pub fn current_job(&self) -> Option<Arc<J>> {
        self.board.current().map(|work| work.job.clone())
    }

    /// Hands in a winner of the current job.
    pub fn hand_in(&self, winner: Verified<J>) {
        self.board.current().unwrap().findings.send(Finding::Winner(winner));
    }
}
