//! The devices that make nonces, under the engine's supervisor, and the orders that disks post.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::buffer::NonceBuffer;
use super::device::NonceDevice;
use super::generator::Batch;
use super::meter::Meter;
use super::order::{Confirmation, Order, Pass, WrongNonce};
use super::speeds::{DeviceRate, Speeds};
use super::worker::{self, Shared};
use crate::chains::signum::Poc;
use crate::engine::{
    DeviceFailure, HeldLease, INSPECTION_PERIOD, JobBoard, Reporter, Supervisor, Watchdog,
};

/// The threads that make nonces. Dropping it tells them to end, without waiting for them.
pub struct Hashers {
    shared: Arc<Shared>,
    supervisor: Arc<Supervisor<HeldLease<Order>>>,
    failure: Arc<OnceLock<DeviceFailure>>,
    next_slot: AtomicUsize,
}

impl Hashers {
    pub fn start(
        devices: &[NonceDevice],
        watchdog: Watchdog,
        speeds: &Arc<Speeds>,
        reporter: &Reporter,
    ) -> Result<Self> {
        let shared = Shared {
            board: JobBoard::shared(),
            speeds: speeds.clone(),
            wrong_nonce: OnceLock::new(),
        };
        let hashers = Self {
            shared: Arc::new(shared),
            supervisor: Arc::new(Supervisor::new(reporter)),
            failure: Arc::default(),
            next_slot: AtomicUsize::new(0),
        };
        devices.iter().try_for_each(|device| hashers.add(device.clone()))?;
        hashers.watch(watchdog).context("could not start a thread")?;
        Ok(hashers)
    }

    pub fn add(&self, device: NonceDevice) -> Result<()> {
        let shared = self.shared.clone();
        self.supervisor
            .add(device.info.clone(), move |context| worker::run(&shared, &device, context))
            .map(drop)
    }

    fn watch(&self, watchdog: Watchdog) -> std::io::Result<()> {
        let shared = self.shared.clone();
        let supervisor = self.supervisor.clone();
        let failure = self.failure.clone();
        let watch = move || {
            while !shared.board.is_closed() {
                if let Err(found) = supervisor.inspect(watchdog) {
                    failure.get_or_init(|| found);
                    shared.board.close();
                }
                shared.speeds.retain_devices(|label| supervisor.is_working(label));
                thread::sleep(INSPECTION_PERIOD);
            }
        };
        thread::Builder::new().name("watchdog".into()).spawn(watch).map(drop)
    }

    /// Posts an order to make `batch` in the first columns of `buffer`.
    pub fn order(
        &self,
        batch: Batch,
        buffer: &Arc<NonceBuffer>,
        confirmation: Confirmation,
        meter: &Arc<Meter>,
    ) -> PostedOrder<'_> {
        let order = Arc::new(Order::new(batch, Some(buffer.clone()), confirmation, meter));
        let slot = self.next_slot.fetch_add(1, SeqCst);
        self.shared.board.post(slot, order.clone());
        PostedOrder { hashers: self, slot, order, buffer: buffer.clone() }
    }

    /// An error once a device has made a wrong nonce, or the devices have stopped.
    fn check(&self) -> Result<()> {
        match (self.shared.wrong_nonce.get(), self.failure.get()) {
            (Some(wrong), _) => Err(wrong.clone().into()),
            (None, Some(failure)) => Err(failure.clone().into()),
            (None, None) => Ok(()),
        }
    }

    fn wait_until(&self, holds: impl Fn() -> bool) -> Result<()> {
        loop {
            let seen = self.shared.board.revision();
            // Test this before the errors: a worker reports a wrong nonce before it ends its lease.
            let is_done = holds();
            self.check()?;
            if is_done {
                return Ok(());
            }
            self.shared.board.wait(seen, Some(INSPECTION_PERIOD));
        }
    }
}

impl Drop for Hashers {
    fn drop(&mut self) {
        self.shared.board.close();
    }
}

/// Withdraws what is left of the order when it is dropped.
pub struct PostedOrder<'a> {
    hashers: &'a Hashers,
    slot: usize,
    order: Arc<Order>,
    pub buffer: Arc<NonceBuffer>,
}

impl PostedOrder<'_> {
    pub fn batch(&self) -> Batch {
        self.order.batch
    }

    /// Waits until the nonces may be used: they are there, and their samples have passed.
    pub fn wait(&self) -> Result<()> {
        self.hashers.wait_until(|| self.order.has_finished(self.order.last_needed_pass()))
    }

    /// Waits for the second pass if there is time for it. Returns the nonces that it has confirmed.
    pub fn settle(&self) -> Result<u64> {
        let is_awaited = self.order.must_be_confirmed();
        self.order.is_awaited.store(is_awaited, SeqCst);
        self.hashers.shared.board.wake();
        self.hashers.wait_until(|| !is_awaited || self.order.has_finished(Pass::Confirm))?;
        Ok(self.order.confirmed.load(SeqCst))
    }

    /// Ends the run, blaming the device that made this column, which the reference found wrong.
    pub fn blame(&self, column: usize) -> WrongNonce {
        self.hashers.shared.blame(self.order.maker_of(column), self.batch().first + column as u64)
    }
}

impl Drop for PostedOrder<'_> {
    fn drop(&mut self) {
        self.order.is_withdrawn.store(true, SeqCst);
        self.hashers.shared.board.withdraw(self.slot);
    }
}

/// Each device's rate over at least `time`, with the rows copied out and sampled but not kept.
/// None for a device that hung or failed. Also returns when the warm-up ended.
pub fn measure(
    devices: &[NonceDevice],
    warm_up: Duration,
    time: Duration,
    watchdog: Watchdog,
    reporter: &Reporter,
) -> Result<(Vec<Option<DeviceRate>>, Instant)> {
    let speeds = Arc::default();
    let hashers = Hashers::start(devices, watchdog, &speeds, reporter)?;
    let endless = Batch { account: 1, first: 0, count: usize::MAX / 2, poc: Poc::Two };
    let order = Order::new(endless, None, Confirmation::None, &Meter::new(&speeds, 0));
    hashers.shared.board.post(0, Arc::new(order));

    let tally = |NonceDevice { info, .. }: &NonceDevice| {
        hashers.supervisor.is_working(&info.label).then(|| speeds.tally(&info.label))
    };
    let has_run = |device: &NonceDevice, time: Duration| {
        let long_enough =
            |tally: DeviceRate| tally.spans.into_iter().filter(|&span| span >= time).count();
        tally(device).is_none_or(|tally| long_enough(tally) == device.info.threads)
    };
    hashers.wait_until(|| devices.iter().all(|device| has_run(device, warm_up)))?;
    speeds.restart_tallies();
    let began = Instant::now();
    hashers.wait_until(|| devices.iter().all(|device| has_run(device, time)))?;
    Ok((devices.iter().map(tally).collect(), began))
}
