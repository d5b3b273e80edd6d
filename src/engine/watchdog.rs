//! How a hung worker is noticed, and when one is started again.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// Building kernels or a dataset may take this many times as long as a launch.
const SLOW_STEP: u32 = 10;
/// A hung thread keeps its memory for good, so there must be an end.
const MOST_RESTARTS: u32 = 3;
/// After working for this long, a worker has all its restarts again.
const FORGIVENESS: Duration = Duration::from_secs(3600);
const FIRST_RESTART_DELAY: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub struct Watchdog {
    /// How long a launch may take.
    pub patience: Duration,
    pub remedy: Remedy,
}

impl Watchdog {
    /// For a command that ends by itself. A CPU's driver compiles a kernel again when its launches
    /// grow, which can take a busy machine long.
    pub const PATIENT: Self = Self { patience: Duration::from_secs(120), remedy: Remedy::Continue };
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Remedy {
    /// Start it again, up to three times
    Restart,
    /// Mine on without it
    Continue,
    /// End with status 4, for a supervisor to act on
    Exit,
}

#[derive(Debug, PartialEq)]
pub enum Trouble {
    /// This device hung or failed, and the remedy is to exit.
    Stopped(String),
    NoDeviceLeft,
}

/// What a worker's thread shows the watchdog.
#[derive(Default)]
pub struct Pulse {
    /// When it began to wait for its device, and how many times the patience it may take.
    waiting: Mutex<Option<(Instant, u32)>>,
    has_worked: AtomicBool,
    is_abandoned: AtomicBool,
}

impl Pulse {
    pub fn begin_step(&self) {
        *self.waiting.lock() = Some((Instant::now(), 1));
    }

    pub fn begin_slow_step(&self) {
        *self.waiting.lock() = Some((Instant::now(), SLOW_STEP));
    }

    /// Waiting for work or for a source is no fault of the device's.
    pub fn rest(&self) {
        *self.waiting.lock() = None;
    }

    pub fn finished_launch(&self) {
        self.rest();
        self.has_worked.store(true, Relaxed);
    }

    pub fn has_worked(&self) -> bool {
        self.has_worked.load(Relaxed)
    }

    pub fn is_overdue(&self, patience: Duration) -> bool {
        self.waiting.lock().is_some_and(|(since, times)| since.elapsed() > times * patience)
    }

    /// A thread cannot be killed. If it ever wakes, it ends itself.
    pub fn abandon(&self) {
        self.is_abandoned.store(true, Relaxed);
    }

    pub fn is_abandoned(&self) -> bool {
        self.is_abandoned.load(Relaxed)
    }
}

pub struct History {
    started: Instant,
    restarts: u32,
    restart_at: Option<Instant>,
}

impl History {
    pub fn new() -> Self {
        Self { started: Instant::now(), restarts: 0, restart_at: None }
    }

    pub fn plan_restart(&mut self) {
        if self.started.elapsed() > FORGIVENESS {
            self.restarts = 0;
        }
        self.restart_at = (self.restarts < MOST_RESTARTS)
            .then(|| Instant::now() + FIRST_RESTART_DELAY * (1 << self.restarts));
    }

    pub fn has_restarted(&self) -> bool {
        self.restarts > 0
    }

    pub fn will_restart(&self) -> bool {
        self.restart_at.is_some()
    }

    pub fn take_due_restart(&mut self) -> bool {
        let is_due = self.restart_at.take_if(|time| *time <= Instant::now()).is_some();
        if is_due {
            (self.started, self.restarts) = (Instant::now(), self.restarts + 1);
        }
        is_due
    }
}
