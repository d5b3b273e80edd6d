//! What the connections to one pool learn about it.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Instant;

/// A pool must ignore more shares than this, and than two of its batches, to be called a dead end.
pub const MIN_IGNORED: usize = 128;

pub type SharedMemory = Rc<RefCell<Memory>>;

#[derive(Default)]
pub struct Memory {
    /// The rate that it was last told, once the rig's has been measured.
    pub stated_rate: Option<f64>,
    /// It has left a share without a prompt answer.
    pub has_batches: bool,
    pub ignored: Option<Ignored>,
    largest_batch: usize,
}

/// The shares since the last acceptance that have had no answer.
#[derive(Clone, Copy)]
pub struct Ignored {
    /// When the first was sent, made later by the time from each connection's last share to the next connection.
    pub since: Instant,
    pub shares: usize,
    /// The last share or new connection.
    last_active: Instant,
}

impl Memory {
    pub fn note_connection(&mut self, now: Instant) {
        if let Some(ignored) = &mut self.ignored {
            ignored.since += now.saturating_duration_since(ignored.last_active);
            ignored.last_active = now;
        }
    }

    /// Restarts the clock. The pool is passed over for the time that it sent no work, which must not count twice.
    pub fn note_stall(&mut self, now: Instant) {
        self.ignored = self.ignored.map(|old| Ignored { since: now, last_active: now, ..old });
    }

    pub fn note_share(&mut self, now: Instant) {
        let ignored =
            self.ignored.get_or_insert(Ignored { since: now, shares: 0, last_active: now });
        ignored.shares += 1;
        ignored.last_active = now;
    }

    pub fn note_refusal(&mut self) {
        self.ignored
            .iter_mut()
            .for_each(|ignored| ignored.shares = ignored.shares.saturating_sub(1));
    }

    pub fn note_batch(&mut self, shares: usize) {
        self.ignored.take_if(|_| shares > 0);
        self.largest_batch = self.largest_batch.max(shares);
    }

    pub fn too_many_ignored(&self) -> Option<Ignored> {
        self.ignored.filter(|ignored| ignored.shares > MIN_IGNORED.max(2 * self.largest_batch))
    }
}
