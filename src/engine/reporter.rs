//! The handle through which what happens in a run is counted and announced.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use tokio::sync::watch;

use super::stats::{Progress, Stats};
use super::{DeviceState, Event, Score, Sensors, ServerSnapshot, ServerState, Snapshot, Verdict};

/// A server chooses its own words, and they are kept for as long as it is down.
const LONGEST_REASON: usize = 500;

/// Keeps the statistics and passes events on. Clones share both.
#[derive(Clone)]
pub struct Reporter {
    shared: Arc<Shared>,
    /// The rank of the server that it speaks for.
    server: Option<usize>,
}

struct Shared {
    stats: Mutex<Stats>,
    states: watch::Sender<Vec<DeviceState>>,
    listener: Box<dyn Fn(Event) + Send + Sync>,
}

impl Reporter {
    /// `listener` is called on workers' and network threads, and must not block.
    pub fn new(listener: impl Fn(Event) + Send + Sync + 'static) -> Self {
        let shared = Arc::new(Shared {
            stats: Mutex::new(Stats::new(Instant::now())),
            states: watch::Sender::default(),
            listener: Box::new(listener),
        });
        Self { shared, server: None }
    }

    pub(super) fn for_server(&self, rank: usize) -> Self {
        Self { server: Some(rank), ..self.clone() }
    }

    /// Servers are added in order of rank.
    pub fn add_server(&self, name: String) {
        self.shared
            .stats
            .lock()
            .servers
            .push(ServerSnapshot { server: name, ..ServerSnapshot::default() });
    }

    /// For what no event says of this reporter's server.
    pub fn set_server_state(&self, state: ServerState, reason: Option<String>) {
        self.with_server(|server| {
            (server.state, server.reason) =
                (state, reason.map(|text| text.chars().take(LONGEST_REASON).collect()))
        });
    }

    fn with_server(&self, change: impl FnOnce(&mut ServerSnapshot)) {
        if let Some(rank) = self.server {
            self.shared.stats.lock().servers.get_mut(rank).map(change);
        }
    }

    pub fn announce(&self, event: Event) {
        match &event {
            Event::Connected { .. } => self.set_server_state(ServerState::Connected, None),
            Event::Job { difficulty, .. } => self.with_server(|server| {
                (server.state, server.difficulty, server.jobs) =
                    (ServerState::Active, *difficulty, server.jobs + 1);
            }),
            Event::Disconnected { reason, .. } => {
                self.with_server(|server| server.failures += 1);
                self.set_server_state(ServerState::Down, Some(reason.clone()));
            }
            _ => {}
        }
        (self.shared.listener)(event);
    }

    pub fn note(&self, text: impl Into<String>) {
        self.announce(Event::Note { text: text.into() });
    }

    pub fn warn(&self, text: impl Into<String>) {
        self.announce(Event::Warning { text: text.into() });
    }

    /// What rates are in, if not H/s.
    pub fn set_unit(&self, unit: &'static str) {
        self.shared.stats.lock().unit = unit;
    }

    pub fn snapshot(&self) -> Snapshot {
        self.shared.stats.lock().snapshot(Instant::now())
    }

    /// Devices are numbered as in the snapshot.
    pub fn set_sensors(&self, device: usize, sensors: Sensors) {
        self.shared.stats.lock().device(device).sensors = sensors;
    }

    pub fn set_facts(&self, device: usize, facts: &[(&'static str, f64)]) {
        self.shared.stats.lock().device(device).facts.extend(facts.iter().copied());
    }

    pub fn set_hot(&self, device: usize, is_hot: bool) {
        self.change_state(|stats| stats.device(device).is_hot = is_hot);
    }

    pub fn set_paused(&self, is_paused: bool) {
        self.change_state(|stats| {
            (0..stats.states().len()).for_each(|device| stats.device(device).is_paused = is_paused)
        });
    }

    pub(super) fn end(&self) {
        self.shared.stats.lock().ended.get_or_insert_with(Instant::now);
    }

    pub(super) fn must_rest(&self, device: usize) -> bool {
        let mut stats = self.shared.stats.lock();
        stats.device(device).is_paused || stats.device(device).is_hot
    }

    pub(super) fn add_device(
        &self,
        label: &str,
        name: &str,
        pci: Option<String>,
        threads: usize,
    ) -> usize {
        self.change_state(|stats| {
            let id = stats.add_device(label, name, threads);
            stats.device(id).pci = pci;
            id
        })
    }

    pub(super) fn worker_ready(&self, device: usize, thread: usize, method: String) {
        self.change_state(|stats| {
            let device = stats.device(device);
            device.workers[thread] = DeviceState::Ready;
            if device.workers.iter().all(|&state| state == DeviceState::Ready) {
                let (device, name) = (device.label.clone(), device.name.clone());
                self.announce(Event::DeviceReady { device, name, method });
            }
        });
    }

    /// With no error, it has hung.
    pub(super) fn worker_stopped(
        &self,
        device: usize,
        thread: usize,
        error: Option<&anyhow::Error>,
    ) {
        self.change_state(|stats| {
            let device = stats.device(device);
            device.workers[thread] =
                if error.is_some() { DeviceState::Failed } else { DeviceState::Hung };
            let device = device.label.clone();
            self.announce(match error {
                Some(error) => Event::DeviceFailed { device, error: format!("{error:#}") },
                None => Event::DeviceHung { device },
            });
        });
    }

    pub(super) fn worker_restarted(&self, device: usize) {
        self.shared.stats.lock().device(device).restarts += 1;
        self.device_note(device, "starting it again");
    }

    pub(super) fn device_note(&self, device: usize, text: &str) {
        let label = self.shared.stats.lock().device(device).label.clone();
        self.note(format!("{label}: {text}"));
    }

    pub(super) fn figure(&self, device: usize, name: &'static str, value: f64) {
        let mut stats = self.shared.stats.lock();
        let largest = stats.device(device).figures.entry(name).or_default();
        *largest = value.max(*largest);
    }

    pub(super) fn progress(&self, device: usize, progress: &Progress) {
        let warning = self.shared.stats.lock().device(device).record(progress, Instant::now());
        warning.into_iter().for_each(|text| self.warn(text));
    }

    pub(super) fn hardware_error(&self, device: usize, reason: String) {
        let device = self.shared.stats.lock().device(device).count_hardware_error();
        self.announce(Event::HardwareError { device, reason });
    }

    pub(super) fn share(&self, device: usize, score: &Score, verdict: Verdict) {
        let device = self.shared.stats.lock().count_share(device, self.server, score, &verdict);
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
        let _ = self.shared.states.subscribe().wait_for(|states| holds(states)).await;
    }

    fn change_state<T>(&self, change: impl FnOnce(&mut Stats) -> T) -> T {
        let mut stats = self.shared.stats.lock();
        let result = change(&mut stats);
        self.shared.states.send_replace(stats.states());
        result
    }
}
