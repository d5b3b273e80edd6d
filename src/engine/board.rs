//! Where work is posted and workers pick it up.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

/// Holds one piece of work in each numbered slot. A newer one replaces it, so nothing queues here.
pub struct JobBoard<W> {
    state: Mutex<State<W>>,
    changed: Condvar,
}

struct State<W> {
    posted: BTreeMap<usize, Arc<W>>,
    /// The slots that count, best first. Until it is set, all do, by number.
    order: Option<Vec<usize>>,
    /// When the current work last changed.
    since: Instant,
    revision: u64,
    is_closed: bool,
}

impl<W> State<W> {
    fn first(&self) -> Option<&Arc<W>> {
        match &self.order {
            Some(order) => order.iter().find_map(|slot| self.posted.get(slot)),
            None => self.posted.values().next(),
        }
    }
}

impl<W> JobBoard<W> {
    pub fn shared() -> Arc<Self> {
        let state = State {
            posted: BTreeMap::new(),
            order: None,
            since: Instant::now(),
            revision: 0,
            is_closed: false,
        };
        Arc::new(Self { state: Mutex::new(state), changed: Condvar::new() })
    }

    pub fn post(&self, slot: usize, work: Arc<W>) {
        self.change(|state| drop(state.posted.insert(slot, work)));
    }

    pub fn withdraw(&self, slot: usize) {
        self.change(|state| drop(state.posted.remove(&slot)));
    }

    pub fn set_order(&self, slots: Vec<usize>) {
        self.change(|state| state.order = Some(slots));
    }

    /// Tells the workers to finish their launches and end.
    pub fn close(&self) {
        self.change(|state| state.is_closed = true);
    }

    pub fn is_closed(&self) -> bool {
        self.state.lock().is_closed
    }

    /// Wakes idle workers: a lease was given back, a source has caught up, or a pause has ended.
    pub fn wake(&self) {
        self.change(|_| ());
    }

    /// The work of the first slot that has any.
    pub fn current(&self) -> Option<Arc<W>> {
        let state = self.state.lock();
        state.first().filter(|_| !state.is_closed).cloned()
    }

    /// The work of every slot, by number.
    pub fn all(&self) -> Vec<Arc<W>> {
        let state = self.state.lock();
        state.posted.values().filter(|_| !state.is_closed).cloned().collect()
    }

    pub fn is_current(&self, work: &Arc<W>) -> bool {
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
        let is_same = |state: &mut State<W>| state.revision == seen && !state.is_closed;
        self.changed.wait_while_for(&mut state, is_same, longest.unwrap_or(Duration::MAX));
        !state.is_closed
    }

    fn change(&self, edit: impl FnOnce(&mut State<W>)) {
        let mut state = self.state.lock();
        let first = |state: &State<W>| state.first().map(Arc::as_ptr);
        let before = first(&state);
        edit(&mut state);
        if first(&state) != before {
            state.since = Instant::now();
        }
        state.revision += 1;
        self.changed.notify_all();
    }
}
