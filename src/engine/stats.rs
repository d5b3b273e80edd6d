//! Counts and rates. A rate is finished work over wall time, so a silent device falls to zero.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use super::snapshot::{Counts, Grades, Sensors, ServerSnapshot, falls_short};
use super::{
    DeviceInfo, DeviceSnapshot, DeviceState, Figure, Grading, RateBasis, Score, Snapshot, Verdict,
    WorkDone,
};

const HASH_RATE: &str = "H/s";
/// The period over which the recent rate is averaged.
pub const RATE_WINDOW: Duration = Duration::from_secs(10);
const SAMPLE_SPACING: Duration = Duration::from_millis(250);

/// One finished launch.
pub struct Progress {
    pub started: Instant,
    pub work_done: WorkDone,
    /// Results that passed the plain check, and the grades of those that have one.
    pub checked: u64,
    pub grades: Vec<u32>,
    /// How long after its job was posted the launch began, if it was the first of that job.
    pub job_switch: Option<Duration>,
}

pub struct Stats {
    pub unit: &'static str,
    pub grading: Option<Grading>,
    began: Instant,
    /// When mining was told to stop. The averages then wait only for the launches in flight.
    pub ended: Option<Instant>,
    devices: Vec<DeviceStats>,
    blocks: u64,
    best_share: f64,
    credited_work: f64,
    is_paused: bool,
    /// The servers, in order of priority.
    pub servers: Vec<ServerSnapshot>,
    pub figures: Vec<Figure>,
    /// The miner's current faults, keyed by kind.
    pub faults: BTreeMap<&'static str, String>,
}

#[derive(Default)]
pub struct DeviceStats {
    pub info: DeviceInfo,
    pub measurements: BTreeMap<&'static str, f64>,
    steps: BTreeMap<&'static str, u64>,
    results_by_grade: BTreeMap<u32, u64>,
    /// The basis of the last launch.
    basis: Option<RateBasis>,
    pub sensors: Sensors,
    pub figures: Vec<Figure>,
    /// The device's current faults, keyed by kind.
    pub faults: BTreeMap<&'static str, String>,
    pub is_paused: bool,
    pub is_hot: bool,
    pub is_removed: bool,
    pub restarts: u64,
    /// The state of each of the device's threads.
    pub workers: Vec<DeviceState>,
    counts: Counts,
    searched: f64,
    checked: u64,
    expected: f64,
    warned_short: bool,
    slowest_job_switch: Duration,
    /// The start of the first launch and the end of the last.
    active: Option<(Instant, Instant)>,
    /// The reading of `searched` that the averages count from.
    origin: Option<(Instant, f64)>,
    /// Readings of `searched`, back to just before the window.
    samples: VecDeque<(Instant, f64)>,
}

impl Stats {
    pub fn new(now: Instant) -> Self {
        Self {
            unit: HASH_RATE,
            grading: None,
            began: now,
            ended: None,
            devices: Vec::new(),
            blocks: 0,
            best_share: 0.0,
            credited_work: 0.0,
            is_paused: false,
            servers: Vec::new(),
            figures: Vec::new(),
            faults: BTreeMap::new(),
        }
    }

    /// Returns the device's index. One that is added again under the same label keeps its counts.
    pub fn add_device(&mut self, info: &DeviceInfo) -> usize {
        let earlier = self
            .devices
            .iter()
            .position(|device| device.info.label == info.label && device.is_removed);
        let id = earlier.unwrap_or_else(|| {
            self.devices.push(DeviceStats::default());
            self.devices.len() - 1
        });
        let device = &mut self.devices[id];
        device.info = info.clone();
        device.workers = vec![DeviceState::Starting; info.threads];
        device.is_paused = self.is_paused;
        device.is_hot = false;
        device.is_removed = false;
        device.faults.clear();
        self.ended = None;
        id
    }

    pub fn remove_all_devices(&mut self) {
        self.devices.iter_mut().for_each(|device| device.is_removed = true);
    }

    pub fn set_paused(&mut self, is_paused: bool) {
        self.is_paused = is_paused;
        self.devices.iter_mut().for_each(|device| device.is_paused = is_paused);
    }

    pub fn server(&mut self, id: u64) -> Option<&mut ServerSnapshot> {
        self.servers.iter_mut().find(|server| server.id == id)
    }

    pub fn device(&mut self, id: usize) -> &mut DeviceStats {
        &mut self.devices[id]
    }

    pub fn is_working(&self, label: &str) -> bool {
        let device = self.devices.iter().find(|device| device.info.label == label);
        device.is_none_or(|device| !device.workers.iter().any(|state| state.is_fault()))
    }

    pub fn states(&self) -> Vec<DeviceState> {
        self.devices.iter().filter(|device| !device.is_removed).map(DeviceStats::state).collect()
    }

    /// Counts a verdict for the device and the server. Returns the device's label.
    pub fn count_share(
        &mut self,
        device: usize,
        server: Option<u64>,
        score: &Score,
        verdict: &Verdict,
    ) -> String {
        if let Some(server) = server.and_then(|id| self.server(id)) {
            server.counts.add(verdict, score.credit.difficulty);
        }
        let device = &mut self.devices[device];
        self.best_share = self.best_share.max(score.difficulty);
        device.counts.add(verdict, score.credit.difficulty);

        if *verdict == Verdict::Accepted {
            self.blocks += u64::from(score.block.is_some());
            self.credited_work += score.credit.work;
        }
        device.info.label.clone()
    }

    pub fn snapshot(&self, now: Instant) -> Snapshot {
        let end = self.ended.unwrap_or(now);
        let devices: Vec<_> = self.devices.iter().map(|device| device.snapshot(now, end)).collect();
        let total = |count: fn(&Counts) -> u64| devices.iter().map(|d| count(&d.counts)).sum();
        let mut results_by_grade = BTreeMap::new();
        for (&grade, count) in devices.iter().flat_map(|device| &device.results_by_grade) {
            *results_by_grade.entry(grade).or_default() += count;
        }
        let block_rate =
            |device: &DeviceStats| Some(device.average_rate(end) * device.basis?.blocks_per_amount);
        let blocks_per_second: f64 = self.devices.iter().filter_map(block_rate).sum();
        let first_launch = self.devices.iter().filter_map(|device| Some(device.active?.0)).min();
        Snapshot {
            credited_rate: (self.unit == HASH_RATE)
                .then(|| per_second(self.credited_work, end - first_launch.unwrap_or(end))),
            servers: self.servers.clone(),
            figures: self.figures.clone(),
            faults: self.faults.values().cloned().collect(),
            seconds_per_block: (blocks_per_second > 0.0).then(|| blocks_per_second.recip()),
            grades: self.grading.map(|wording| Grades { wording, counts: results_by_grade }),
            unit: self.unit,
            seconds: (end - self.began).as_secs_f64(),
            rate: devices.iter().map(|device| device.rate).sum(),
            average_rate: devices.iter().map(|device| device.average_rate).sum(),
            counts: Counts {
                accepted: total(|counts| counts.accepted),
                rejected: total(|counts| counts.rejected),
                stale: total(|counts| counts.stale),
                hardware_errors: total(|counts| counts.hardware_errors),
                accepted_difficulty: devices
                    .iter()
                    .map(|device| device.counts.accepted_difficulty)
                    .sum(),
            },
            blocks: self.blocks,
            best_share: self.best_share,
            paused: self.is_paused,
            devices: (devices.into_iter().zip(&self.devices))
                .filter_map(|(snapshot, device)| (!device.is_removed).then_some(snapshot))
                .collect(),
        }
    }
}

impl DeviceStats {
    /// Returns the device's label.
    pub fn count_hardware_error(&mut self) -> String {
        self.counts.hardware_errors += 1;
        self.info.label.clone()
    }

    /// Records a finished launch. Returns a warning the first time that the device loses work.
    pub fn record(&mut self, progress: &Progress, now: Instant) -> Option<String> {
        let first = self.active.map_or(progress.started, |(first, _)| first.min(progress.started));
        self.active = Some((first, now));
        let WorkDone { amount, results, basis, counts } = &progress.work_done;
        if basis.zip(self.basis).is_some_and(|(new, old)| new.grade != old.grade) {
            self.origin = None;
            self.samples.clear();
        }
        self.basis = basis.or(self.basis);
        let origin = self.origin.get_or_insert((progress.started, self.searched));
        // Another thread's launch may have started sooner.
        origin.0 = origin.0.min(progress.started);
        if self.samples.is_empty() {
            self.samples.push_back(*origin);
        }
        self.searched += amount;
        counts.iter().for_each(|(name, count)| *self.steps.entry(name).or_default() += count);
        progress
            .grades
            .iter()
            .for_each(|&grade| *self.results_by_grade.entry(grade).or_default() += 1);
        self.checked += progress.checked;
        self.expected += results;
        self.slowest_job_switch =
            self.slowest_job_switch.max(progress.job_switch.unwrap_or_default());
        if self.samples.back().is_some_and(|&(at, _)| now - at >= SAMPLE_SPACING) {
            self.samples.push_back((now, self.searched));
        }
        while self.samples.get(1).is_some_and(|&(at, _)| now - at >= RATE_WINDOW) {
            self.samples.pop_front();
        }

        if self.warned_short || !falls_short(self.checked, self.expected) {
            return None;
        }
        self.warned_short = true;
        Some(format!(
            "{} is losing work: {} checked results where {:.0} were expected",
            self.info.label, self.checked, self.expected
        ))
    }

    pub fn state(&self) -> DeviceState {
        use DeviceState::{Degraded, Failed, Hot, Hung, Paused, Ready, Starting};
        let has = |state| self.workers.contains(&state);
        let signs = [
            (has(Hung), Hung),
            (self.workers.iter().all(|&state| state == Failed), Failed),
            (!self.faults.is_empty(), Degraded),
            (has(Starting), Starting),
            (self.is_hot, Hot),
            (self.is_paused, Paused),
        ];
        signs.into_iter().find(|&(holds, _)| holds).map_or(Ready, |(_, state)| state)
    }

    fn recent_rate(&self, now: Instant) -> f64 {
        let before_window = self.samples.iter().rev().find(|&&(at, _)| now - at >= RATE_WINDOW);
        match (before_window.or(self.samples.front()), self.active) {
            (Some(&(at, searched)), Some((_, last))) if now - last < RATE_WINDOW => {
                per_second(self.searched - searched, (now - at).min(RATE_WINDOW + SAMPLE_SPACING))
            }
            _ => 0.0,
        }
    }

    /// The average rate up to `end`, or to the end of the last launch if that is later.
    fn average_rate(&self, end: Instant) -> f64 {
        self.origin.zip(self.active).map_or(0.0, |((since, searched), (_, last))| {
            per_second(self.searched - searched, end.max(last) - since)
        })
    }

    fn snapshot(&self, now: Instant, end: Instant) -> DeviceSnapshot {
        let (first, last) = self.active.unwrap_or((now, now));
        let is_working = self.workers.contains(&DeviceState::Ready)
            && !self.is_paused
            && !self.is_hot
            && !self.is_removed;
        let rate = if is_working { self.recent_rate(now) } else { 0.0 };
        DeviceSnapshot {
            device: self.info.label.clone(),
            name: self.info.name.clone(),
            state: self.state(),
            rate,
            restarts: self.restarts,
            pci: self.info.pci.clone(),
            sensors: self.sensors,
            per_joule: self.sensors.power.filter(|&watts| watts > 0.0).map(|watts| rate / watts),
            figures: self.figures.clone(),
            faults: self.faults.values().cloned().collect(),
            average_rate: self.average_rate(end),
            searched: self.searched,
            counts: self.counts,
            measurements: self.measurements.clone(),
            step_rates: self
                .steps
                .iter()
                .map(|(&name, &count)| (name, per_second(count as f64, last - first)))
                .collect(),
            results_by_grade: self.results_by_grade.clone(),
            checked: self.checked,
            expected: self.expected,
            slowest_job_switch_ms: self.slowest_job_switch.as_secs_f64() * 1e3,
            sustained_rate: self.average_rate(last),
        }
    }
}

fn per_second(amount: f64, span: Duration) -> f64 {
    if span.is_zero() { 0.0 } else { amount / span.as_secs_f64() }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One device, and a clock in milliseconds.
    struct Timeline(Stats);

    impl Timeline {
        fn new() -> Self {
            let mut stats = Stats::new(Instant::now());
            stats.add_device(&DeviceInfo::new("gpu0", "card"));
            stats.device(0).workers[0] = DeviceState::Ready;
            Self(stats)
        }

        fn at(&self, millis: u64) -> Instant {
            self.0.began + Duration::from_millis(millis)
        }

        /// Fills the span with launches of 10 ms.
        fn mine(&mut self, span: std::ops::Range<u64>, amount: f64, basis: Option<RateBasis>) {
            for millis in span.step_by(10) {
                let started = self.at(millis);
                let ended = self.at(millis + 10);
                let work_done = WorkDone { amount, results: 1.0, basis, counts: Vec::new() };
                let progress = Progress {
                    started,
                    work_done,
                    checked: 1,
                    grades: Vec::new(),
                    job_switch: None,
                };
                assert_eq!(self.0.device(0).record(&progress, ended), None);
            }
        }

        fn snapshot(&self, millis: u64) -> Snapshot {
            self.0.snapshot(self.at(millis))
        }

        fn rates(&self, millis: u64) -> (f64, f64) {
            let snapshot = self.snapshot(millis);
            (snapshot.rate.round(), snapshot.average_rate.round())
        }
    }

    #[test]
    fn a_silent_device_falls_to_zero_and_its_average_decays() {
        let mut timeline = Timeline::new();
        timeline.mine(0..30_000, 10.0, None);
        assert_eq!(timeline.rates(30_000), (1000.0, 1000.0));
        assert_eq!(timeline.rates(35_000).0, 500.0);
        assert_eq!(timeline.rates(60_000), (0.0, 500.0));
    }

    #[test]
    fn the_last_average_covers_the_launches_in_flight_and_no_more() {
        let mut timeline = Timeline::new();
        timeline.0.ended = Some(timeline.at(1000));
        timeline.mine(0..1020, 10.0, None);
        assert_eq!(timeline.snapshot(60_000).seconds, 1.0);
        assert_eq!(timeline.rates(60_000), (0.0, 1000.0));
    }

    #[test]
    fn rates_start_afresh_at_another_grade_and_the_wait_is_for_the_last_target() {
        let mut timeline = Timeline::new();
        let basis = |grade, blocks_per_amount| Some(RateBasis { grade, blocks_per_amount });
        timeline.mine(0..1000, 1e9, basis(2, 1.0));
        timeline.mine(1000..2000, 10.0, basis(8, 1e-3));
        assert_eq!(timeline.rates(2000), (1000.0, 1000.0));
        assert_eq!(timeline.snapshot(2000).seconds_per_block.unwrap().round(), 1.0);

        timeline.mine(2000..3000, 0.0, None);
        timeline.mine(3000..4000, 20.0, basis(8, 1e-4));
        assert_eq!(timeline.rates(4000), (1000.0, 1000.0));
        assert_eq!(timeline.snapshot(4000).seconds_per_block.unwrap().round(), 10.0);
        assert_eq!(timeline.snapshot(4000).devices[0].searched, 1e11 + 3000.0);
    }
}
