//! Counts and rates. A rate is finished work over wall time, so a silent device falls to zero.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use super::snapshot::{Counts, Sensors, ServerSnapshot, falls_short};
use super::{Aim, DeviceSnapshot, DeviceState, Score, Snapshot, Verdict, Worth};

const HASH_RATE: &str = "H/s";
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

pub struct Stats {
    pub unit: &'static str,
    began: Instant,
    /// When mining was told to stop. The averages then wait only for the launches in flight.
    pub ended: Option<Instant>,
    devices: Vec<DeviceStats>,
    blocks: u64,
    best_share: f64,
    credited_work: f64,
    /// By rank.
    pub servers: Vec<ServerSnapshot>,
}

#[derive(Default)]
pub struct DeviceStats {
    pub label: String,
    pub name: String,
    pub figures: BTreeMap<&'static str, f64>,
    steps: BTreeMap<&'static str, u64>,
    results_by_length: BTreeMap<u32, u64>,
    /// That of its last launch.
    aim: Option<Aim>,
    pub pci: Option<String>,
    pub sensors: Sensors,
    pub facts: BTreeMap<&'static str, f64>,
    pub is_paused: bool,
    pub is_hot: bool,
    pub restarts: u64,
    /// By thread.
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
            began: now,
            ended: None,
            devices: Vec::new(),
            blocks: 0,
            best_share: 0.0,
            credited_work: 0.0,
            servers: Vec::new(),
        }
    }

    pub fn add_device(&mut self, label: &str, name: &str, threads: usize) -> usize {
        let (label, name, workers) =
            (label.into(), name.into(), vec![DeviceState::Starting; threads]);
        self.devices.push(DeviceStats { label, name, workers, ..DeviceStats::default() });
        self.devices.len() - 1
    }

    pub fn device(&mut self, id: usize) -> &mut DeviceStats {
        &mut self.devices[id]
    }

    pub fn states(&self) -> Vec<DeviceState> {
        self.devices.iter().map(DeviceStats::state).collect()
    }

    /// Returns the device's label.
    pub fn count_share(
        &mut self,
        device: usize,
        server: Option<usize>,
        score: &Score,
        verdict: &Verdict,
    ) -> String {
        let device = &mut self.devices[device];
        self.best_share = self.best_share.max(score.difficulty);
        device.counts.add(verdict, score.credit.difficulty);
        if let Some(server) = server.and_then(|rank| self.servers.get_mut(rank)) {
            server.counts.add(verdict, score.credit.difficulty);
        }
        if *verdict == Verdict::Accepted {
            self.blocks += u64::from(score.block.is_some());
            self.credited_work += score.credit.work;
        }
        device.label.clone()
    }

    pub fn snapshot(&self, now: Instant) -> Snapshot {
        let end = self.ended.unwrap_or(now);
        let devices: Vec<_> = self.devices.iter().map(|device| device.snapshot(now, end)).collect();
        let total = |count: fn(&Counts) -> u64| devices.iter().map(|d| count(&d.counts)).sum();
        let mut results_by_length = BTreeMap::new();
        for (&length, count) in devices.iter().flat_map(|device| &device.results_by_length) {
            *results_by_length.entry(length).or_default() += count;
        }
        let block_rate =
            |device: &DeviceStats| Some(device.average_rate(end) * device.aim?.blocks_per_amount);
        let blocks_per_second: f64 = self.devices.iter().filter_map(block_rate).sum();
        let first_launch = self.devices.iter().filter_map(|device| Some(device.active?.0)).min();
        Snapshot {
            credited_rate: (self.unit == HASH_RATE)
                .then(|| per_second(self.credited_work, end - first_launch.unwrap_or(end))),
            servers: self.servers.clone(),
            seconds_per_block: (blocks_per_second > 0.0).then(|| blocks_per_second.recip()),
            results_by_length,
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
            devices,
        }
    }
}

impl DeviceStats {
    /// Returns the device's label.
    pub fn count_hardware_error(&mut self) -> String {
        self.counts.hardware_errors += 1;
        self.label.clone()
    }

    /// Returns a warning the first time that the device is seen to lose work.
    pub fn record(&mut self, progress: &Progress, now: Instant) -> Option<String> {
        let first = self.active.map_or(progress.started, |(first, _)| first.min(progress.started));
        self.active = Some((first, now));
        let Worth { amount, results, aim, counts } = &progress.worth;
        if aim.zip(self.aim).is_some_and(|(new, old)| new.length != old.length) {
            self.origin = None;
            self.samples.clear();
        }
        self.aim = aim.or(self.aim);
        let origin = self.origin.get_or_insert((progress.started, self.searched));
        // Another thread's launch may have started sooner.
        origin.0 = origin.0.min(progress.started);
        if self.samples.is_empty() {
            self.samples.push_back(*origin);
        }
        self.searched += amount;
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

    pub fn state(&self) -> DeviceState {
        use DeviceState::{Failed, Hot, Hung, Paused, Ready, Starting};
        let has = |state| self.workers.contains(&state);
        let signs = [
            (has(Hung), Hung),
            (self.workers.iter().all(|&state| state == Failed), Failed),
            (has(Starting), Starting),
            (self.is_hot, Hot),
            (self.is_paused, Paused),
        ];
        signs.into_iter().find(|&(holds, _)| holds).map_or(Ready, |(_, state)| state)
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

    /// Up to `end`, or to the end of the last launch if that is later.
    fn average_rate(&self, end: Instant) -> f64 {
        self.origin.zip(self.active).map_or(0.0, |((since, searched), (_, last))| {
            per_second(self.searched - searched, end.max(last) - since)
        })
    }

    fn snapshot(&self, now: Instant, end: Instant) -> DeviceSnapshot {
        let (first, last) = self.active.unwrap_or((now, now));
        let is_working =
            self.workers.contains(&DeviceState::Ready) && !self.is_paused && !self.is_hot;
        let rate = if is_working { self.recent_rate(now) } else { 0.0 };
        DeviceSnapshot {
            device: self.label.clone(),
            name: self.name.clone(),
            state: self.state(),
            rate,
            restarts: self.restarts,
            pci: self.pci.clone(),
            sensors: self.sensors,
            per_joule: self.sensors.power.filter(|&watts| watts > 0.0).map(|watts| rate / watts),
            facts: self.facts.clone(),
            average_rate: self.average_rate(end),
            searched: self.searched,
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
            stats.add_device("gpu0", "card", 1);
            stats.device(0).workers[0] = DeviceState::Ready;
            Self(stats)
        }

        fn at(&self, millis: u64) -> Instant {
            self.0.began + Duration::from_millis(millis)
        }

        /// Fills the span with launches of 10 ms.
        fn mine(&mut self, span: std::ops::Range<u64>, amount: f64, aim: Option<Aim>) {
            for millis in span.step_by(10) {
                let (started, ended) = (self.at(millis), self.at(millis + 10));
                let worth = Worth { amount, results: 1.0, aim, counts: Vec::new() };
                let progress =
                    Progress { started, worth, checked: 1, lengths: Vec::new(), job_switch: None };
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
    fn rates_start_afresh_at_another_length_and_the_wait_is_for_the_last_target() {
        let mut timeline = Timeline::new();
        let aim = |length, blocks_per_amount| Some(Aim { length, blocks_per_amount });
        timeline.mine(0..1000, 1e9, aim(2, 1.0));
        timeline.mine(1000..2000, 10.0, aim(8, 1e-3));
        assert_eq!(timeline.rates(2000), (1000.0, 1000.0));
        assert_eq!(timeline.snapshot(2000).seconds_per_block.unwrap().round(), 1.0);

        timeline.mine(2000..3000, 0.0, None);
        timeline.mine(3000..4000, 20.0, aim(8, 1e-4));
        assert_eq!(timeline.rates(4000), (1000.0, 1000.0));
        assert_eq!(timeline.snapshot(4000).seconds_per_block.unwrap().round(), 10.0);
        assert_eq!(timeline.snapshot(4000).devices[0].searched, 1e11 + 3000.0);
    }
}
