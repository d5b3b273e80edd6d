//! Farming: each disk is a device of the engine, and each round a job.

mod api;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod reader;
mod round;
mod scan;
mod source;

use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::{Result, ensure};
use tokio::time::{sleep, timeout};

pub use self::api::Passphrases;
use self::reader::Reader;
pub use self::round::Round;
#[cfg(test)]
pub use self::scan::lowest;
pub use self::scan::scan_rate;
pub use self::source::{Settings, source};
use super::nonces::{Maker, Means};
use super::plot::catalog::{Catalog, overlaps};
use super::plot::create::{self, Manner};
use super::plot::disks::by_disk;
use super::plot::{Budget, Layout, Meter, Mill, Plot};
use super::{NONCE_BYTES, Poc, plain};
use crate::chains::practice::solve;
use crate::engine::{Device, Feed, Goal, Pace, Reporter, Tested, Verdict};
use crate::simd::Simd;

/// A new round waits for about one read.
const READ_TIME: Duration = Duration::from_millis(50);
const PRACTICE_NONCES: u64 = 32;
const PRACTICE_ROUND: Duration = Duration::from_secs(1);
const LONGEST_PRACTICE_SCAN: Duration = Duration::from_secs(60);

/// The nonces that each disk could read in the latest round.
#[derive(Clone)]
pub struct Capacity(Arc<[AtomicU64]>);

impl Capacity {
    fn bytes(&self) -> u64 {
        self.0
            .iter()
            .map(|nonces| nonces.load(Ordering::Relaxed))
            .sum::<u64>()
            .saturating_mul(NONCE_BYTES)
    }

    fn set(&self, disk: usize, nonces: u64) {
        self.0[disk].store(nonces, Ordering::Relaxed);
    }
}

pub struct Farm {
    /// The folders on each file system.
    disks: Vec<Vec<PathBuf>>,
    simd: Simd,
    wake_period: Option<Duration>,
    pub capacity: Capacity,
    /// Removed with the farm.
    practice_folder: Option<tempfile::TempDir>,
}

impl Farm {
    pub fn new(folders: &[PathBuf], simd: Simd, wake_period: Option<Duration>) -> Self {
        let disks = by_disk(folders.to_vec(), |folder| folder);
        let disks = Vec::from_iter(disks.into_iter().map(|(_, folders)| folders));
        let capacity = Capacity(disks.iter().map(|_| AtomicU64::new(0)).collect());
        Self { disks, simd, wake_period, capacity, practice_folder: None }
    }

    /// With one small plot in a temporary folder.
    pub fn for_practice(simd: Simd) -> Result<Self> {
        let folder = tempfile::Builder::new().prefix("orecart-").tempdir()?;
        let maker = Maker {
            label: "cpu".into(),
            name: String::new(),
            means: Means::Cpu { simd, threads: 1 },
        };
        let budget = Budget { bytes: Some(2 * PRACTICE_NONCES * NONCE_BYTES), disks: 1 };
        let mill = Mill::new(vec![maker], budget, &Reporter::new(drop))?;
        let plot = Plot::new(folder.path(), Layout::new(1, 0, PRACTICE_NONCES, None, Poc::Two)?);
        create::write(&mill, &[plot], Manner::Sequential, &Meter::default(), &|_| ())?;
        let farm = Self::new(&[folder.path().into()], simd, None);
        Ok(Self { practice_folder: Some(folder), ..farm })
    }

    pub fn devices(&self, reporter: &Reporter) -> Result<Vec<Device<Round>>> {
        reporter.set_unit("scoops/s");
        let listing = Catalog::default().refresh(&self.disks.concat());
        let faults = listing
            .warnings
            .iter()
            .cloned()
            .chain(listing.entries.iter().filter_map(|entry| entry.fault()));
        ensure!(
            listing.finished().next().is_some(),
            "--plots names no finished plot; `orecart plot create` makes one{}",
            String::from_iter(faults.take(20).map(|fault| format!("\n{fault}")))
        );
        overlaps(listing.finished())
            .iter()
            .take(20)
            .for_each(|overlap| reporter.warn(overlap.to_string()));

        let device = |(number, folders): (usize, &Vec<PathBuf>)| {
            let name = match self.practice_folder {
                Some(_) => "a temporary plot".into(),
                None => {
                    Vec::from_iter(folders.iter().map(|folder| folder.to_string_lossy())).join(", ")
                }
            };
            let disk = reader::Disk {
                number,
                folders: folders.clone(),
                simd: self.simd.lanes(),
                wake_period: self.wake_period,
                capacity: self.capacity.clone(),
                reporter: reporter.clone(),
            };
            let label = disk.label();
            let open = move || {
                let (reader, method) =
                    (Box::new(Reader::new(disk.clone())?), disk.simd.level().to_string());
                Tested::new(reader, method, Vec::new())
            };
            let pace = Pace { launch_time: READ_TIME, fixed_size: None, check_budget: 0.0 };
            Device { label, name, pci: None, threads: 1, pace, open: Arc::new(open) }
        };
        Ok(self.disks.iter().enumerate().map(device).collect())
    }
}

/// The chain behind `mine --local`. The first deadline of each round makes its block at once.
pub async fn practice(mut feed: Feed<Round>, block_interval: Duration) -> Infallible {
    feed.reporter().note("farming a practice chain; its blocks are worth nothing");
    let (mut signature, mut height) = ([0; 32], 1);
    loop {
        let round = Arc::new(Round::for_practice(signature, height));
        feed.post(round.clone(), Goal::Every);
        feed.reporter().announce(round.event());
        if let Ok(Some(winner)) = timeout(LONGEST_PRACTICE_SCAN, solve(&mut feed, &round)).await {
            feed.settle(&winner, Verdict::Accepted);
        }
        (signature, height) = (plain::shabal(&[&signature, &height.to_be_bytes()]), height + 1);
        sleep(PRACTICE_ROUND + block_interval).await;
    }
}
