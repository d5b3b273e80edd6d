//! Tracks the leases that a device holds, so that each is finished or given back even if it fails.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;

use super::board::JobBoard;
use super::job::Lease;
use super::leases::SharedLeases;
use super::watchdog::Heartbeat;

/// Work that is handed out in leases.
pub trait Leased: Sized {
    /// Called when the last lease of a space has ended.
    fn spent(&self, board: &JobBoard<Self>);
}

/// A lease that goes back to the other workers if it is dropped before [`Self::finish`].
pub struct HeldLease<W: Leased> {
    pub work: Arc<W>,
    pub leases: SharedLeases,
    pub lease: Lease,
    board: Arc<JobBoard<W>>,
    is_finished: bool,
}

impl<W: Leased> HeldLease<W> {
    /// Takes between 1 and `most` indexes, if any are free.
    pub fn take(
        board: &Arc<JobBoard<W>>,
        work: &Arc<W>,
        leases: &SharedLeases,
        most: u64,
    ) -> Option<Self> {
        let lease = leases.lock().take(most)?;
        Some(Self {
            work: work.clone(),
            leases: leases.clone(),
            lease,
            board: board.clone(),
            is_finished: false,
        })
    }

    pub fn finish(mut self) {
        self.is_finished = true;
    }
}

impl<W: Leased> Drop for HeldLease<W> {
    fn drop(&mut self) {
        let is_spent = if self.is_finished {
            self.leases.lock().finish()
        } else {
            let is_spent = self.leases.lock().give_back(self.lease);
            self.board.wake();
            is_spent
        };
        if is_spent {
            self.work.spent(&self.board);
        }
    }
}

/// What one worker shares with the supervisor. Its launches are kept here so that their leases can
/// be taken from a thread that hangs.
pub struct InFlight<L> {
    pub heartbeat: Heartbeat,
    /// Oldest first.
    launches: Mutex<VecDeque<L>>,
}

impl<L> InFlight<L> {
    pub fn new() -> Arc<Self> {
        Arc::new(Self { heartbeat: Heartbeat::default(), launches: Mutex::default() })
    }

    pub fn count(&self) -> usize {
        self.launches.lock().len()
    }

    /// Records a launch. False if the worker was abandoned, in which case the lease is given back.
    pub fn add(&self, launch: L) -> bool {
        let mut launches = self.launches.lock();
        let is_wanted = !self.heartbeat.is_abandoned();
        if is_wanted {
            launches.push_back(launch);
        }
        is_wanted
    }

    /// None if the worker has been abandoned meanwhile.
    pub fn take_oldest(&self) -> Option<L> {
        self.launches.lock().pop_front()
    }

    pub fn give_all_back(&self) {
        self.launches.lock().clear();
    }

    /// Gives up on the worker, and frees its leases for the other workers.
    pub fn abandon(&self) {
        self.heartbeat.abandon();
        self.give_all_back();
    }
}
