//! Starts and stops the workers' threads.

use std::mem::ManuallyDrop;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};

use super::board::Board;
use super::worker::Worker;
use super::{DeviceState, Feed, Job, Pace, Quota, Reporter, Tested};

/// A device to mine on. A CPU is one device with several threads.
pub struct Device<J: Job> {
    /// Short and unique, such as `gpu0`.
    pub label: String,
    pub name: String,
    pub threads: usize,
    pub pace: Pace,
    /// Called on each of the device's threads, so that a slow driver holds up no other device.
    pub open: Arc<dyn Fn() -> Result<Tested<J>> + Send + Sync>,
}

/// The running workers.
pub struct Rig<J: Job> {
    board: Arc<Board<J>>,
    reporter: Reporter,
    threads: Vec<JoinHandle<()>>,
}

impl<J: Job> Rig<J> {
    pub fn start(devices: Vec<Device<J>>, reporter: &Reporter) -> Result<Self> {
        let board = Arc::new(Board::new());
        let mut rig = Self { board, reporter: reporter.clone(), threads: Vec::new() };
        for device in devices.into_iter().map(Arc::new) {
            let id = reporter.add_device(&device.label, &device.name, device.threads);
            for _ in 0..device.threads {
                let thread = thread::Builder::new().name(device.label.clone());
                let (device, board, reporter) =
                    (device.clone(), rig.board.clone(), reporter.clone());
                let spawned = thread.spawn(move || {
                    let outcome =
                        catch_unwind(AssertUnwindSafe(|| work(&device, id, &board, &reporter)));
                    if let Err(error) = outcome.unwrap_or_else(|_| Err(anyhow!("it crashed"))) {
                        reporter.worker_failed(id, &error);
                    }
                });
                rig.threads.push(spawned.context("could not start a worker thread")?);
            }
        }
        Ok(rig)
    }

    /// A source's way in. Devices work for the lowest `rank` that has posted a job.
    pub fn feed(&self, rank: usize, quota: &Quota) -> Feed<J> {
        Feed::new(rank, self.board.clone(), self.reporter.clone(), quota.clone())
    }

    /// Waits until every device has passed its self-test or failed.
    pub async fn opened(&self) {
        self.reporter.until(|states| !states.contains(&DeviceState::Starting)).await;
    }

    /// Waits until no device is left to mine on.
    pub async fn all_failed(&self) -> anyhow::Error {
        self.reporter.until(|states| states.iter().all(|&s| s == DeviceState::Failed)).await;
        anyhow!("no device is working")
    }

    /// Lets the launches in flight finish. A hung device never does, so callers set a time limit.
    pub async fn stop(&self) {
        self.board.close();
        while !self.threads.iter().all(JoinHandle::is_finished) {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    }
}

impl<J: Job> Drop for Rig<J> {
    fn drop(&mut self) {
        self.board.close();
    }
}

fn work<J: Job>(
    device: &Device<J>,
    id: usize,
    board: &Board<J>,
    reporter: &Reporter,
) -> Result<()> {
    let Tested { searcher, method } = (device.open)()?;
    reporter.worker_ready(id, method);
    // Releasing the objects of a lost device can panic or hang, so a failed searcher is leaked.
    let mut searcher = ManuallyDrop::new(searcher);
    Worker::new(&mut **searcher, board, reporter, id, device.pace).run()?;
    drop(ManuallyDrop::into_inner(searcher));
    Ok(())
}
