//! How a hung worker is noticed, and when one is started again.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::keys::{AnyKey, Key, Scope, Values, parse};

static HANG_TIMEOUT: Key<Duration> = Key::new("hang-timeout", "SECONDS", parse::seconds)
    .help("A device has hung once a launch takes this long, or getting ready ten times as long")
    .default("30")
    .scope(Scope::Process);
static ON_HANG: Key<HangAction> = Key::choice("on-hang", "ACTION")
    .help("What to do when a device hangs or fails")
    .default("restart")
    .scope(Scope::Process);

pub static WATCHDOG_KEYS: &[&dyn AnyKey] = &[&HANG_TIMEOUT, &ON_HANG];

/// Building kernels or a dataset may take this many times as long as a launch.
const SLOW_STEP: u32 = 10;
/// Restarts are limited, because a hung thread never frees its memory.
const MAX_RESTARTS: u32 = 3;
/// A removable device is retried for ever, but not while more threads than this are blocked on it.
const MAX_STUCK_THREADS: usize = 3;
/// A worker that has run for this long has its restart count reset.
const RESTART_COUNT_RESET: Duration = Duration::from_secs(3600);
const FIRST_RESTART_DELAY: Duration = Duration::from_secs(1);
const MAX_DELAY_DOUBLINGS: u32 = 5;

#[derive(Clone, Copy, PartialEq)]
pub struct Watchdog {
    /// How long a launch may take.
    pub hang_timeout: Duration,
    pub action: HangAction,
}

impl Watchdog {
    /// A long timeout and no restarts, for commands that end by themselves. CPU OpenCL drivers
    /// recompile a kernel when its launches grow, which is slow on a busy machine.
    pub const PATIENT: Self =
        Self { hang_timeout: Duration::from_secs(120), action: HangAction::Continue };

    pub fn read(values: &Values) -> Self {
        Self { hang_timeout: values.get(&HANG_TIMEOUT), action: values.get(&ON_HANG) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum HangAction {
    /// Start it again, up to three times
    Restart,
    /// Mine on without it
    Continue,
    /// End with status 4, for a supervisor to act on
    Exit,
}

#[derive(Clone, Debug, PartialEq)]
pub enum DeviceFailure {
    /// The named device hung or failed, and the user asked to exit when that happens.
    Stopped(String),
    NoDeviceLeft,
}

impl std::fmt::Display for DeviceFailure {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Stopped(device) => write!(f, "{device} has stopped working"),
            Self::NoDeviceLeft => f.write_str("no device is working"),
        }
    }
}

impl std::error::Error for DeviceFailure {}

/// The progress that a worker's thread reports to the watchdog.
#[derive(Default)]
pub struct Heartbeat {
    /// When the current step began, and how many hang timeouts it may take. None while idle.
    waiting: Mutex<Option<(Instant, u32)>>,
    has_worked: AtomicBool,
    is_abandoned: AtomicBool,
}

impl Heartbeat {
    pub fn begin_step(&self) {
        *self.waiting.lock() = Some((Instant::now(), 1));
    }

    pub fn begin_slow_step(&self) {
        *self.waiting.lock() = Some((Instant::now(), SLOW_STEP));
    }

    /// Stops the hang timer, since waiting for work or for a source is not the device's fault.
    pub fn rest(&self) {
        *self.waiting.lock() = None;
    }

    /// Extends the deadline by `time`, during which the process was suspended.
    pub fn excuse(&self, time: Duration) {
        if let Some((since, _)) = &mut *self.waiting.lock() {
            *since = Instant::now().min(*since + time);
        }
    }

    pub fn finished_launch(&self) {
        self.rest();
        self.has_worked.store(true, Relaxed);
    }

    pub fn has_worked(&self) -> bool {
        self.has_worked.load(Relaxed)
    }

    pub fn is_overdue(&self, hang_timeout: Duration) -> bool {
        self.waiting.lock().is_some_and(|(since, times)| since.elapsed() > times * hang_timeout)
    }

    /// Marks the worker as given up. A thread cannot be killed, so it exits by itself if it wakes.
    pub fn abandon(&self) {
        self.is_abandoned.store(true, Relaxed);
    }

    pub fn is_abandoned(&self) -> bool {
        self.is_abandoned.load(Relaxed)
    }
}

/// Schedules a stopped worker's restarts, with exponential backoff.
pub struct Restarts {
    is_removable: bool,
    started: Instant,
    count: u32,
    due: Option<Instant>,
}

impl Restarts {
    pub fn new(is_removable: bool) -> Self {
        Self { is_removable, started: Instant::now(), count: 0, due: None }
    }

    /// Whether a restart is worth trying even if the present thread has finished no launch.
    pub fn may_recover(&self) -> bool {
        self.is_removable || self.count > 0
    }

    pub fn plan(&mut self) {
        if self.started.elapsed() > RESTART_COUNT_RESET {
            self.count = 0;
        }
        let delay = FIRST_RESTART_DELAY * (1 << self.count.min(MAX_DELAY_DOUBLINGS));
        self.due = (self.is_removable || self.count < MAX_RESTARTS).then(|| Instant::now() + delay);
    }

    pub fn is_planned(&self) -> bool {
        self.due.is_some()
    }

    /// True once for each planned restart, when its time has come.
    pub fn take_due(&mut self, stuck_threads: usize) -> bool {
        let has_room = !self.is_removable || stuck_threads <= MAX_STUCK_THREADS;
        let is_due = self.due.take_if(|time| has_room && *time <= Instant::now()).is_some();
        if is_due {
            self.started = Instant::now();
            self.count += 1;
        }
        is_due
    }
}
