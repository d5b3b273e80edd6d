//! How far the work on one disk has come, and what it waits for. Nonces are first made and then
//! written or compared, so the slower of those two stages sets the progress and the time left.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;

use super::speeds::{Rate, Speeds};
use crate::chains::signum::NONCE_BYTES;
use crate::monitor::bars::{Outlook, Progress};

/// One disk's progress, counted in nonces.
pub struct Meter {
    speeds: Arc<Speeds>,
    disk: usize,
    counts: Mutex<Counts>,
}

#[derive(Clone, Copy, Default)]
struct Counts {
    total: f64,
    /// Nonces that are left out, as when an earlier run has done them.
    skipped: f64,
    made: f64,
    /// Nonces that have been written or compared.
    used: f64,
    /// The widest buffer's nonces. The last buffer reaches the disk only after all hashing has ended.
    width: f64,
    needs_cpu: bool,
    disk_rate: Rate,
    /// Since when the disk has been busy with what is not yet counted as used.
    busy_since: Option<Instant>,
    is_rechecking: bool,
}

impl Counts {
    fn end_step(&mut self, nonces: f64) {
        if let Some(since) = &mut self.busy_since {
            let now = Instant::now();
            self.disk_rate.add(nonces, now - std::mem::replace(since, now));
        }
    }

    /// The disk's rate, counting the step under way so that a stalled disk is seen to slow down.
    fn disk_rate(mut self) -> Option<f64> {
        self.end_step(0.0);
        self.disk_rate.per_second()
    }

    /// The seconds for what is not yet `made` and `used`, at these rates.
    fn seconds_after(&self, made: f64, used: f64, hashing: f64, disk: f64) -> f64 {
        let rest = |done: f64| (self.total - self.skipped - done).max(0.0);
        (rest(made) / hashing + rest(used).min(self.width) / disk).max(rest(used) / disk)
    }
}

impl Meter {
    /// `disk` identifies this meter among those that share `speeds`.
    pub fn new(speeds: &Arc<Speeds>, disk: usize) -> Arc<Self> {
        speeds.set_disk(disk, Some(f64::INFINITY));
        Arc::new(Self { speeds: speeds.clone(), disk, counts: Mutex::default() })
    }

    /// Marks the disk as finished, which leaves its share of the hashing to the other disks.
    pub fn close(&self) {
        self.speeds.set_disk(self.disk, None);
    }

    pub fn expect(&self, nonces: u64) {
        self.counts.lock().total += nonces as f64;
    }

    pub fn skip(&self, nonces: u64) {
        self.counts.lock().skipped += nonces as f64;
    }

    /// Runs the work on one plot of this many nonces. What it leaves out, as by failing, is skipped.
    pub fn account_for<T>(&self, nonces: u64, work: impl FnOnce() -> T) -> T {
        let before = *self.counts.lock();
        let result = work();
        let mut counts = self.counts.lock();
        let added = counts.total - before.total;
        counts.skipped = before.skipped + nonces as f64 + added - (counts.used - before.used);
        counts.made = counts.used;
        result
    }

    /// `needs_cpu` if the CPU has to make each nonce a second time.
    pub fn set_buffers(&self, width: u64, needs_cpu: bool) {
        let mut counts = self.counts.lock();
        counts.width = width as f64;
        counts.needs_cpu = needs_cpu;
    }

    pub(super) fn made(&self, nonces: f64) {
        self.counts.lock().made += nonces;
    }

    /// Times `work` as disk activity. It should report its progress through [`Self::used`].
    pub fn time_disk<T>(&self, work: impl FnOnce() -> T) -> T {
        self.counts.lock().busy_since = Some(Instant::now());
        let result = work();
        self.used(0.0);
        self.counts.lock().busy_since = None;
        result
    }

    /// Like [`Self::time_disk`], for the reference's recheck of damage, which the disk has to wait for.
    pub fn time_recheck<T>(&self, work: impl FnOnce() -> T) -> T {
        self.counts.lock().is_rechecking = true;
        let result = self.time_disk(work);
        self.counts.lock().is_rechecking = false;
        result
    }

    pub fn used(&self, nonces: f64) {
        let mut counts = self.counts.lock();
        counts.used += nonces;
        counts.end_step(nonces);
        self.speeds.set_disk(self.disk, counts.disk_rate.per_second().or(Some(f64::INFINITY)));
    }

    /// The nonces made so far in this run.
    pub(super) fn position(&self) -> f64 {
        self.counts.lock().made
    }

    /// Whether the devices can make each nonce twice and still keep the disk busy.
    pub(super) fn has_time_for_two_passes(&self) -> bool {
        let disk = self.counts.lock().disk_rate();
        disk.is_some_and(|disk| disk <= self.share(self.speeds.capacity(false) / 2.0))
    }

    /// How long the devices can turn to other work before the disk would have to wait for them.
    pub(super) fn spare_seconds(&self) -> f64 {
        let counts = *self.counts.lock();
        if counts.made.round() >= (counts.total - counts.skipped).round() {
            return f64::INFINITY;
        }
        let backlog = counts.disk_rate().map_or(0.0, |disk| (counts.made - counts.used) / disk);
        backlog - counts.width / self.share(self.speeds.capacity(false))
    }

    fn share(&self, capacity: f64) -> f64 {
        self.speeds.share(self.disk, capacity)
    }

    pub fn progress(&self) -> Progress {
        let counts = *self.counts.lock();
        let mut capacity = self.speeds.capacity(false);
        if counts.needs_cpu {
            capacity = self.speeds.capacity(true).min(capacity / 2.0);
        }
        let hashing = self.share(capacity);
        let disk = counts.disk_rate().unwrap_or(f64::INFINITY);
        let left = counts.seconds_after(counts.made, counts.used, hashing, disk);
        let whole = counts.seconds_after(0.0, 0.0, hashing, disk);
        let is_known = whole.is_normal();
        let share_left = if is_known { left / whole } else { 1.0 };
        let limit = match hashing < disk {
            _ if counts.is_rechecking => "rechecking damage",
            true => "hashing-bound",
            false => "disk-bound",
        };
        let bytes = |nonces: f64| nonces * NONCE_BYTES as f64;
        Progress {
            total_bytes: bytes(counts.total) as u64,
            done: 1.0 - share_left * (1.0 - counts.skipped / counts.total.max(1.0)),
            outlook: is_known.then_some(Outlook {
                bytes_per_second: bytes(hashing.min(disk)),
                seconds_left: left,
                limit,
            }),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::chains::signum::nonces::speeds::WorkerId;

    #[test]
    fn the_devices_have_time_to_spare_once_the_last_nonce_is_made() {
        let speeds = Arc::<Speeds>::default();
        let worker = WorkerId { device: "gpu0".into(), thread: 0, is_cpu: false };
        speeds.hashed(&worker, 40.0, Duration::from_secs(1));
        let meter = Meter::new(&speeds, 0);
        meter.expect(100);
        meter.skip(20);
        meter.set_buffers(40, false);
        meter.made(40.0);
        assert_eq!(meter.spare_seconds(), -1.0);
        meter.made(40.0);
        assert_eq!(meter.spare_seconds(), f64::INFINITY);
    }
}
