//! Sizes a worker's launches to a time, and its near misses to what it can afford to check.

use std::time::Duration;

use super::LaunchLimits;

/// The results that a launch is expected to find at most. Result buffers hold about four times this.
const MAX_RESULTS: f64 = 64.0;
const MAX_NEAR_MISSES_PER_LAUNCH: f64 = 32.0;
const NEAR_MISSES_PER_SECOND: (f64, f64) = (1.0, 1000.0);
/// Small launches tell little about a device's speed, so they grow in steps.
const MAX_GROWTH: u64 = 4;
/// Windows resets a card that is busy with one launch for 2 s.
pub const MAX_GPU_LAUNCH: Duration = Duration::from_millis(250);
/// The same bound, where the user has asked for large launches.
const MAX_CHOSEN_GPU_LAUNCH: Duration = Duration::from_secs(1);
/// A GPU of unknown speed starts at this part of its granule, and no launch is cut to less.
pub const SMALLEST_PART: u64 = 64;
/// The weight that earlier measurements keep when a new one is added.
const MEMORY: f64 = 0.75;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pace {
    pub launch_time: Duration,
    /// A launch size that overrides `launch_time`.
    pub fixed_size: Option<u64>,
    /// The share of the worker's time that checking near misses may take.
    pub check_budget: f64,
    /// Whether launches may be less than a granule, to stay within [`MAX_GPU_LAUNCH`].
    pub is_gpu: bool,
}

pub struct Pacer {
    pace: Pace,
    limits: LaunchLimits,
    /// A cap on the launch size. It falls when results overflow, and recovers as launches succeed.
    ceiling: u64,
    /// What the next launch may grow from.
    last_size: u64,
    last_count: u64,
    searching: Rate,
    checking: Rate,
}

impl Pacer {
    pub fn new(pace: Pace, limits: LaunchLimits) -> Self {
        Self {
            pace,
            limits,
            ceiling: limits.largest,
            last_size: 0,
            last_count: 0,
            searching: Rate::default(),
            checking: Rate::default(),
        }
    }

    /// The odds per index at which the device should report near misses.
    pub fn near_miss_odds(&self) -> f64 {
        let Some(speed) = self.searching.per_second() else { return 0.0 };
        let (fewest, most) = NEAR_MISSES_PER_SECOND;
        // Until a check has been timed, ask for about one in every launch.
        let affordable = self
            .checking
            .per_second()
            .map_or(1.0 / self.pace.launch_time.as_secs_f64(), |checks| {
                checks * self.pace.check_budget
            });
        (affordable.clamp(fewest, most) / speed)
            .min(MAX_NEAR_MISSES_PER_LAUNCH / self.paced_size() as f64)
    }

    /// The size of the next launch, if each index is reported with these odds.
    pub fn size(&self, odds: f64) -> u64 {
        self.paced_size().min((MAX_RESULTS / odds) as u64).min(self.ceiling).max(1)
    }

    fn paced_size(&self) -> u64 {
        let Pace { launch_time, fixed_size, is_gpu, .. } = self.pace;
        let size = match (fixed_size, is_gpu) {
            (Some(size), true) => size.min(self.timed_size(MAX_CHOSEN_GPU_LAUNCH)),
            (Some(size), false) => size,
            (None, true) => self.timed_size(launch_time.min(MAX_CHOSEN_GPU_LAUNCH)),
            (None, false) => self.timed_size(launch_time),
        };
        size.min(self.limits.largest)
    }

    /// Whole granules, unless even one would take a GPU too long.
    fn timed_size(&self, time: Duration) -> u64 {
        let speed = self.searching.per_second().unwrap_or(0.0);
        let size_for =
            |time: Duration| ((speed * time.as_secs_f64()) as u64).min(MAX_GROWTH * self.last_size);
        let granule = self.limits.granule;
        match size_for(time) / granule {
            0 if self.pace.is_gpu => {
                size_for(time.max(MAX_GPU_LAUNCH)).clamp(granule.div_ceil(SMALLEST_PART), granule)
            }
            granules => granules.max(1) * granule,
        }
    }

    /// A launch `took` the time since the last one ended, and was `in_flight` since it was queued.
    pub fn searched(&mut self, count: u64, took: Duration, in_flight: Duration) {
        // Two launches may end together, and the later then looks instant. It gets its share of their time.
        let share = count as f64 / (count + std::mem::replace(&mut self.last_count, count)) as f64;
        self.searching.add(count as f64, took.max(in_flight.mul_f64(share)));
        // Decay slowly, since one launch may be short only because it reached the end of a row.
        self.last_size = count.max(self.last_size / 2);
        self.ceiling = self.ceiling.saturating_add(self.ceiling / 8 + 1);
    }

    pub fn checked(&mut self, took: Duration) {
        self.checking.add(1.0, took);
    }

    pub fn overflowed(&mut self, count: u64) {
        self.ceiling = count / 2;
    }
}

/// A recent rate. Amount and time fade separately, so that launches which end in pairs even out.
#[derive(Default)]
struct Rate {
    amount: f64,
    seconds: f64,
    last_was_outlier: bool,
}

impl Rate {
    fn add(&mut self, amount: f64, took: Duration) {
        let seconds = took.as_secs_f64();
        // A measurement over twice as long as the history means that the speed has changed. Restart
        // the average from it, and again from the next, in case it was only a stall.
        let is_outlier = seconds > 2.0 * self.seconds;
        let memory = if is_outlier || self.last_was_outlier { 0.0 } else { MEMORY };
        self.amount = self.amount * memory + amount;
        self.seconds = self.seconds * memory + seconds;
        self.last_was_outlier = is_outlier;
    }

    fn per_second(&self) -> Option<f64> {
        (self.seconds > 0.0).then(|| self.amount / self.seconds)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIMITS: LaunchLimits = LaunchLimits { depth: 2, granule: 256, largest: 1 << 31 };
    const PACE: Pace = Pace {
        launch_time: Duration::from_millis(20),
        fixed_size: None,
        check_budget: 0.01,
        is_gpu: true,
    };

    fn run_alone(pacer: &mut Pacer, size: u64, seconds: f64) {
        let took = Duration::from_secs_f64(seconds);
        pacer.searched(size, took, took);
    }

    /// Runs a device with 100 microseconds of overhead a launch, and returns its last launch time.
    fn settle(pacer: &mut Pacer, speed: f64) -> f64 {
        let mut seconds = 0.0;
        for _ in 0..30 {
            let size = pacer.size(0.0);
            seconds = 1e-4 + size as f64 / speed;
            run_alone(pacer, size, seconds);
        }
        seconds
    }

    #[test]
    fn launches_follow_the_devices_speed_up_and_down() {
        let mut pacer = Pacer::new(PACE, LIMITS);
        for speed in [8e9, 1e6, 3e7] {
            let seconds = settle(&mut pacer, speed);
            assert!((0.015..0.025).contains(&seconds), "{seconds} s at {speed}");
        }
    }

    #[test]
    fn launches_that_end_in_pairs_keep_to_their_time_after_a_stall() {
        let speed = 1e7;
        for (millis, stall) in [(20, 0.0), (20, 0.5), (1000, 0.0), (1000, 60.0)] {
            let launch_time = Duration::from_millis(millis);
            let mut pacer = Pacer::new(Pace { launch_time, ..PACE }, LIMITS);
            let part_of_launch_time = |size: u64| size as f64 / speed / launch_time.as_secs_f64();
            let mut sizes = [pacer.size(0.0); 2];
            for pair in 0..100 {
                let seconds = sizes.iter().sum::<u64>() as f64 / speed;
                let in_flight = Duration::from_secs_f64(seconds + f64::from(pair == 30) * stall);
                for (size, took) in sizes.iter_mut().zip([in_flight, Duration::from_micros(10)]) {
                    pacer.searched(*size, took, in_flight);
                    *size = pacer.size(0.0);
                    assert!(part_of_launch_time(*size) < 1.01, "{size} after pair {pair}");
                }
            }
            assert!(sizes.iter().all(|&size| part_of_launch_time(size) > 0.5), "{sizes:?}");
        }
    }

    #[test]
    fn a_slow_card_gets_part_of_a_granule_and_a_fast_one_all_of_it() {
        let limits = LaunchLimits { granule: 100_000, largest: 100_000, ..LIMITS };
        for (speed, settled) in [(10_000.0, 2_000..=2_500), (2e6, 100_000..=100_000)] {
            let mut pacer = Pacer::new(PACE, limits);
            for _ in 0..30 {
                let size = pacer.size(0.0);
                // However few the hashes, each is one long chain of reads.
                let seconds = (size as f64 / speed).max(0.04);
                assert!(seconds <= 0.251, "{seconds} s at {speed}");
                run_alone(&mut pacer, size, seconds);
            }
            assert!(settled.contains(&pacer.size(0.0)), "{} at {speed}", pacer.size(0.0));
        }
    }

    #[test]
    fn no_setting_keeps_a_card_busy_until_windows_resets_it() {
        let launch_time = Duration::from_secs(2);
        for pace in [Pace { fixed_size: Some(1 << 25), ..PACE }, Pace { launch_time, ..PACE }] {
            let mut pacer = Pacer::new(pace, LIMITS);
            let mut seconds = 0.0;
            for _ in 0..30 {
                let size = pacer.size(0.0);
                seconds = size as f64 / 1e7;
                assert!(seconds <= 1.0, "{seconds} s");
                run_alone(&mut pacer, size, seconds);
            }
            assert!(seconds > 0.99, "{seconds} s");
        }
    }

    #[test]
    fn a_fixed_size_holds_on_a_fast_card_and_gives_way_to_an_easy_target() {
        let mut pacer = Pacer::new(Pace { fixed_size: Some(1 << 20), ..PACE }, LIMITS);
        settle(&mut pacer, 8e9);
        assert_eq!(pacer.size(pacer.near_miss_odds()), 1 << 20);
        assert_eq!(pacer.size(0.5), 128);
    }

    #[test]
    fn a_costly_check_gets_fewer_near_misses() {
        let mut pacer = Pacer::new(PACE, LIMITS);
        settle(&mut pacer, 1e7);
        pacer.checked(Duration::from_millis(1));
        let per_second = pacer.near_miss_odds() * 1e7;
        assert!((9.0..11.0).contains(&per_second), "{per_second}");
    }
}
