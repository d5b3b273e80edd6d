//! All of a process's miners at one moment, with their recent rates and the end of the log.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::Serialize;

use super::text;
use crate::engine::{Reporter, ServerState, Snapshot};

const SAMPLE_PERIOD: Duration = Duration::from_secs(2);
/// An hour of them.
const MOST_SAMPLES: usize = 1800;
const MOST_LINES: usize = 200;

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
    pub algo: &'static str,
    #[serde(flatten)]
    pub snapshot: Snapshot,
    /// Seconds since the start, each with the rate then.
    pub history: Vec<(f64, f64)>,
}

fn faults(miners: &[Miner]) -> Vec<String> {
    let mut faults = Vec::new();
    for Miner { name, snapshot, .. } in miners {
        let broken = snapshot.devices.iter().filter(|device| device.state.is_fault());
        faults.extend(
            broken.map(|device| format!("{name}: {} is {}", device.device, device.state.name())),
        );
        if !snapshot.servers.is_empty()
            && snapshot.servers.iter().all(|server| server.state != ServerState::Active)
        {
            faults.push(format!("{name}: no server is giving work"));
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
pub struct Journal {
    lines: Mutex<VecDeque<String>>,
    is_on_screen: AtomicBool,
}

impl Journal {
    pub fn add(&self, coloured: &str) {
        let mut lines = self.lines.lock();
        lines.extend(anstream::adapter::strip_str(coloured).to_string().lines().map(String::from));
        let surplus = lines.len().saturating_sub(MOST_LINES);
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
    algo: &'static str,
    reporter: Reporter,
    history: VecDeque<(f64, f64)>,
}

/// Clones share everything.
#[derive(Clone)]
pub struct Overview {
    began: Instant,
    sources: Arc<Mutex<Vec<Source>>>,
    journal: Arc<Journal>,
}

impl Overview {
    pub(super) fn new() -> Self {
        Self { began: Instant::now(), sources: Arc::default(), journal: Arc::default() }
    }

    pub(super) fn add(&self, name: &str, algo: &'static str, reporter: &Reporter) {
        self.sources.lock().push(Source {
            name: text::plain(name),
            algo,
            reporter: reporter.clone(),
            history: VecDeque::new(),
        });
    }

    pub(super) fn journal(&self) -> Arc<Journal> {
        self.journal.clone()
    }

    pub(super) fn set_paused(&self, is_paused: bool) {
        self.sources.lock().iter().for_each(|source| source.reporter.set_paused(is_paused));
    }

    pub async fn keep_history(&self) -> Infallible {
        loop {
            tokio::time::sleep(SAMPLE_PERIOD).await;
            for Source { reporter, history, .. } in self.sources.lock().iter_mut() {
                history.push_back((
                    self.began.elapsed().as_secs_f64().round(),
                    reporter.snapshot().rate,
                ));
                history.drain(..history.len().saturating_sub(MOST_SAMPLES));
            }
        }
    }

    pub fn status(&self) -> Status {
        let miner = |Source { name, algo, reporter, history }: &Source| Miner {
            name: name.clone(),
            algo,
            snapshot: reporter.snapshot(),
            history: history.iter().copied().collect(),
        };
        let miners: Vec<_> = self.sources.lock().iter().map(miner).collect();
        let log = self.journal.lines.lock().iter().cloned().collect();
        Status {
            version: env!("CARGO_PKG_VERSION"),
            seconds: self.began.elapsed().as_secs_f64(),
            faults: faults(&miners),
            miners,
            log,
        }
    }
}
