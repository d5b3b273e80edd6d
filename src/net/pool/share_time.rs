//! Tells the user how often to expect a share, and notices a difficulty that is meant for a far
//! faster miner. Pools retarget only on shares, so they would never lower it by themselves.

use std::time::{Duration, Instant};

use super::dialect::Dialect;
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

    /// Gives the dialect the rig's rate, and has it ask for easier shares if they are too rare.
    pub fn check(&mut self, dialect: &mut impl Dialect, reporter: &Reporter, now: Instant) {
        let snapshot = reporter.snapshot();
        let is_starting =
            snapshot.devices.iter().any(|device| device.state == DeviceState::Starting);
        self.due = Some(now + CHECK_DELAY);
        if is_starting || snapshot.rate <= 0.0 {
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
