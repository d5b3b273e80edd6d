//! All of a process's miners at one moment, with their recent rates and the end of the log.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::Serialize;

use super::text;
use crate::engine::{Reporter, ServerState, Snapshot};

const SAMPLE_PERIOD: Duration = Duration::from_secs(2);
/// An hour of them.
const MAX_SAMPLES: usize = 1800;
const MAX_LINES: usize = 200;

/// `/api/v1/status`. Its names are a public interface.
#[derive(Serialize)]
pub struct Status {
    pub version: &'static str,
    pub seconds: f64,
    /// What keeps it from being healthy.
    pub faults: Vec<String>,
    pub miners: Vec<Miner>,
    pub log: Vec<String>,
}

#[derive(Serialize)]
pub struct Miner {
    pub name: String,
    pub algo: String,
    #[serde(flatten)]
    pub snapshot: Snapshot,
    /// Seconds since the start, each with the rate then.
    pub history: Vec<(f64, f64)>,
}

fn faults(miners: &[Miner]) -> Vec<String> {
    let mut faults = Vec::new();
    for Miner { name, snapshot, .. } in miners {
        for device in snapshot.devices.iter().filter(|device| device.state.is_fault()) {
            let mut fault = format!("{name}: {} is {}", device.device, device.state.name());
            if !device.faults.is_empty() {
                fault += &format!(": {}", text::plain(&device.faults.join("; ")));
            }
            faults.push(fault);
        }
        faults
            .extend(snapshot.faults.iter().map(|fault| format!("{name}: {}", text::plain(fault))));
        // The devices work for the first server that gives work. If none does, each one's fault counts.
        let in_use = snapshot.servers.iter().find(|server| server.state == ServerState::Active);
        if in_use.is_none() && !snapshot.servers.is_empty() {
            faults.push(format!("{name}: no server is giving work"));
        }
        for server in in_use.map_or(&snapshot.servers[..], std::slice::from_ref) {
            let shown = |fault| format!("{name}: {}: {}", server.server, text::plain(fault));
            faults.extend(server.fault.as_deref().map(shown));
        }
    }
    faults
}

impl Miner {
    /// The mean rate over the last `seconds`.
    pub fn rate_over(&self, seconds: f64) -> f64 {
        let recent =
            self.history.iter().rev().take((seconds / SAMPLE_PERIOD.as_secs_f64()) as usize);
        recent.clone().map(|(_, rate)| rate).sum::<f64>() / recent.count().max(1) as f64
    }
}

/// The end of the log.
#[derive(Default)]
pub struct RecentLog {
    lines: Mutex<VecDeque<String>>,
    is_on_screen: AtomicBool,
}

impl RecentLog {
    pub fn add(&self, coloured: &str) {
        let mut lines = self.lines.lock();
        lines.extend(anstream::adapter::strip_str(coloured).to_string().lines().map(String::from));
        let surplus = lines.len().saturating_sub(MAX_LINES);
        lines.drain(..surplus);
    }

    /// While the dashboard shows it, nothing else may write to the terminal.
    pub fn set_on_screen(&self, is_on_screen: bool) {
        self.is_on_screen.store(is_on_screen, Relaxed);
    }

    pub fn is_on_screen(&self) -> bool {
        self.is_on_screen.load(Relaxed)
    }
}

struct Source {
    name: String,
    algo: String,
    reporter: Reporter,
    history: VecDeque<(f64, f64)>,
}

/// Clones share everything.
#[derive(Clone)]
pub struct Overview {
    began: Instant,
    sources: Arc<Mutex<Vec<Source>>>,
    recent_log: Arc<RecentLog>,
}

impl Overview {
    pub(super) fn new() -> Self {
        Self { began: Instant::now(), sources: Arc::default(), recent_log: Arc::default() }
    }

    pub(super) fn add(&self, name: &str, algo: String, reporter: &Reporter) {
        let source = Source {
            name: text::plain(name),
            algo,
            reporter: reporter.clone(),
            history: VecDeque::new(),
        };
        let mut sources = self.sources.lock();
        match sources.iter_mut().find(|old| old.name == source.name) {
            Some(old) => *old = source,
            None => sources.push(source),
        }
    }

    pub fn remove(&self, name: &str) {
        self.sources.lock().retain(|source| source.name != text::plain(name));
    }

    pub(super) fn recent_log(&self) -> Arc<RecentLog> {
        self.recent_log.clone()
    }

    pub async fn keep_history(&self) -> Infallible {
        loop {
            tokio::time::sleep(SAMPLE_PERIOD).await;
            for Source { reporter, history, .. } in self.sources.lock().iter_mut() {
                history.push_back((
                    self.began.elapsed().as_secs_f64().round(),
                    reporter.snapshot().rate,
                ));
                history.drain(..history.len().saturating_sub(MAX_SAMPLES));
            }
        }
    }

    pub fn status(&self) -> Status {
        let miner = |Source { name, algo, reporter, history }: &Source| Miner {
            name: name.clone(),
            algo: algo.clone(),
            snapshot: reporter.snapshot(),
            history: history.iter().copied().collect(),
        };
        let miners: Vec<_> = self.sources.lock().iter().map(miner).collect();
        let log = self.recent_log.lines.lock().iter().cloned().collect();
        Status {
            version: env!("CARGO_PKG_VERSION"),
            seconds: self.began.elapsed().as_secs_f64(),
            faults: faults(&miners),
            miners,
            log,
        }
    }
}
