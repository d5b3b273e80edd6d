//! Starts and stops the workers' threads.

use std::cell::RefCell;
use std::mem::ManuallyDrop;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};

use super::board::Board;
use super::launch::Shift;
use super::pacer::Pacer;
use super::watchdog::History;
use super::worker::Worker;
use super::{DeviceState, Feed, Job, Pace, Quota, Remedy, Reporter, Tested, Trouble, Watchdog};

const WATCH_PERIOD: Duration = Duration::from_millis(50);

/// A device to mine on. A CPU is one device with several threads.
pub struct Device<J: Job> {
    /// Short and unique, such as `gpu0`.
    pub label: String,
    pub name: String,
    pub pci: Option<String>,
    pub threads: usize,
    pub pace: Pace,
    /// Called on each of the device's threads, so that a slow driver holds up no other device.
    pub open: Arc<dyn Fn() -> Result<Tested<J>> + Send + Sync>,
}

/// The running workers.
pub struct Rig<J: Job> {
    board: Arc<Board<J>>,
    reporter: Reporter,
    posts: RefCell<Vec<Post<J>>>,
}

/// One of a device's threads, or those that have followed it.
struct Post<J: Job> {
    seat: Seat<J>,
    thread: JoinHandle<()>,
    history: History,
}

struct Seat<J: Job> {
    device: Arc<Device<J>>,
    id: usize,
    nth: usize,
    shift: Arc<Shift<J>>,
}

impl<J: Job> Rig<J> {
    pub fn start(devices: Vec<Device<J>>, reporter: &Reporter) -> Result<Self> {
        let rig = Self {
            board: Arc::new(Board::new()),
            reporter: reporter.clone(),
            posts: RefCell::default(),
        };
        for device in devices.into_iter().map(Arc::new) {
            let id = reporter.add_device(
                &device.label,
                &device.name,
                device.pci.clone(),
                device.threads,
            );
            for nth in 0..device.threads {
                let seat = Seat { device: device.clone(), id, nth, shift: Shift::new() };
                let thread = rig.spawn(&seat)?;
                rig.posts.borrow_mut().push(Post { seat, thread, history: History::new() });
            }
        }
        Ok(rig)
    }

    fn spawn(&self, seat: &Seat<J>) -> Result<JoinHandle<()>> {
        let seat = Seat { device: seat.device.clone(), shift: seat.shift.clone(), ..*seat };
        let (board, reporter) = (self.board.clone(), self.reporter.clone());
        let thread = thread::Builder::new().name(seat.device.label.clone()).spawn(move || {
            let outcome = catch_unwind(AssertUnwindSafe(|| work(&seat, &board, &reporter)));
            if let Err(error) = outcome.unwrap_or_else(|_| Err(anyhow!("it crashed")))
                && !seat.shift.pulse.is_abandoned()
            {
                reporter.worker_stopped(seat.id, seat.nth, Some(&error));
            }
        });
        thread.context("could not start a worker thread")
    }

    /// Marks the workers that hang or fail, and restarts them if it may. Ends when mining cannot,
    /// or should not, go on.
    pub async fn watch(&self, watchdog: Watchdog) -> Trouble {
        loop {
            tokio::time::sleep(WATCH_PERIOD).await;
            let mut posts = self.posts.borrow_mut();
            for Post { seat, thread, history } in posts.iter_mut() {
                let is_hung =
                    !thread.is_finished() && seat.shift.pulse.is_overdue(watchdog.patience);
                if !seat.shift.pulse.is_abandoned() && (is_hung || thread.is_finished()) {
                    seat.shift.abandon();
                    if is_hung {
                        self.reporter.worker_stopped(seat.id, seat.nth, None);
                    }
                    // One that never worked is unfit, rather than in trouble.
                    let has_worked = seat.shift.pulse.has_worked() || history.has_restarted();
                    match (watchdog.remedy, has_worked) {
                        (Remedy::Exit, has_worked) if has_worked || is_hung => {
                            return Trouble::Stopped(seat.device.label.clone());
                        }
                        (Remedy::Restart, true) => history.plan_restart(),
                        _ => {}
                    }
                }
                if history.take_due_restart() {
                    seat.shift = Shift::new();
                    self.reporter.worker_restarted(seat.id);
                    match self.spawn(seat) {
                        Ok(new) => *thread = new,
                        Err(error) => {
                            seat.shift.abandon();
                            self.reporter.worker_stopped(seat.id, seat.nth, Some(&error));
                            history.plan_restart();
                        }
                    }
                }
            }
            if posts
                .iter()
                .all(|post| post.seat.shift.pulse.is_abandoned() && !post.history.will_restart())
            {
                return Trouble::NoDeviceLeft;
            }
        }
    }

    /// A source's way in. Devices work for the lowest `rank` that has posted a job.
    pub fn feed(&self, rank: usize, quota: &Quota) -> Feed<J> {
        Feed::new(rank, self.board.clone(), self.reporter.for_server(rank), quota.clone())
    }

    /// Waits until every device has passed its self-test or failed.
    pub async fn opened(&self) {
        self.reporter.until(|states| !states.contains(&DeviceState::Starting)).await;
    }

    /// Lets the launches in flight finish, but for those of workers that are known to hang. One may
    /// yet do so, so callers set a time limit.
    pub async fn stop(&self) {
        self.close();
        while !self
            .posts
            .borrow()
            .iter()
            .all(|post| post.thread.is_finished() || post.seat.shift.pulse.is_abandoned())
        {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    }

    fn close(&self) {
        self.board.close();
        self.reporter.end();
    }
}

impl<J: Job> Drop for Rig<J> {
    fn drop(&mut self) {
        self.close();
    }
}

fn work<J: Job>(seat: &Seat<J>, board: &Arc<Board<J>>, reporter: &Reporter) -> Result<()> {
    let Seat { device, id, nth, shift } = seat;
    shift.pulse.begin_slow_step();
    let Tested { searcher, method } = (device.open)()?;
    if !shift.pulse.is_abandoned() {
        reporter.worker_ready(*id, *nth, method);
    }
    // Releasing the objects of a lost device can panic or hang, so a failed searcher is leaked.
    let mut searcher = ManuallyDrop::new(searcher);
    let pacer = Pacer::new(device.pace, searcher.shape());
    Worker::new(board.clone(), reporter.clone(), *id, pacer, shift.clone()).run(&mut **searcher)?;
    drop(ManuallyDrop::into_inner(searcher));
    Ok(())
}
