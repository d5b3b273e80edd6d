//! Looks for the folders that hold plots. Each folder is read on a thread of its own, so that a
//! disk which does not answer hides no other.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::mpsc::UnboundedSender;

use crate::chains::signum::plot::folders::{self, MAX_DEPTH, MAX_FOLDERS};
use crate::os::files::disk_of;

const MAX_THREADS: usize = 256;

/// A folder with plots in it, or a plot that was named by itself.
pub struct Found {
    /// The index in `--plots` of the path that led to this one.
    pub root: usize,
    pub path: PathBuf,
    pub file_system: Option<u64>,
}

pub enum Report {
    Found(Found),
    Warning(String),
}

pub struct Survey {
    roots: Vec<PathBuf>,
    reports: UnboundedSender<Report>,
    /// The paths that are being read, by root, and since when.
    in_progress: Mutex<HashMap<(usize, PathBuf), Instant>>,
    has_met_a_root: AtomicBool,
}

/// One pass over the folders below one root.
struct Walk {
    survey: Arc<Survey>,
    root: usize,
    /// The folders already seen, since symbolic links can make a loop.
    visited: Mutex<HashSet<PathBuf>>,
}

impl Survey {
    pub fn new(roots: &[PathBuf], reports: UnboundedSender<Report>) -> Arc<Self> {
        Arc::new(Self {
            roots: roots.into(),
            reports,
            in_progress: Mutex::default(),
            has_met_a_root: AtomicBool::new(false),
        })
    }

    pub fn roots(&self) -> &[PathBuf] {
        &self.roots
    }

    /// Starts a pass over all roots on other threads, and returns at once.
    pub fn start(self: &Arc<Self>) {
        for (root, path) in self.roots.iter().enumerate() {
            Arc::new(Walk { survey: self.clone(), root, visited: Mutex::default() })
                .visit(path.clone(), 0);
        }
    }

    pub fn is_running(&self) -> bool {
        !self.in_progress.lock().is_empty()
    }

    /// Whether every root is known to be missing.
    pub fn has_met_nothing(&self) -> bool {
        !self.is_running() && !self.has_met_a_root.load(Relaxed)
    }

    /// A folder that has been silent for longer than `timeout`.
    pub fn stalled_folder(&self, timeout: Duration) -> Option<PathBuf> {
        let in_progress = self.in_progress.lock();
        let stalled = in_progress.iter().filter(|(_, since)| since.elapsed() > timeout);
        stalled.map(|((_, path), _)| path.clone()).min()
    }
}

impl Walk {
    fn visit(self: &Arc<Self>, path: PathBuf, depth: usize) {
        let key = (self.root, path.clone());
        let threads = {
            let mut in_progress = self.survey.in_progress.lock();
            if in_progress.contains_key(&key) {
                return;
            }
            in_progress.insert(key.clone(), Instant::now());
            in_progress.len()
        };
        let walk = self.clone();
        let read = move || {
            walk.read(&path, depth);
            walk.survey.in_progress.lock().remove(&key);
        };
        if threads > MAX_THREADS
            || thread::Builder::new().name("survey".into()).spawn(read.clone()).is_err()
        {
            read();
        }
    }

    fn read(self: &Arc<Self>, path: &Path, depth: usize) {
        let report = |report| drop(self.survey.reports.send(report));
        let found = |path: &Path| {
            report(Report::Found(Found {
                root: self.root,
                path: path.into(),
                file_system: disk_of(path),
            }))
        };
        let warn = |text: &str| report(Report::Warning(format!("{} {text}", path.display())));
        let real = match dunce::canonicalize(path) {
            Ok(real) => real,
            Err(error) => return warn(&format!("cannot be read: {error}")),
        };
        self.survey.has_met_a_root.store(true, Relaxed);
        if !real.is_dir() {
            return if depth == 0 {
                found(path)
            };
        }
        match self.first_visit(&real) {
            Some(true) => {}
            Some(false) => return,
            None => {
                let root = self.survey.roots[self.root].display();
                return report(Report::Warning(format!(
                    "{root} has over {MAX_FOLDERS} subfolders; name those that hold plots"
                )));
            }
        }
        match folders::read(&real) {
            Ok(contents) if contents.is_empty && depth == 1 => {
                warn("is empty; is its disk mounted?")
            }
            Ok(contents) => {
                if !contents.plots.is_empty() {
                    found(&real);
                }
                let subfolders = contents.subfolders.into_iter().filter(|_| depth < MAX_DEPTH);
                subfolders.for_each(|folder| self.visit(folder, depth + 1));
            }
            Err(error) => warn(&format!("cannot be read: {error}")),
        }
    }

    /// Whether this is the first visit to `folder`. None once the walk has met too many folders.
    fn first_visit(&self, folder: &Path) -> Option<bool> {
        let mut visited = self.visited.lock();
        (visited.len() <= MAX_FOLDERS).then(|| visited.insert(folder.into()))
    }
}
