//! The farm's disks: it gives each folder of plots to the reader of its file system, and starts
//! readers for disks that appear later.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tempfile::TempDir;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use super::disk::Disk;
use super::ledger::Ledger;
use super::practice;
use super::reader::Reader;
use super::round::Round;
use super::survey::{Found, Report, Survey};
use crate::chains::signum::plot::catalog::Catalog;
use crate::engine::{Device, DeviceInfo, Pace, Reporter, Tested};
use crate::simd::Simd;

/// The target time of one read, which is about how long a new round has to wait.
const READ_TIME: Duration = Duration::from_millis(50);
/// How long start-up waits for the folders to be listed. Slower ones join in later.
const FIRST_SURVEY_TIME: Duration = Duration::from_secs(1);
/// A folder listing has stalled after this, which is longer than any disk takes to spin up.
const STALLED_LISTING: Duration = Duration::from_secs(30);
const MAX_WARNINGS: usize = 100;
const MAX_FOLDERS_IN_NAME: usize = 3;

pub struct Farm {
    ledger: Arc<Ledger>,
    simd: Simd,
    wake_period: Option<Duration>,
    survey: Arc<Survey>,
    reports: UnboundedReceiver<Report>,
    disks: Vec<Arc<Disk>>,
    /// Placeholder disks for the `--plots` paths with no plot yet, each with its path's index.
    waiting_roots: Vec<(usize, Arc<Disk>)>,
    warnings: HashSet<String>,
    /// The practice plot's folder, which is deleted when the farm is dropped.
    practice_folder: Option<TempDir>,
}

impl Farm {
    pub fn new(
        paths: &[PathBuf],
        simd: Simd,
        wake_period: Option<Duration>,
        ledger: &Arc<Ledger>,
    ) -> Self {
        let (sender, reports) = unbounded_channel();
        Self {
            ledger: ledger.clone(),
            simd: simd.lanes(),
            wake_period,
            survey: Survey::new(paths, sender),
            reports,
            disks: Vec::new(),
            waiting_roots: Vec::new(),
            warnings: HashSet::new(),
            practice_folder: None,
        }
    }

    /// A farm of one small plot in a temporary folder.
    pub fn for_practice(simd: Simd, ledger: &Arc<Ledger>) -> Result<Self> {
        let folder = practice::plot(simd)?;
        let farm = Self::new(&[folder.path().into()], simd, None, ledger);
        Ok(Self { practice_folder: Some(folder), ..farm })
    }

    /// The disks that are there at the start. A path with no plot gets one too, which is a fault until
    /// its disk is mounted.
    pub fn first_disks(&mut self, reporter: &Reporter) -> Result<Vec<Device<Round>>> {
        reporter.set_unit("scoops/s");
        self.survey.start();
        let began = Instant::now();
        while self.survey.is_running() && began.elapsed() < FIRST_SURVEY_TIME {
            std::thread::sleep(Duration::from_millis(1));
        }
        let roots = self.survey.roots().to_vec();
        let named = Vec::from_iter(roots.iter().map(|root| root.to_string_lossy())).join(", ");
        ensure!(!self.survey.has_met_nothing(), "--plots names nothing that exists: {named}");

        let mut all_found = Vec::new();
        while let Ok(report) = self.reports.try_recv() {
            all_found.extend(self.hear(report, reporter));
        }
        // Sort, so that the disks have the same numbers in every run.
        all_found.sort_by(|a, b| a.path.cmp(&b.path));
        for (root, path) in roots.into_iter().enumerate() {
            let own = Vec::from_iter(all_found.extract_if(.., |found| found.root == root));
            if own.is_empty() {
                let disk = self.add_disk(path, None);
                self.waiting_roots.push((root, disk));
            }
            own.into_iter().for_each(|found| drop(self.assign(found)));
        }
        Ok(self.disks.iter().map(|disk| self.device(disk)).collect())
    }

    /// Fails unless there is a finished plot. For practice runs, which do not wait for disks.
    pub fn expect_finished_plot(&self) -> Result<()> {
        let folders = Vec::from_iter(self.disks.iter().flat_map(|disk| disk.folders()));
        let listing = Catalog::default().refresh(&folders, &|| ());
        let faults = listing
            .complaints()
            .cloned()
            .chain(listing.entries.iter().filter_map(|entry| entry.fault()));
        ensure!(
            listing.finished().next().is_some(),
            "--plots names no finished plot; `orecart plot create` makes one{}",
            String::from_iter(faults.take(20).map(|fault| format!("\n{fault}")))
        );
        Ok(())
    }

    /// Waits for a new disk. Meanwhile, at each round, looks for stalls and for new folders.
    pub async fn next_disk(&mut self, reporter: &Reporter) -> Device<Round> {
        loop {
            tokio::select! {
                () = self.ledger.new_round.notified() => {
                    self.disks.iter().for_each(|disk| disk.begin_round());
                    let stalled = self.survey.stalled_folder(STALLED_LISTING);
                    reporter.set_fault("survey", stalled.map(|path| format!("{} does not answer", path.display())));
                    self.survey.start();
                }
                Some(report) = self.reports.recv() => {
                    if let Some(disk) = self.hear(report, reporter).and_then(|found| self.assign(found)) {
                        return self.device(&disk);
                    }
                }
            }
        }
    }

    fn hear(&mut self, report: Report, reporter: &Reporter) -> Option<Found> {
        match report {
            Report::Found(found) => return Some(found),
            Report::Warning(text)
                if self.warnings.len() < MAX_WARNINGS && self.warnings.insert(text.clone()) =>
            {
                reporter.warn(text)
            }
            Report::Warning(_) => {}
        }
        None
    }

    /// Assigns a folder to the disk of its file system. Returns the disk if it is a new one.
    fn assign(&mut self, Found { root, path, file_system }: Found) -> Option<Arc<Disk>> {
        let waiting = self.waiting_roots.iter().position(|(waiting, _)| *waiting == root);
        let disk = match waiting {
            Some(place) => Some(self.waiting_roots.remove(place).1),
            None if self.disks.iter().any(|disk| disk.has_folder(&path)) => return None,
            None => self
                .disks
                .iter()
                .find(|disk| file_system.is_some() && disk.file_system() == file_system)
                .cloned(),
        };
        let Some(disk) = disk else { return Some(self.add_disk(path, file_system)) };
        disk.add_folder(path, file_system);
        None
    }

    fn add_disk(&mut self, path: PathBuf, file_system: Option<u64>) -> Arc<Disk> {
        let disk = Arc::new(Disk::new(format!("disk{}", self.disks.len())));
        disk.add_folder(path, file_system);
        self.disks.push(disk.clone());
        self.ledger.set_disk_count(self.disks.len());
        disk
    }

    fn device(&self, disk: &Arc<Disk>) -> Device<Round> {
        let folders = disk.folders();
        let shown = folders.iter().take(MAX_FOLDERS_IN_NAME).map(|folder| folder.to_string_lossy());
        let more = (folders.len() > MAX_FOLDERS_IN_NAME).then(|| "and more".into());
        let name = match self.practice_folder {
            Some(_) => "a temporary plot".into(),
            None => Vec::from_iter(shown.chain(more)).join(", "),
        };
        let info = DeviceInfo { is_removable: true, ..DeviceInfo::new(&disk.label, name) };
        let disk = disk.clone();
        let ledger = self.ledger.clone();
        let Self { simd, wake_period, .. } = *self;
        let open = move |reporter: &Reporter| {
            let reader = Reader::new(disk.clone(), ledger.clone(), simd, wake_period, reporter)?;
            Tested::new(Box::new(reader), simd.level().to_string(), Vec::new())
        };
        let pace =
            Pace { launch_time: READ_TIME, fixed_size: None, check_budget: 0.0, is_gpu: false };
        Device { info, pace, open: Arc::new(open) }
    }
}
