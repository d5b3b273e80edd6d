//! How far the work on one disk has come, for another thread to show.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

#[derive(Default)]
pub struct Meter(Mutex<Counts>);

#[derive(Clone, Copy, Default)]
struct Counts {
    total: u64,
    done: u64,
    /// Done by an earlier run, and so no part of the rate.
    skipped: u64,
    began: Option<Instant>,
    hashing_wait: Duration,
}

/// In bytes.
pub struct Reading {
    pub total: u64,
    pub done: u64,
    /// By this run.
    pub fresh: u64,
    pub per_second: f64,
    pub limit: &'static str,
}

impl Meter {
    pub fn expect(&self, bytes: u64) {
        let mut counts = self.0.lock();
        counts.total += bytes;
        counts.began.get_or_insert_with(Instant::now);
    }

    pub fn skip(&self, bytes: u64) {
        self.0.lock().skipped += bytes;
    }

    pub fn advance(&self, bytes: u64) {
        self.0.lock().done += bytes;
    }

    pub fn waited_for_hashing(&self, time: Duration) {
        self.0.lock().hashing_wait += time;
    }

    pub fn read(&self) -> Reading {
        let Counts { total, done, skipped, began, hashing_wait } = *self.0.lock();
        let elapsed = began.map_or(Duration::MAX, |began| began.elapsed());
        // A disk that is the limit never waits, but for its first sheet.
        let limit = if hashing_wait > elapsed / 5 { "hashing" } else { "disk" };
        Reading {
            total,
            done: done + skipped,
            fresh: done,
            per_second: done as f64 / elapsed.as_secs_f64(),
            limit,
        }
    }
}
