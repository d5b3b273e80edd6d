//! Where sources post work and workers pick it up. The newest job wins: nothing queues here.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::leases::SharedLeases;
use super::{Job, findings};

/// How much of a job its source wants.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Goal {
    /// Every winner, as a pool does.
    Every,
    /// Only the lowest: nothing past a winner is leased.
    Lowest,
}

/// A posted job, with what is left of it and where its winners go.
pub struct Work<J: Job> {
    pub job: Arc<J>,
    pub goal: Goal,
    pub leases: SharedLeases,
    pub findings: findings::Sender<J>,
}

pub struct Board<J: Job> {
    state: Mutex<State<J>>,
    changed: Condvar,
}

struct State<J: Job> {
    /// Each source's latest work, by rank. Devices take the first.
    posted: BTreeMap<usize, Arc<Work<J>>>,
    /// When the first of them last changed.
    since: Instant,
    revision: u64,
    closed: bool,
}

impl<J: Job> Board<J> {
    pub fn new() -> Self {
        let state =
            State { posted: BTreeMap::new(), since: Instant::now(), revision: 0, closed: false };
        Self { state: Mutex::new(state), changed: Condvar::new() }
    }

    pub fn post(&self, rank: usize, work: Work<J>) {
        self.change(|state| drop(state.posted.insert(rank, Arc::new(work))));
    }

    pub fn withdraw(&self, rank: usize) {
        self.change(|state| drop(state.posted.remove(&rank)));
    }

    /// Tells the workers to finish their launches and end.
    pub fn close(&self) {
        self.change(|state| state.closed = true);
    }

    /// Has idle workers look again, because a lease was given back or a source has caught up.
    pub fn wake(&self) {
        self.change(|_| ());
    }

    pub fn current(&self) -> Option<Arc<Work<J>>> {
        let state = self.state.lock();
        state.posted.values().next().filter(|_| !state.closed).cloned()
    }

    pub fn is_current(&self, work: &Arc<Work<J>>) -> bool {
        self.current().is_some_and(|current| Arc::ptr_eq(&current, work))
    }

    pub fn current_since(&self) -> Instant {
        self.state.lock().since
    }

    pub fn revision(&self) -> u64 {
        self.state.lock().revision
    }

    /// Sleeps until the board differs from revision `seen`, or for `longest`. False once it is closed.
    pub fn wait(&self, seen: u64, longest: Option<Duration>) -> bool {
        let mut state = self.state.lock();
        let is_same = |state: &mut State<J>| state.revision == seen && !state.closed;
        self.changed.wait_while_for(&mut state, is_same, longest.unwrap_or(Duration::MAX));
        !state.closed
    }

    fn change(&self, edit: impl FnOnce(&mut State<J>)) {
        let mut state = self.state.lock();
        let first = |state: &State<J>| state.posted.values().next().map(Arc::as_ptr);
        let before = first(&state);
        edit(&mut state);
        if first(&state) != before {
            state.since = Instant::now();
        }
        state.revision += 1;
        self.changed.notify_all();
    }
}
