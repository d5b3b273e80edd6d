//! Pausing a running device, at the user's request or because it is too hot.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use super::reporter::Reporter;

/// The reasons for which a device's workers start no launch. Wake them after a change.
#[derive(Default)]
pub struct Rest {
    pub is_paused: AtomicBool,
    pub is_hot: AtomicBool,
}

impl Rest {
    pub fn is_due(&self) -> bool {
        self.is_paused.load(SeqCst) || self.is_hot.load(SeqCst)
    }
}

#[derive(Clone)]
pub struct DeviceHandle {
    pub label: String,
    pub reporter: Reporter,
    pub(super) rest: Arc<Rest>,
    pub(super) wake: Arc<dyn Fn() + Send + Sync>,
}

impl DeviceHandle {
    pub fn set_hot(&self, is_hot: bool) {
        self.rest.is_hot.store(is_hot, SeqCst);
        self.reporter.show_hot(is_hot);
        (self.wake)();
    }
}
