//! The state of a run at one moment. Every monitor reads this, and its names are a public interface.

use std::collections::BTreeMap;

use serde::Serialize;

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
    /// On average, for the present target.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seconds_per_block: Option<f64>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub results_by_length: BTreeMap<u32, u64>,
    /// What the accepted shares stand for, since the first launch. None where shares are not hashes.
    pub credited_rate: Option<f64>,
    pub devices: Vec<DeviceSnapshot>,
    pub servers: Vec<ServerSnapshot>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct ServerSnapshot {
    pub server: String,
    pub state: ServerState,
    /// Why it is down.
    pub reason: Option<String>,
    #[serde(flatten)]
    pub counts: Counts,
    pub jobs: u64,
    pub failures: u64,
    /// Of the latest job.
    pub difficulty: f64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ServerState {
    #[default]
    Standby,
    Connected,
    /// It has given work.
    Active,
    Down,
}

/// In degrees Celsius, watts and percent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Sensors {
    pub temperature: Option<f64>,
    pub power: Option<f64>,
    pub fan: Option<f64>,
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
    pub restarts: u64,
    pub pci: Option<String>,
    #[serde(flatten)]
    pub sensors: Sensors,
    /// The rate over the power.
    pub per_joule: Option<f64>,
    /// What only some kinds of device have, such as a disk's capacity.
    #[serde(flatten)]
    pub facts: BTreeMap<&'static str, f64>,
    #[serde(skip)]
    pub searched: f64,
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
    /// The sum of the difficulties that the accepted shares were asked for at.
    #[serde(skip)]
    pub accepted_difficulty: f64,
}

impl Counts {
    pub(super) fn add(&mut self, verdict: &super::Verdict, difficulty: f64) {
        match verdict {
            super::Verdict::Accepted => {
                self.accepted += 1;
                self.accepted_difficulty += difficulty;
            }
            super::Verdict::Rejected(_) => self.rejected += 1,
            super::Verdict::Stale(_) => self.stale += 1,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum DeviceState {
    Starting,
    Ready,
    /// By the user.
    Paused,
    /// Paused until it has cooled.
    Hot,
    Hung,
    Failed,
}

impl DeviceState {
    pub const ALL: [Self; 6] =
        [Self::Starting, Self::Ready, Self::Paused, Self::Hot, Self::Hung, Self::Failed];

    pub fn name(self) -> &'static str {
        ["starting", "ready", "paused", "hot", "hung", "failed"][self as usize]
    }

    pub fn is_fault(self) -> bool {
        matches!(self, Self::Hung | Self::Failed)
    }
}

impl ServerState {
    pub fn name(self) -> &'static str {
        ["standby", "connected", "active", "down"][self as usize]
    }
}

impl DeviceSnapshot {
    pub fn falls_short(&self) -> bool {
        falls_short(self.checked, self.expected)
    }
}

/// Whether over 3% of the results are missing, and luck does that less than once in a million.
pub(super) fn falls_short(checked: u64, expected: f64) -> bool {
    let checked = checked as f64;
    // The Chernoff bound on a Poisson variable's lower tail is e^-surprise.
    let surprise = expected - checked + checked * (checked.max(1.0) / expected).ln();
    checked < 0.97 * expected && surprise > 1e6_f64.ln()
}

#[cfg(test)]
mod tests {
    use super::*;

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
