//! Tells the user how often to expect a share, and notices a difficulty that is meant for a far
//! faster miner. Pools retarget only on shares, so they would never lower it by themselves.

use std::time::{Duration, Instant};

use crate::engine::{DeviceState, Reporter};
use crate::util::units;

/// Lets the rate settle, and the pool answer a suggestion.
const CHECK_DELAY: Duration = Duration::from_secs(3);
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
}

impl ShareTime {
    pub fn note_job(&mut self, now: Instant) {
        self.due.get_or_insert(now + CHECK_DELAY);
    }

    /// When to call [`Self::check`].
    pub fn due(&self) -> Option<Instant> {
        self.due
    }

    /// Given the hashes that a share takes, returns those to ask the pool for, if any.
    pub fn check(&mut self, work: f64, reporter: &Reporter, now: Instant) -> Option<f64> {
        let snapshot = reporter.snapshot();
        let is_starting =
            snapshot.devices.iter().any(|device| device.state == DeviceState::Starting);
        self.due = Some(now + CHECK_DELAY);
        if is_starting || snapshot.rate <= 0.0 {
            return None;
        }
        let seconds = work / snapshot.rate;
        let is_news = |logged: f64| seconds.max(logged) > NOTABLE_CHANGE * seconds.min(logged);
        if self.logged_seconds.is_none_or(is_news) {
            self.logged_seconds = Some(seconds);
            let rate = units::rate(snapshot.rate, snapshot.unit);
            reporter.note(format!("at {rate}, expect a share every {}", units::duration(seconds)));
        }
        if seconds > MAX_SECONDS && self.suggestions < MAX_SUGGESTIONS {
            self.suggestions += 1;
            return Some(WANTED_SECONDS * snapshot.rate);
        }
        self.due = None;
        None
    }
}
