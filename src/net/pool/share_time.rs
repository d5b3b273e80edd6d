//! Tells the user how often to expect a share, and notices a difficulty that is meant for a far
//! faster miner. Pools retarget only on shares, so they would never lower it by themselves.

use std::time::{Duration, Instant};

use super::dialect::Dialect;
use crate::engine::{DeviceState, RATE_WINDOW, Reporter};
use crate::util::units;

/// Lets the rate settle, and the pool answer a suggestion.
const CHECK_DELAY: Duration = Duration::from_secs(3);
/// The rate is an average, which takes this long to forget a rest.
const RECOVERY: Duration = RATE_WINDOW.saturating_add(CHECK_DELAY);
const MAX_SECONDS: f64 = 120.0;
const WANTED_SECONDS: f64 = 15.0;
const MAX_SUGGESTIONS: u32 = 2;
/// The time is logged again once it has changed by this factor.
const NOTABLE_CHANGE: f64 = 4.0;

/// One for each connection.
#[derive(Default)]
pub struct ShareTime {
    due: Option<Instant>,
    logged_seconds: Option<f64>,
    suggestions: u32,
    steadiness: Steadiness,
}

impl ShareTime {
    pub fn note_job(&mut self, now: Instant) {
        self.due.get_or_insert(now + CHECK_DELAY);
    }

    /// When to call [`Self::check`].
    pub fn due(&self) -> Option<Instant> {
        self.due
    }

    /// Gives the dialect the rig's rate, and has it ask for easier shares if they are too rare.
    pub fn check(&mut self, dialect: &mut impl Dialect, reporter: &Reporter, now: Instant) {
        let snapshot = reporter.snapshot();
        let is_starting =
            snapshot.devices.iter().any(|device| device.state == DeviceState::Starting);
        self.due = Some(now + CHECK_DELAY);
        let is_steady = self.steadiness.note(snapshot.rate, snapshot.paused, now);
        if is_starting || !is_steady {
            return;
        }
        dialect.note_rate(snapshot.rate, now);
        let seconds = dialect.work_per_share() / snapshot.rate;
        let is_news = |logged: f64| seconds.max(logged) > NOTABLE_CHANGE * seconds.min(logged);
        if seconds > 0.0 && self.logged_seconds.is_none_or(is_news) {
            self.logged_seconds = Some(seconds);
            let rate = units::rate(snapshot.rate, snapshot.unit);
            reporter.note(format!("at {rate}, expect a share every {}", units::duration(seconds)));
        }
        if seconds > MAX_SECONDS && self.suggestions < MAX_SUGGESTIONS {
            self.suggestions += 1;
            dialect.ask_for_easier(WANTED_SECONDS * snapshot.rate, now);
        } else {
            self.due = None;
        }
    }
}

/// Tells the rig's true rate from one that is still rising after a rest.
#[derive(Default)]
struct Steadiness {
    last_rate: f64,
    steady_from: Option<Instant>,
}

impl Steadiness {
    fn note(&mut self, rate: f64, is_paused: bool, now: Instant) -> bool {
        let has_fallen = rate < std::mem::replace(&mut self.last_rate, rate) / 2.0;
        if is_paused || has_fallen {
            self.steady_from = Some(now + RECOVERY);
        }
        rate > 0.0 && self.steady_from.is_none_or(|time| now >= time)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_counts_only_once_a_rest_has_left_the_average() {
        let steady_rates = |readings: &[(f64, bool)]| {
            let mut steadiness = Steadiness::default();
            let began = Instant::now();
            let note = |(nth, &(rate, is_paused))| {
                steadiness.note(rate, is_paused, began + CHECK_DELAY * nth).then_some(rate)
            };
            Vec::from_iter((0..).zip(readings).filter_map(note))
        };
        let rising = [0.1, 3.1, 6.1, 9.1, 10.0, 10.0].map(|rate| (rate, false));
        assert_eq!(steady_rates(&[&[(0.0, true)], &rising[..]].concat()), [10.0; 2]);
        assert_eq!(steady_rates(&[&[(10.0, false)], &rising[..]].concat()), [10.0; 2]);
        assert_eq!(steady_rates(&[(2.0, false), (9.0, false)]), [2.0, 9.0]);
    }
}
