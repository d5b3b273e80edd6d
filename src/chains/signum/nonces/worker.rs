//! One generator's loop: lease columns, make them, and check them by the reference or the first pass.

use std::collections::VecDeque;
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use parking_lot::Mutex;

use super::device::NonceDevice;
use super::generator::{Batch, Generator};
use super::order::{Order, Pass, WrongNonce};
use super::speeds::{Speeds, WorkerId};
use crate::chains::signum::{SCOOPS, Scoop};
use crate::engine::{HeldLease, JobBoard, WorkerContext};
use crate::reference::signum as reference;

/// The nonces that a CPU thread makes between samples. A sample costs about as much as its batch.
const MAX_UNSAMPLED_NONCES: usize = 4096;
const DEVICE_POLL_PERIOD: Duration = Duration::from_millis(1);
/// How often an idle worker looks for spare time, which changes with the disk's speed unannounced.
const SPARE_TIME_POLL_PERIOD: Duration = Duration::from_millis(20);

/// What the workers and the disks' threads have in common.
pub struct Shared {
    pub board: Arc<JobBoard<Order>>,
    pub speeds: Arc<Speeds>,
    pub wrong_nonce: OnceLock<WrongNonce>,
}

impl Shared {
    /// Ends the run, and returns the first wrong nonce that was found.
    pub fn blame(&self, device: String, nonce: u64) -> WrongNonce {
        let first = self.wrong_nonce.get_or_init(|| WrongNonce { device, nonce });
        self.board.close();
        first.clone()
    }
}

/// A batch that is on the device.
struct BatchInFlight {
    order: Arc<Order>,
    pass: Pass,
    columns: Range<usize>,
    batch: Batch,
    /// The fraction of the batch that has been counted as hashed.
    counted: f64,
    /// The sampled places in the batch, each with the thread that recomputes it with the reference.
    samples: Vec<(usize, JoinHandle<Vec<Scoop>>)>,
}

struct Worker<'a> {
    shared: &'a Shared,
    context: &'a WorkerContext<HeldLease<Order>>,
    id: WorkerId,
    largest_batch: usize,
    batches_in_flight: VecDeque<BatchInFlight>,
    unsampled: usize,
    /// When progress was last counted. None during a GPU's first batch, which includes allocation.
    last_counted: Option<Instant>,
    last_finished: Instant,
    batch_seconds: f64,
}

/// Works until the board closes, or the device fails or is given up.
pub fn run(
    shared: &Shared,
    device: &NonceDevice,
    context: &WorkerContext<HeldLease<Order>>,
) -> Result<()> {
    let (generator, method) = device.open(&context.reporter)?;
    context.ready(method);
    // Releasing the objects of a lost device can panic or hang, so a failed generator is leaked.
    let mut generator = ManuallyDrop::new(generator);
    let mut worker = Worker {
        shared,
        context,
        id: WorkerId {
            device: device.info.label.clone(),
            thread: context.thread,
            is_cpu: device.backend.is_cpu(),
        },
        largest_batch: device.largest_batch(),
        batches_in_flight: VecDeque::new(),
        unsampled: 0,
        last_counted: None,
        last_finished: Instant::now(),
        batch_seconds: 0.0,
    };
    while !context.in_flight.heartbeat.is_abandoned() && !shared.board.is_closed() {
        let seen = shared.board.revision();
        if let Some(pause) = worker.step(&mut **generator)? {
            shared.board.wait(seen, Some(pause));
        }
    }
    // Releasing a device waits for its launches, which may never end.
    if worker.batches_in_flight.is_empty() {
        drop(ManuallyDrop::into_inner(generator));
    }
    Ok(())
}

impl Worker<'_> {
    /// Starts a batch or finishes one. If it can do neither, it returns how long to pause.
    fn step(&mut self, generator: &mut dyn Generator) -> Result<Option<Duration>> {
        let heartbeat = &self.context.in_flight.heartbeat;
        if self.batches_in_flight.len() < generator.depth()
            && let Some((held, pass)) = self.lease()
        {
            self.start(generator, held, pass)?;
            return Ok(None);
        }
        if self.batches_in_flight.is_empty() {
            heartbeat.rest();
            return Ok(Some(SPARE_TIME_POLL_PERIOD));
        }
        let Some(hashed) = generator.poll()? else { return self.finish(generator).map(|()| None) };
        if hashed > self.batches_in_flight[0].counted {
            heartbeat.begin_step();
            self.count(hashed);
        }
        Ok(Some(DEVICE_POLL_PERIOD))
    }

    /// Leases columns, first for the disk that has had the fewest. A second pass that no disk waits
    /// for is taken only by an idle worker, and only if it will end before the worker is needed again.
    fn lease(&self) -> Option<(HeldLease<Order>, Pass)> {
        let board = &self.shared.board;
        let mut orders = board.all();
        orders.sort_by_cached_key(|order| order.meter.position() as u64);
        let take = |order: &Arc<Order>, pass| {
            Some((
                HeldLease::take(board, order, order.leases(pass), self.largest_batch as u64)?,
                pass,
            ))
        };
        let confirm = |order: &Arc<Order>, is_due: &dyn Fn() -> bool| {
            (order.may_be_confirmed(self.id.is_cpu) && is_due())
                .then(|| take(order, Pass::Confirm))?
        };
        let needed = |order: &Arc<Order>| {
            take(order, Pass::Make).or_else(|| confirm(order, &|| order.must_be_confirmed()))
        };
        let optional = |order: &Arc<Order>| {
            confirm(order, &|| {
                self.batches_in_flight.is_empty()
                    && order.meter.spare_seconds() > self.batch_seconds
            })
        };
        orders.iter().find_map(needed).or_else(|| orders.iter().find_map(optional))
    }

    fn start(
        &mut self,
        generator: &mut dyn Generator,
        held: HeldLease<Order>,
        pass: Pass,
    ) -> Result<()> {
        let order = held.work.clone();
        let columns = held.lease.start as usize..held.lease.end() as usize;
        // Record the lease before the launch, so that it is given back if the launch fails or hangs.
        if !self.context.in_flight.add(held) {
            return Ok(());
        }
        if self.batches_in_flight.is_empty() {
            self.context.in_flight.heartbeat.begin_step();
            self.last_counted = Some(Instant::now());
            self.last_finished = Instant::now();
        }
        let first = order.batch.first + columns.start as u64;
        let batch = Batch { first, count: columns.len(), ..order.batch };
        let places =
            if pass == Pass::Make { self.places_to_sample(&order, batch) } else { Vec::new() };
        let sample = |place: usize| {
            let recompute =
                move || reference::nonce(batch.account, first + place as u64, batch.poc);
            Ok((
                place,
                thread::Builder::new().spawn(recompute).context("could not start a thread")?,
            ))
        };
        let samples = places.into_iter().map(sample).collect::<Result<_>>()?;
        self.batches_in_flight.push_back(BatchInFlight {
            order,
            pass,
            columns,
            batch,
            counted: 0.0,
            samples,
        });
        self.last_counted.take_if(|_| !self.id.is_cpu && self.batch_seconds == 0.0);
        generator.start(batch)
    }

    fn places_to_sample(&mut self, order: &Order, batch: Batch) -> Vec<usize> {
        let anywhere = fastrand::usize(..batch.count);
        if !self.id.is_cpu {
            // Also sample the last nonce, since an index overflow would spoil the end of a batch.
            return vec![anywhere, batch.count - 1];
        }
        self.unsampled += batch.count;
        if order.is_sampled_by_cpu.swap(true, SeqCst) && self.unsampled <= MAX_UNSAMPLED_NONCES {
            return Vec::new();
        }
        self.unsampled = 0;
        vec![anywhere]
    }

    /// Records that this share of the oldest batch is hashed.
    fn count(&mut self, hashed: f64) {
        let task = &mut self.batches_in_flight[0];
        let nonces =
            (hashed - std::mem::replace(&mut task.counted, hashed)) * task.batch.count as f64;
        if let Some(since) = self.last_counted.replace(Instant::now()) {
            self.shared.speeds.hashed(&self.id, nonces, since.elapsed());
        }
        if task.pass == task.order.last_needed_pass() {
            task.order.meter.made(nonces);
        }
    }

    fn finish(&mut self, generator: &mut dyn Generator) -> Result<()> {
        let heartbeat = &self.context.in_flight.heartbeat;
        heartbeat.begin_step();
        let checked = self.batches_in_flight[0].samples.len() as u64;
        match self.batches_in_flight[0].pass {
            Pass::Make => self.store(generator)?,
            Pass::Confirm => self.compare(generator)?,
        }
        self.count(1.0);
        let Some(task) = self.batches_in_flight.pop_front() else { return Ok(()) };
        self.batch_seconds = self.last_finished.elapsed().as_secs_f64();
        self.last_finished = Instant::now();
        self.shared.speeds.finished_batch(&self.id, task.batch.count as u64, checked);
        heartbeat.finished_launch();
        heartbeat.begin_step();
        if let Some(held) = self.context.in_flight.take_oldest() {
            match task.pass {
                Pass::Make => task.order.makers.lock().push((task.columns, self.id.device.clone())),
                Pass::Confirm => {
                    _ = task.order.confirmed.fetch_add(task.batch.count as u64, SeqCst)
                }
            }
            held.finish();
        }
        Ok(())
    }

    /// Puts the oldest batch into its buffer, and compares its samples.
    fn store(&mut self, generator: &mut dyn Generator) -> Result<()> {
        let heartbeat = &self.context.in_flight.heartbeat;
        let BatchInFlight { order, columns, batch, samples, .. } = &mut self.batches_in_flight[0];
        let sampled = Vec::from_iter(
            samples.iter().map(|&(place, _)| (place, Mutex::new(vec![[0; 16]; SCOOPS]))),
        );
        generator.finish(&|row, scoops| {
            heartbeat.begin_step();
            sampled.iter().for_each(|(place, nonce)| nonce.lock()[row] = scoops[*place]);
            let stored = order.buffer.as_ref().map(|buffer| buffer.row_mut(row));
            // Check under the row's lock: an abandoned worker may wake after the buffer has been reused.
            if let Some(mut stored) = stored.filter(|_| !heartbeat.is_abandoned()) {
                stored[columns.clone()].copy_from_slice(scoops);
            }
        })?;
        for ((place, expected), (_, made)) in samples.drain(..).zip(sampled) {
            if expected.join().ok() != Some(made.into_inner()) {
                self.shared.blame(self.id.device.clone(), batch.first + place as u64);
            }
        }
        Ok(())
    }

    /// Compares the oldest batch with what its buffer holds. The plain code settles a difference.
    fn compare(&self, generator: &mut dyn Generator) -> Result<()> {
        let BatchInFlight { order, columns, batch, .. } = &self.batches_in_flight[0];
        let buffer = order.buffer.as_ref().context("there is no first pass to compare with")?;
        let difference = OnceLock::new();
        generator.finish(&|row, scoops| {
            self.context.in_flight.heartbeat.begin_step();
            let stored = &buffer.row(row)[columns.clone()];
            if stored != scoops
                && !order.is_withdrawn.load(SeqCst)
                && let Some(place) = (0..scoops.len()).find(|&place| stored[place] != scoops[place])
            {
                let _ = difference.set((row, place, stored[place]));
            }
        })?;
        if let Some((row, place, stored)) = difference.into_inner() {
            let nonce = batch.first + place as u64;
            let was_right = reference::nonce(batch.account, nonce, batch.poc)[row] == stored;
            let first_maker = || order.maker_of(columns.start + place);
            self.shared
                .blame(if was_right { self.id.device.clone() } else { first_maker() }, nonce);
        }
        Ok(())
    }
}
