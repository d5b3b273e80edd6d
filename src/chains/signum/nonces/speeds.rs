//! How fast the workers make nonces and the disks take them. That decides the time left, and
//! whether there is time to make each nonce twice.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// How long it takes for a measurement to lose most of its weight.
const MEMORY: Duration = Duration::from_secs(30);

/// A rate in nonces per second, in which old measurements fade.
#[derive(Clone, Copy, Default)]
pub struct Rate {
    nonces: f64,
    seconds: f64,
}

impl Rate {
    pub fn add(&mut self, nonces: f64, took: Duration) {
        let kept = 1.0 / (1.0 + took.div_duration_f64(MEMORY));
        self.nonces = self.nonces * kept + nonces;
        self.seconds = self.seconds * kept + took.as_secs_f64();
    }

    /// None until some work has been done.
    pub fn per_second(self) -> Option<f64> {
        (self.nonces > 0.0).then(|| self.nonces / self.seconds)
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct WorkerId {
    pub device: String,
    pub thread: usize,
    pub is_cpu: bool,
}

#[derive(Clone, Copy, Default)]
struct WorkerRecord {
    recent: Rate,
    /// From the end of its first batch to the end of its last, and the nonces made in that time.
    span: Option<(Instant, Instant)>,
    nonces: u64,
    checked: u64,
}

/// A device's work from the end of its first batch on.
#[derive(Default)]
pub struct DeviceRate {
    pub nonces_per_second: f64,
    pub checked: u64,
    /// How long each of the device's threads was measured for.
    pub spans: Vec<Duration>,
}

#[derive(Default)]
pub struct Speeds {
    workers: Mutex<HashMap<WorkerId, WorkerRecord>>,
    /// The nonces per second of each disk that has work left. Infinite until it is measured.
    disks: Mutex<HashMap<usize, f64>>,
}

impl Speeds {
    pub(super) fn hashed(&self, worker: &WorkerId, nonces: f64, took: Duration) {
        self.workers.lock().entry(worker.clone()).or_default().recent.add(nonces, took);
    }

    pub(super) fn finished_batch(&self, worker: &WorkerId, nonces: u64, checked: u64) {
        let now = Instant::now();
        let mut workers = self.workers.lock();
        let record = workers.entry(worker.clone()).or_default();
        record.nonces += record.span.map_or(0, |_| nonces);
        record.checked += checked;
        record.span = Some((record.span.map_or(now, |(first, _)| first), now));
    }

    /// Keeps only the workers whose device `is_working`.
    pub(super) fn retain_devices(&self, is_working: impl Fn(&str) -> bool) {
        self.workers.lock().retain(|worker, _| is_working(&worker.device));
    }

    /// Leaves the batches that have ended so far out of each device's rate.
    pub(super) fn restart_tallies(&self) {
        for record in self.workers.lock().values_mut() {
            record.span = record.span.map(|(_, last)| (last, last));
            record.nonces = 0;
        }
    }

    pub(super) fn tally(&self, device: &str) -> DeviceRate {
        let mut tally = DeviceRate::default();
        for (_, record) in self.workers.lock().iter().filter(|(worker, _)| worker.device == device)
        {
            let span = record.span.map_or(Duration::ZERO, |(first, last)| last - first);
            if !span.is_zero() {
                tally.nonces_per_second += record.nonces as f64 / span.as_secs_f64();
            }
            tally.checked += record.checked;
            tally.spans.push(span);
        }
        tally
    }

    /// The nonces a second that all workers can make, or the CPU's alone.
    pub(super) fn capacity(&self, only_cpu: bool) -> f64 {
        let workers = self.workers.lock();
        let counted = workers.iter().filter(|(worker, _)| worker.is_cpu || !only_cpu);
        counted.filter_map(|(_, record)| record.recent.per_second()).sum()
    }

    /// Sets a disk's rate. None means that the disk has finished.
    pub(super) fn set_disk(&self, disk: usize, rate: Option<f64>) {
        match rate {
            Some(rate) => self.disks.lock().insert(disk, rate),
            None => self.disks.lock().remove(&disk),
        };
    }

    /// What `disk` can have of `capacity`: an equal part, and a part of what slower disks leave.
    pub(super) fn share(&self, disk: usize, mut capacity: f64) -> f64 {
        let mut others = Vec::from_iter(
            self.disks.lock().iter().filter(|(other, _)| **other != disk).map(|(_, rate)| *rate),
        );
        others.sort_by(|a, b| b.total_cmp(a));
        while let Some(slowest) = others.pop() {
            capacity -= slowest.min(capacity / (others.len() + 2) as f64);
        }
        capacity
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_disk_gets_an_equal_part_and_what_slower_disks_leave() {
        let speeds = Speeds::default();
        (0..3).for_each(|disk| speeds.set_disk(disk, Some(f64::INFINITY)));
        assert_eq!(speeds.share(0, 90.0), 30.0);
        speeds.set_disk(1, Some(10.0));
        assert_eq!(speeds.share(0, 90.0), 40.0);
        speeds.set_disk(2, None);
        assert_eq!(speeds.share(0, 90.0), 80.0);
    }
}
