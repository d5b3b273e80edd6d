//! A lease on its way through a device. However that ends, it is either searched or given back.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;

use super::board::{Board, Work};
use super::leases::SharedLeases;
use super::watchdog::Pulse;
use super::{Bar, Finding, Job, Lease};

pub struct Launch<J: Job> {
    pub board: Arc<Board<J>>,
    pub work: Arc<Work<J>>,
    pub leases: SharedLeases,
    pub lease: Lease,
    pub bar: Bar,
    pub queued: Instant,
    /// When its job became the current one, if the device moved to it straight from another.
    pub switched: Option<Instant>,
    /// Set once all its winners are on their way. Until then, dropping it gives the lease back.
    pub is_searched: bool,
}

impl<J: Job> Drop for Launch<J> {
    fn drop(&mut self) {
        let is_spent = if self.is_searched {
            self.leases.lock().finish()
        } else {
            let is_spent = self.leases.lock().give_back(self.lease);
            self.board.wake();
            is_spent
        };
        if is_spent {
            self.work.findings.send(Finding::Spent(self.work.job.clone()));
        }
    }
}

/// What one worker shares with the watchdog. Its launches are here so that they can be taken from
/// a thread that hangs.
pub struct Shift<J: Job> {
    pub pulse: Pulse,
    /// Oldest first.
    launches: Mutex<VecDeque<Launch<J>>>,
}

impl<J: Job> Shift<J> {
    pub fn new() -> Arc<Self> {
        Arc::new(Self { pulse: Pulse::default(), launches: Mutex::default() })
    }

    pub fn in_flight(&self) -> usize {
        self.launches.lock().len()
    }

    /// False if the worker has been abandoned, and the lease has gone back.
    pub fn add(&self, launch: Launch<J>) -> bool {
        let mut launches = self.launches.lock();
        let is_wanted = !self.pulse.is_abandoned();
        if is_wanted {
            launches.push_back(launch);
        }
        is_wanted
    }

    /// None if the worker has been abandoned meanwhile.
    pub fn take_oldest(&self) -> Option<Launch<J>> {
        self.launches.lock().pop_front()
    }

    pub fn give_all_back(&self) {
        self.launches.lock().clear();
    }

    /// Leaves the worker's leases to the others.
    pub fn abandon(&self) {
        self.pulse.abandon();
        self.give_all_back();
    }
}
