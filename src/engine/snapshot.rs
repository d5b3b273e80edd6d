//! The state of a run at one moment. Every monitor reads this, and its names are a public interface.

use std::collections::BTreeMap;

use serde::Serialize;

use super::figure::{self, Figure};
use super::work_done::Grading;

/// What a device is called, and how it is run.
#[derive(Clone, Default, PartialEq)]
pub struct DeviceInfo {
    /// Short and unique, such as `gpu0`.
    pub label: String,
    pub name: String,
    pub pci: Option<String>,
    pub threads: usize,
    pub has_low_priority: bool,
    /// True for a disk, which can come back at any time, so the watchdog never stops retrying it.
    pub is_removable: bool,
}

impl DeviceInfo {
    /// Describes a device with one thread.
    pub fn new(label: impl Into<String>, name: impl Into<String>) -> Self {
        Self { label: label.into(), name: name.into(), threads: 1, ..Self::default() }
    }
}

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
    pub paused: bool,
    /// The expected time to find a block at the current target.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seconds_per_block: Option<f64>,
    #[serde(flatten)]
    pub grades: Option<Grades>,
    /// The hash rate that the accepted shares imply, since the first launch. None if not in H/s.
    pub credited_rate: Option<f64>,
    #[serde(flatten, serialize_with = "figure::serialize")]
    pub figures: Vec<Figure>,
    /// Problems of the miner as a whole. Devices and servers list their own.
    pub faults: Vec<String>,
    pub devices: Vec<DeviceSnapshot>,
    pub servers: Vec<ServerSnapshot>,
}

/// The number of verified results of each grade.
#[derive(Clone, Debug, PartialEq)]
pub struct Grades {
    pub wording: Grading,
    pub counts: BTreeMap<u32, u64>,
}

impl Serialize for Grades {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer
            .collect_map((!self.counts.is_empty()).then_some((self.wording.field, &self.counts)))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct ServerSnapshot {
    /// Stays the same across a reload or a change of order.
    pub id: u64,
    pub server: String,
    pub state: ServerState,
    /// Why the server is down.
    pub reason: Option<String>,
    /// Why work for this server seems to earn nothing. Set until it accepts some again.
    pub fault: Option<String>,
    #[serde(flatten)]
    pub counts: Counts,
    pub jobs: u64,
    pub failures: u64,
    /// The difficulty of the latest job.
    pub difficulty: f64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ServerState {
    #[default]
    Standby,
    Connected,
    /// The server has sent a job.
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
    #[serde(flatten, serialize_with = "figure::serialize")]
    pub figures: Vec<Figure>,
    /// Why the device is degraded.
    pub faults: Vec<String>,
    #[serde(skip)]
    pub searched: f64,
    /// The average rate from the start of the first launch to the end of the last.
    #[serde(skip)]
    pub sustained_rate: f64,
    /// The largest value of each measurement that the searcher recorded, such as `dag_seconds`.
    #[serde(skip)]
    pub measurements: BTreeMap<&'static str, f64>,
    /// The rate of each step that the searcher counts, such as Fermat tests, per second of activity.
    #[serde(skip)]
    pub step_rates: BTreeMap<&'static str, f64>,
    #[serde(skip)]
    pub results_by_grade: BTreeMap<u32, u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Counts {
    pub accepted: u64,
    pub rejected: u64,
    pub stale: u64,
    pub hardware_errors: u64,
    /// The sum of the accepted shares' target difficulties.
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
    /// Paused by the user.
    Paused,
    /// Paused until it has cooled.
    Hot,
    /// The device runs, but has a fault that loses some of its work.
    Degraded,
    Hung,
    Failed,
}

impl DeviceState {
    pub const ALL: [Self; 7] = [
        Self::Starting,
        Self::Ready,
        Self::Paused,
        Self::Hot,
        Self::Degraded,
        Self::Hung,
        Self::Failed,
    ];

    pub fn name(self) -> &'static str {
        ["starting", "ready", "paused", "hot", "degraded", "hung", "failed"][self as usize]
    }

    pub fn is_fault(self) -> bool {
        matches!(self, Self::Degraded | Self::Hung | Self::Failed)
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
