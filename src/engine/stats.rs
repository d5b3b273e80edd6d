//! Counts and rates. A rate is finished work over wall time, so a silent device falls to zero.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use serde::Serialize;

use super::{Score, Verdict, Worth};

/// What a recent rate covers.
const WINDOW: Duration = Duration::from_secs(10);
const SAMPLE_SPACING: Duration = Duration::from_millis(250);

/// One finished launch.
pub struct Progress {
    pub started: Instant,
    pub worth: Worth,
    /// Results that passed the plain check, and the lengths of those that have one.
    pub checked: u64,
    pub lengths: Vec<u32>,
    /// How long after its job was posted the launch began, if it was the first of that job.
    pub job_switch: Option<Duration>,
}

/// The state of a run at one moment. Field names are a public interface.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Snapshot {
    pub seconds: f64,
    pub unit: &'static str,
    pub rate: f64,
    pub average_rate: f64,
    #[serde(flatten)]
    pub counts: Counts,
    pub blocks: u64,
    pub best_share: f64,
    /// On average, at the rate and the targets so far.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seconds_per_block: Option<f64>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub results_by_length: BTreeMap<u32, u64>,
    pub devices: Vec<DeviceSnapshot>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct DeviceSnapshot {
    pub device: String,
    pub name: String,
    pub state: DeviceState,
    pub rate: f64,
    pub average_rate: f64,
    #[serde(flatten)]
    pub counts: Counts,
    pub checked: u64,
    pub expected: f64,
    pub slowest_job_switch_ms: f64,
    /// From the start of the first launch to the end of the last.
    #[serde(skip)]
    pub sustained_rate: f64,
    /// What the searcher has measured.
    #[serde(skip)]
    pub figures: BTreeMap<&'static str, f64>,
    /// What it has counted, for each second that `sustained_rate` covers.
    #[serde(skip)]
    pub step_rates: BTreeMap<&'static str, f64>,
    #[serde(skip)]
    pub results_by_length: BTreeMap<u32, u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Counts {
    pub accepted: u64,
    pub rejected: u64,
    pub stale: u64,
    pub hardware_errors: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum DeviceState {
    Starting,
    Ready,
    Failed,
}

impl DeviceSnapshot {
    pub fn falls_short(&self) -> bool {
        falls_short(self.checked, self.expected)
    }
}

/// Whether over 3% of the results are missing, and luck does that less than once in a million.
fn falls_short(checked: u64, expected: f64) -> bool {
    let checked = checked as f64;
    // The Chernoff bound on a Poisson variable's lower tail is e^-surprise.
    let surprise = expected - checked + checked * (checked.max(1.0) / expected).ln();
    checked < 0.97 * expected && surprise > 1e6_f64.ln()
}

pub struct Stats {
    pub unit: &'static str,
    began: Instant,
    devices: Vec<DeviceStats>,
    blocks: u64,
    best_share: f64,
}

#[derive(Default)]
pub struct DeviceStats {
    pub label: String,
    pub name: String,
    pub figures: BTreeMap<&'static str, f64>,
    steps: BTreeMap<&'static str, u64>,
    results_by_length: BTreeMap<u32, u64>,
    expected_blocks: f64,
    threads: usize,
    opened: usize,
    failed: usize,
    counts: Counts,
    searched: f64,
    checked: u64,
    expected: f64,
    warned_short: bool,
    slowest_job_switch: Duration,
    /// The start of the first launch and the end of the last.
    active: Option<(Instant, Instant)>,
    /// Readings of `searched`, back to just before the window.
    samples: VecDeque<(Instant, f64)>,
}

impl Stats {
    pub fn new(now: Instant) -> Self {
        Self { unit: "H/s", began: now, devices: Vec::new(), blocks: 0, best_share: 0.0 }
    }

    pub fn add_device(&mut self, label: &str, name: &str, threads: usize) -> usize {
        let (label, name) = (label.into(), name.into());
        self.devices.push(DeviceStats { label, name, threads, ..DeviceStats::default() });
        self.devices.len() - 1
    }

    pub fn device(&mut self, id: usize) -> &mut DeviceStats {
        &mut self.devices[id]
    }

    pub fn states(&self) -> Vec<DeviceState> {
        self.devices.iter().map(DeviceStats::state).collect()
    }

    /// Returns the device's label.
    pub fn count_share(&mut self, device: usize, score: &Score, verdict: &Verdict) -> String {
        let device = &mut self.devices[device];
        self.best_share = self.best_share.max(score.difficulty);
        match verdict {
            Verdict::Accepted => {
                device.counts.accepted += 1;
                self.blocks += u64::from(score.block.is_some());
            }
            Verdict::Rejected(_) => device.counts.rejected += 1,
            Verdict::Stale(_) => device.counts.stale += 1,
        }
        device.label.clone()
    }

    pub fn snapshot(&self, now: Instant) -> Snapshot {
        let devices: Vec<_> = self.devices.iter().map(|device| device.snapshot(now)).collect();
        let total = |count: fn(&Counts) -> u64| devices.iter().map(|d| count(&d.counts)).sum();
        let mut results_by_length = BTreeMap::new();
        for (&length, count) in devices.iter().flat_map(|device| &device.results_by_length) {
            *results_by_length.entry(length).or_default() += count;
        }
        let block_rate =
            |device: &DeviceStats| Some(per_second(device.expected_blocks, now - device.active?.0));
        let blocks_per_second: f64 = self.devices.iter().filter_map(block_rate).sum();
        Snapshot {
            seconds_per_block: (blocks_per_second > 0.0).then(|| blocks_per_second.recip()),
            results_by_length,
            unit: self.unit,
            seconds: (now - self.began).as_secs_f64(),
            rate: devices.iter().map(|device| device.rate).sum(),
            average_rate: devices.iter().map(|device| device.average_rate).sum(),
            counts: Counts {
                accepted: total(|counts| counts.accepted),
                rejected: total(|counts| counts.rejected),
                stale: total(|counts| counts.stale),
                hardware_errors: total(|counts| counts.hardware_errors),
            },
            blocks: self.blocks,
            best_share: self.best_share,
            devices,
        }
    }
}

impl DeviceStats {
    /// True for the device's last thread.
    pub fn worker_opened(&mut self) -> bool {
        self.opened += 1;
        self.opened == self.threads
    }

    pub fn worker_failed(&mut self) {
        self.failed += 1;
    }

    /// Returns the device's label.
    pub fn count_hardware_error(&mut self) -> String {
        self.counts.hardware_errors += 1;
        self.label.clone()
    }

    /// Returns a warning the first time that the device is seen to lose work.
    pub fn record(&mut self, progress: &Progress, now: Instant) -> Option<String> {
        let first = self.active.map_or(progress.started, |(first, _)| first.min(progress.started));
        self.active = Some((first, now));
        if self.samples.is_empty() {
            self.samples.push_back((first, 0.0));
        }
        let Worth { amount, results, blocks, counts } = &progress.worth;
        self.searched += amount;
        self.expected_blocks += blocks;
        counts.iter().for_each(|(name, count)| *self.steps.entry(name).or_default() += count);
        progress
            .lengths
            .iter()
            .for_each(|&length| *self.results_by_length.entry(length).or_default() += 1);
        self.checked += progress.checked;
        self.expected += results;
        self.slowest_job_switch =
            self.slowest_job_switch.max(progress.job_switch.unwrap_or_default());
        if self.samples.back().is_some_and(|&(at, _)| now - at >= SAMPLE_SPACING) {
            self.samples.push_back((now, self.searched));
        }
        while self.samples.get(1).is_some_and(|&(at, _)| now - at >= WINDOW) {
            self.samples.pop_front();
        }

        if self.warned_short || !falls_short(self.checked, self.expected) {
            return None;
        }
        self.warned_short = true;
        Some(format!(
            "{} is losing work: {} checked results where {:.0} were expected",
            self.label, self.checked, self.expected
        ))
    }

    fn state(&self) -> DeviceState {
        if self.failed == self.threads {
            DeviceState::Failed
        } else if self.opened + self.failed < self.threads {
            DeviceState::Starting
        } else {
            DeviceState::Ready
        }
    }

    fn recent_rate(&self, now: Instant) -> f64 {
        let before_window = self.samples.iter().rev().find(|&&(at, _)| now - at >= WINDOW);
        match (before_window.or(self.samples.front()), self.active) {
            (Some(&(at, searched)), Some((_, last))) if now - last < WINDOW => {
                per_second(self.searched - searched, (now - at).min(WINDOW + SAMPLE_SPACING))
            }
            _ => 0.0,
        }
    }

    fn snapshot(&self, now: Instant) -> DeviceSnapshot {
        let (first, last) = self.active.unwrap_or((now, now));
        DeviceSnapshot {
            device: self.label.clone(),
            name: self.name.clone(),
            state: self.state(),
            rate: self.recent_rate(now),
            average_rate: per_second(self.searched, now - first),
            counts: self.counts,
            figures: self.figures.clone(),
            step_rates: self
                .steps
                .iter()
                .map(|(&name, &count)| (name, per_second(count as f64, last - first)))
                .collect(),
            results_by_length: self.results_by_length.clone(),
            checked: self.checked,
            expected: self.expected,
            slowest_job_switch_ms: self.slowest_job_switch.as_secs_f64() * 1e3,
            sustained_rate: per_second(self.searched, last - first),
        }
    }
}

fn per_second(amount: f64, span: Duration) -> f64 {
    if span.is_zero() { 0.0 } else { amount / span.as_secs_f64() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_silent_device_falls_to_zero_and_its_average_decays() {
        let began = Instant::now();
        let at = |millis| began + Duration::from_millis(millis);
        let mut stats = Stats::new(began);
        stats.add_device("gpu0", "card", 1);
        for launch in 0..3000 {
            let started = at(launch * 10);
            let worth = Worth { amount: 10.0, results: 1.0, ..Worth::default() };
            let progress =
                Progress { started, worth, checked: 1, lengths: Vec::new(), job_switch: None };
            assert_eq!(stats.device(0).record(&progress, at(launch * 10 + 10)), None);
        }
        let rates = |millis| {
            let snapshot = stats.snapshot(at(millis));
            (snapshot.rate.round(), snapshot.average_rate.round())
        };
        assert_eq!(rates(30_000), (1000.0, 1000.0));
        assert_eq!(rates(35_000).0, 500.0);
        assert_eq!(rates(60_000), (0.0, 500.0));
    }

    #[test]
    fn a_shortfall_needs_more_than_bad_luck() {
        for (checked, expected) in [(0, 0.0), (0, 10.0), (70, 100.0), (980_000, 1e6), (500, 100.0)]
        {
            assert!(!falls_short(checked, expected), "{checked} of {expected}");
        }
        for (checked, expected) in [(0, 15.0), (50, 100.0), (800, 1000.0), (960_000, 1e6)] {
            assert!(falls_short(checked, expected), "{checked} of {expected}");
        }
    }
}
