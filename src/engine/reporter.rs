//! The handle through which what happens in a run is counted and announced.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use tokio::sync::watch;

use super::stats::{DeviceStats, Progress, Stats};
use super::{
    DeviceInfo, DeviceState, Event, Figure, Grading, Score, Sensors, ServerSnapshot, ServerState,
    Snapshot, Verdict,
};

/// Caps a server's error text, which is stored for as long as the server is down.
const MAX_REASON_CHARS: usize = 500;

/// Keeps the statistics and passes events on. Clones share both.
#[derive(Clone)]
pub struct Reporter {
    shared: Arc<Shared>,
    subject: Subject,
}

/// Whose statistics a reporter updates.
#[derive(Clone, Copy)]
enum Subject {
    Miner,
    /// A device, by its index in the statistics.
    Device(usize),
    /// A server, by its id.
    Server(u64),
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
        Self { shared, subject: Subject::Miner }
    }

    pub(super) fn for_server(&self, id: u64) -> Self {
        Self { subject: Subject::Server(id), ..self.clone() }
    }

    /// A reporter for the miner as a whole, rather than for a device or server.
    pub fn for_miner(&self) -> Self {
        Self { subject: Subject::Miner, ..self.clone() }
    }

    /// Lists the servers by id and name, best first. One that was listed before keeps its counts.
    pub fn set_servers(&self, listed: impl IntoIterator<Item = (u64, String)>) {
        let mut stats = self.shared.stats.lock();
        let earlier = std::mem::take(&mut stats.servers);
        stats.servers.extend(listed.into_iter().map(|(id, server)| {
            let known = earlier.iter().find(|known| known.id == id).cloned();
            known.unwrap_or(ServerSnapshot { id, server, ..ServerSnapshot::default() })
        }));
    }

    /// Sets the state of this reporter's server, for changes that no event announces.
    pub fn set_server_state(&self, state: ServerState, reason: Option<String>) {
        self.with_server(|server| {
            server.state = state;
            server.reason = reason.map(capped);
        });
    }

    /// Sets or clears the fault of this reporter's server.
    pub fn set_server_fault(&self, fault: Option<String>) {
        self.with_server(|server| server.fault = fault.map(capped));
    }

    fn with_server(&self, change: impl FnOnce(&mut ServerSnapshot)) {
        if let Subject::Server(id) = self.subject {
            self.shared.stats.lock().server(id).map(change);
        }
    }

    pub fn announce(&self, event: Event) {
        match &event {
            Event::Connected { .. } => self.set_server_state(ServerState::Connected, None),
            Event::Job { difficulty, .. } => self.with_server(|server| {
                server.state = ServerState::Active;
                server.difficulty = *difficulty;
                server.jobs += 1;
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

    /// Sets the unit of rates. The default is H/s.
    pub fn set_unit(&self, unit: &'static str) {
        self.shared.stats.lock().unit = unit;
    }

    pub fn set_grading(&self, grading: Option<Grading>) {
        self.shared.stats.lock().grading = grading;
    }

    pub fn snapshot(&self) -> Snapshot {
        self.shared.stats.lock().snapshot(Instant::now())
    }

    /// False while any thread of the device with this label has hung or failed.
    pub fn is_working(&self, label: &str) -> bool {
        self.shared.stats.lock().is_working(label)
    }

    pub fn set_sensors(&self, sensors: Sensors) {
        self.with_device(|device| device.sensors = sensors);
    }

    /// Replaces the figures of the device, or else of the miner.
    pub fn set_figures(&self, figures: Vec<Figure>) {
        let mut stats = self.shared.stats.lock();
        match self.subject {
            Subject::Device(id) => stats.device(id).figures = figures,
            _ => stats.figures = figures,
        }
    }

    /// Sets or clears one kind of fault of the device, or else of the miner. Monitors show the fault
    /// while it is set, and each change is logged.
    pub fn set_fault(&self, kind: &'static str, fault: Option<String>) {
        self.change_state(|stats| {
            let (faults, label) = match self.subject {
                Subject::Device(id) => {
                    let device = stats.device(id);
                    (&mut device.faults, Some(&device.info.label))
                }
                _ => (&mut stats.faults, None),
            };
            let before = match &fault {
                Some(text) => faults.insert(kind, text.clone()),
                None => faults.remove(kind),
            };
            match (fault, label) {
                (fault, _) if fault == before => {}
                (Some(text), Some(label)) => self.warn(format!("{label}: {text}")),
                (Some(text), None) => self.warn(text),
                (None, Some(label)) if faults.is_empty() => {
                    self.note(format!("{label} has recovered"))
                }
                (None, Some(_)) => {}
                (None, None) => self.note(format!("no longer so: {}", before.unwrap_or_default())),
            }
        });
    }

    /// Clears one kind of the miner's faults without a word, for when its cause is no longer watched.
    pub fn forget_fault(&self, kind: &'static str) {
        self.shared.stats.lock().faults.remove(kind);
    }

    pub(super) fn show_hot(&self, is_hot: bool) {
        self.change_state(|stats| stats.device(self.device()).is_hot = is_hot);
    }

    pub fn show_paused(&self, is_paused: bool) {
        self.change_state(|stats| stats.set_paused(is_paused));
    }

    /// Stops the clock of the averages, until a device is added.
    pub(super) fn end(&self) {
        self.shared.stats.lock().ended.get_or_insert_with(Instant::now);
    }

    pub(super) fn remove_all_devices(&self) {
        self.change_state(Stats::remove_all_devices);
    }

    /// Hides the device from snapshots. Its shares still count in the totals.
    pub(super) fn remove_device(&self) {
        self.change_state(|stats| stats.device(self.device()).is_removed = true);
    }

    /// Registers a device, and returns a reporter for it.
    pub(super) fn add_device(&self, info: &DeviceInfo) -> Self {
        let id = self.change_state(|stats| stats.add_device(info));
        Self { subject: Subject::Device(id), ..self.clone() }
    }

    /// The index of this reporter's device in the statistics.
    pub(super) fn device(&self) -> usize {
        let Subject::Device(id) = self.subject else { panic!("this reporter is no device's") };
        id
    }

    fn with_device<T>(&self, change: impl FnOnce(&mut DeviceStats) -> T) -> T {
        change(self.shared.stats.lock().device(self.device()))
    }

    pub(super) fn worker_ready(&self, thread: usize, method: String) {
        self.change_state(|stats| {
            let device = stats.device(self.device());
            device.workers[thread] = DeviceState::Ready;
            if device.workers.iter().all(|&state| state == DeviceState::Ready) {
                let DeviceInfo { label, name, .. } = device.info.clone();
                self.announce(Event::DeviceReady { device: label, name, method });
            }
        });
    }

    /// Marks a worker as failed, or as hung if there is no `error`.
    pub(super) fn worker_stopped(&self, thread: usize, error: Option<&anyhow::Error>) {
        self.change_state(|stats| {
            let device = stats.device(self.device());
            device.workers[thread] =
                if error.is_some() { DeviceState::Failed } else { DeviceState::Hung };
            let device = device.info.label.clone();
            self.announce(match error {
                Some(error) => Event::DeviceFailed { device, error: format!("{error:#}") },
                None => Event::DeviceHung { device },
            });
        });
    }

    pub(super) fn worker_restarted(&self) {
        self.with_device(|device| device.restarts += 1);
        self.device_note("starting it again");
    }

    /// A note that begins with the device's label.
    pub fn device_note(&self, text: &str) {
        let label = self.with_device(|device| device.info.label.clone());
        self.note(format!("{label}: {text}"));
    }

    pub(super) fn measured(&self, name: &'static str, value: f64) {
        self.with_device(|device| {
            let largest = device.measurements.entry(name).or_default();
            *largest = value.max(*largest);
        });
    }

    pub(super) fn progress(&self, progress: &Progress) {
        if let Some(warning) = self.with_device(|device| device.record(progress, Instant::now())) {
            self.warn(warning);
        }
    }

    pub(super) fn hardware_error(&self, reason: String) {
        let device = self.with_device(DeviceStats::count_hardware_error);
        self.announce(Event::HardwareError { device, reason });
    }

    pub(super) fn share(&self, device: usize, score: &Score, verdict: Verdict) {
        let server = if let Subject::Server(id) = self.subject { Some(id) } else { None };
        let device = self.shared.stats.lock().count_share(device, server, score, &verdict);
        let difficulty = score.difficulty;
        let hash = hex::encode(score.hash);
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
        // `wait_for` fails only when the sender is dropped, and `self` holds it.
        let _ = self.shared.states.subscribe().wait_for(|states| holds(states)).await;
    }

    fn change_state<T>(&self, change: impl FnOnce(&mut Stats) -> T) -> T {
        let mut stats = self.shared.stats.lock();
        let result = change(&mut stats);
        self.shared.states.send_replace(stats.states());
        result
    }
}

fn capped(text: String) -> String {
    text.chars().take(MAX_REASON_CHARS).collect()
}
