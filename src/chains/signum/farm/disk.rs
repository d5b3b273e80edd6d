//! What is known of one disk. It outlives the disk's reader, which is replaced if it hangs.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

use parking_lot::Mutex;

use super::spot_check::DamagedPlots;
use crate::engine::Reporter;

/// The unfinished rounds in a row that mark a disk as stalled. One round may simply be short.
const MAX_UNFINISHED_ROUNDS: u32 = 3;
const STALL: &str = "stall";

#[derive(Default)]
pub struct Disk {
    pub label: String,
    folders: Mutex<BTreeSet<PathBuf>>,
    file_system: Mutex<Option<u64>>,
    /// Set when its first reader opens.
    reporter: OnceLock<Reporter>,
    /// How many of its readers' calls are waiting for the disk now.
    calls: AtomicU32,
    unfinished_rounds: AtomicU32,
    pub read_errors: AtomicU64,
    pub damaged: DamagedPlots,
}

impl Disk {
    pub fn new(label: String) -> Self {
        Self { label, ..Self::default() }
    }

    pub fn folders(&self) -> Vec<PathBuf> {
        self.folders.lock().iter().cloned().collect()
    }

    /// With a folder, since `disk1` need not be the one at /mnt/disk1.
    pub fn label_and_folder(&self) -> String {
        match self.folders.lock().first() {
            Some(folder) => format!("{} at {}", self.label, folder.display()),
            None => self.label.clone(),
        }
    }

    pub fn has_folder(&self, folder: &Path) -> bool {
        self.folders.lock().contains(folder)
    }

    pub fn add_folder(&self, folder: PathBuf, file_system: Option<u64>) {
        self.folders.lock().insert(folder);
        self.set_file_system(file_system);
    }

    pub fn file_system(&self) -> Option<u64> {
        *self.file_system.lock()
    }

    /// Updates the file system's id, which can change when the disk is mounted again.
    pub fn set_file_system(&self, file_system: Option<u64>) {
        *self.file_system.lock() = file_system;
    }

    /// Registers a reader. Any but the first replaces one that hung, so the disk counts as stalled
    /// until it finishes a round.
    pub fn reader_opened(&self, reporter: &Reporter) {
        if self.reporter.set(reporter.clone()).is_err() {
            self.unfinished_rounds.fetch_max(MAX_UNFINISHED_ROUNDS, Relaxed);
            reporter.set_fault(
                STALL,
                Some("it stopped answering, and has not been read through since".into()),
            );
        }
    }

    /// Runs a step that waits for the disk.
    pub fn call<T>(&self, step: impl FnOnce() -> T) -> T {
        self.calls.fetch_add(1, Relaxed);
        let result = step();
        self.calls.fetch_sub(1, Relaxed);
        result
    }

    /// Counts the last round as unfinished if a read of the disk is still in progress.
    pub fn begin_round(&self) {
        if self.calls.load(Relaxed) > 0
            && self.unfinished_rounds.fetch_add(1, Relaxed) + 1 == MAX_UNFINISHED_ROUNDS
        {
            self.set_stall(&format!("is stalled or too slow: {MAX_UNFINISHED_ROUNDS} rounds in a row ended before its scan did"));
        }
    }

    fn set_stall(&self, words: &str) {
        let folder = self.folders.lock().first().cloned().unwrap_or_default();
        self.set_fault(STALL, Some(format!("the disk of {} {words}", folder.display())));
    }

    pub fn finished_round(&self) {
        self.unfinished_rounds.store(0, Relaxed);
        self.set_fault(STALL, None);
    }

    pub fn is_stalled(&self) -> bool {
        self.unfinished_rounds.load(Relaxed) >= MAX_UNFINISHED_ROUNDS
            || self.reporter.get().is_some_and(|reporter| !reporter.is_working(&self.label))
    }

    pub fn set_fault(&self, kind: &'static str, fault: Option<String>) {
        if let Some(reporter) = self.reporter.get() {
            reporter.set_fault(kind, fault);
        }
    }
}
