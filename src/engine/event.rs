//! What happens in a run, and the handle through which it is counted and announced.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use serde::Serialize;
use tokio::sync::watch;

use super::stats::{Progress, Stats};
use super::{Caption, DeviceState, Score, Snapshot};

/// With `--json` each of these is a line of output, so names here are a public interface.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    Note {
        text: String,
    },
    Warning {
        text: String,
    },
    DeviceReady {
        device: String,
        name: String,
        method: String,
    },
    DeviceFailed {
        device: String,
        error: String,
    },
    HardwareError {
        device: String,
        reason: String,
    },
    Connected {
        server: String,
    },
    Disconnected {
        server: String,
        reason: String,
        retry_seconds: f64,
    },
    Job {
        id: String,
        difficulty: f64,
        clean: bool,
    },
    Message {
        text: String,
    },
    Share {
        device: String,
        #[serde(flatten)]
        verdict: Verdict,
        difficulty: f64,
        hash: String,
        block: Option<String>,
        #[serde(flatten)]
        caption: Caption,
    },
    Wire {
        server: String,
        direction: Direction,
        text: String,
    },
    Status(Snapshot),
    Summary(Snapshot),
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "verdict", content = "reason", rename_all = "snake_case")]
pub enum Verdict {
    Accepted,
    Rejected(String),
    /// Right, but too late.
    Stale(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Direction {
    Sent,
    Received,
}

/// Keeps the statistics and passes events on. Clones share both.
#[derive(Clone)]
pub struct Reporter(Arc<Shared>);

struct Shared {
    stats: Mutex<Stats>,
    states: watch::Sender<Vec<DeviceState>>,
    listener: Box<dyn Fn(Event) + Send + Sync>,
}

impl Reporter {
    /// `listener` is called on workers' and network threads, and must not block.
    pub fn new(listener: impl Fn(Event) + Send + Sync + 'static) -> Self {
        Self(Arc::new(Shared {
            stats: Mutex::new(Stats::new(Instant::now())),
            states: watch::Sender::default(),
            listener: Box::new(listener),
        }))
    }

    pub fn announce(&self, event: Event) {
        (self.0.listener)(event);
    }

    pub fn note(&self, text: impl Into<String>) {
        self.announce(Event::Note { text: text.into() });
    }

    pub fn warn(&self, text: impl Into<String>) {
        self.announce(Event::Warning { text: text.into() });
    }

    /// What rates are in, if not H/s.
    pub fn set_unit(&self, unit: &'static str) {
        self.0.stats.lock().unit = unit;
    }

    pub fn snapshot(&self) -> Snapshot {
        self.0.stats.lock().snapshot(Instant::now())
    }

    pub(super) fn add_device(&self, label: &str, name: &str, threads: usize) -> usize {
        self.change_state(|stats| stats.add_device(label, name, threads))
    }

    pub(super) fn worker_ready(&self, device: usize, method: String) {
        self.change_state(|stats| {
            let device = stats.device(device);
            if device.worker_opened() {
                let (device, name) = (device.label.clone(), device.name.clone());
                self.announce(Event::DeviceReady { device, name, method });
            }
        });
    }

    pub(super) fn worker_failed(&self, device: usize, error: &anyhow::Error) {
        self.change_state(|stats| {
            let device = stats.device(device);
            device.worker_failed();
            let (device, error) = (device.label.clone(), format!("{error:#}"));
            self.announce(Event::DeviceFailed { device, error });
        });
    }

    pub(super) fn device_note(&self, device: usize, text: &str) {
        let label = self.0.stats.lock().device(device).label.clone();
        self.note(format!("{label}: {text}"));
    }

    pub(super) fn figure(&self, device: usize, name: &'static str, value: f64) {
        let mut stats = self.0.stats.lock();
        let largest = stats.device(device).figures.entry(name).or_default();
        *largest = value.max(*largest);
    }

    pub(super) fn progress(&self, device: usize, progress: &Progress) {
        let warning = self.0.stats.lock().device(device).record(progress, Instant::now());
        warning.into_iter().for_each(|text| self.warn(text));
    }

    pub(super) fn hardware_error(&self, device: usize, reason: String) {
        let device = self.0.stats.lock().device(device).count_hardware_error();
        self.announce(Event::HardwareError { device, reason });
    }

    pub(super) fn share(&self, device: usize, score: &Score, verdict: Verdict) {
        let device = self.0.stats.lock().count_share(device, score, &verdict);
        let (difficulty, hash) = (score.difficulty, hex::encode(score.hash));
        self.announce(Event::Share {
            device,
            verdict,
            difficulty,
            hash,
            block: score.block.clone(),
            caption: score.caption.clone(),
        });
    }

    /// Waits until `holds` is true of the devices' states.
    pub(super) async fn until(&self, holds: impl Fn(&[DeviceState]) -> bool) {
        // Waiting fails only without a sender, and this holds one.
        let _ = self.0.states.subscribe().wait_for(|states| holds(states)).await;
    }

    fn change_state<T>(&self, change: impl FnOnce(&mut Stats) -> T) -> T {
        let mut stats = self.0.stats.lock();
        let result = change(&mut stats);
        self.0.states.send_replace(stats.states());
        result
    }
}
