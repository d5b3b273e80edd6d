//! One generator's loop: take columns, make them, and hold samples to the plain check.

use std::collections::VecDeque;
use std::mem::ManuallyDrop;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Result, anyhow};
use parking_lot::Mutex;

use super::hashers::{Desk, Stretch};
use super::{Batch, Generator, Maker};
use crate::chains::signum::{SCOOPS, Scoop, plain};
use crate::engine::{Event, Reporter};

/// A sample costs about as much as a CPU thread's whole batch, so not each of those gets one.
const MOST_NONCES_UNSAMPLED: usize = 4096;
/// While a batch is in flight, how long to look for another before looking at the device again.
const GLANCE: Duration = Duration::from_millis(1);
const IDLE_WAIT: Duration = Duration::from_secs(60);

#[derive(Clone, Copy)]
pub struct Seat {
    pub thread: usize,
    pub device: usize,
    pub speaks_for_device: bool,
}

struct Task {
    stretch: Stretch,
    batch: Batch,
    /// Places in the batch, each with the thread that recomputes it meanwhile.
    samples: Vec<(usize, JoinHandle<Vec<Scoop>>)>,
}

pub fn run(desk: &Desk, seat: Seat, maker: &Maker, reporter: &Reporter) {
    let mut worker = Worker { desk, seat, maker, tasks: VecDeque::new(), unsampled: 0 };
    let outcome = catch_unwind(AssertUnwindSafe(|| worker.work(reporter)));
    if let Err(error) = outcome.unwrap_or_else(|_| Err(anyhow!("it crashed"))) {
        reporter.announce(Event::DeviceFailed {
            device: maker.label.clone(),
            error: format!("{error:#}"),
        });
        desk.failed(seat.thread, worker.tasks.into_iter().map(|task| task.stretch));
    }
}

struct Worker<'a> {
    desk: &'a Desk,
    seat: Seat,
    maker: &'a Maker,
    tasks: VecDeque<Task>,
    unsampled: usize,
}

impl Worker<'_> {
    fn work(&mut self, reporter: &Reporter) -> Result<()> {
        let Maker { label, name, means } = self.maker;
        let (generator, method) = means.open(reporter)?;
        if self.seat.speaks_for_device {
            reporter.announce(Event::DeviceReady {
                device: label.clone(),
                name: name.clone(),
                method,
            });
        }
        // Releasing the objects of a lost device can panic or hang, so a failed generator is leaked.
        let mut generator = ManuallyDrop::new(generator);
        while !self.desk.is_closed() {
            let patience = if self.tasks.is_empty() { IDLE_WAIT } else { GLANCE };
            if self.tasks.len() < generator.depth()
                && let Some(stretch) = self.desk.take(means.largest_batch(), patience)
            {
                let batch = self.begin(stretch, generator.depth() > 1);
                generator.start(batch)?;
            } else if self.tasks.len() == generator.depth()
                || (!self.tasks.is_empty() && generator.is_ready()?)
            {
                self.finish(&mut **generator)?;
            }
        }
        drop(ManuallyDrop::into_inner(generator));
        Ok(())
    }

    fn begin(&mut self, stretch: Stretch, is_opencl: bool) -> Batch {
        let (whole, count) = (stretch.ticket.batch, stretch.columns.len());
        let batch = Batch { first: whole.first + stretch.columns.start as u64, count, ..whole };
        let is_first = !stretch.ticket.is_sampled[self.seat.device].swap(true, Ordering::Relaxed);
        self.unsampled += count;
        let mut places = Vec::new();
        if is_opencl || is_first || self.unsampled > MOST_NONCES_UNSAMPLED {
            self.unsampled = 0;
            places.push(fastrand::usize(..count));
            // An index that overflows spoils the end of a batch.
            places.extend(is_opencl.then_some(count - 1));
        }
        let sample = |place: usize| {
            (
                place,
                thread::spawn(move || {
                    plain::nonce(batch.account, batch.first + place as u64, batch.poc)
                }),
            )
        };
        self.tasks.push_back(Task {
            stretch,
            batch,
            samples: places.into_iter().map(sample).collect(),
        });
        batch
    }

    fn finish(&mut self, generator: &mut dyn Generator) -> Result<()> {
        let Some(Task { stretch, batch, samples }) = self.tasks.front_mut() else { return Ok(()) };
        let seen: Vec<_> =
            samples.iter().map(|&(place, _)| (place, Mutex::new(vec![[0; 16]; SCOOPS]))).collect();
        generator.finish(&|row, scoops| {
            seen.iter().for_each(|(place, nonce)| nonce.lock()[row] = scoops[*place]);
            if let Some(sheet) = &stretch.ticket.sheet {
                sheet.row_mut(row)[stretch.columns.clone()].copy_from_slice(scoops);
            }
        })?;
        for ((place, expected), (_, made)) in samples.drain(..).zip(&seen) {
            if expected.join().ok().as_ref() != Some(&made.lock()) {
                let (label, number) = (&self.maker.label, batch.first + place as u64);
                self.desk.mismatch(format!("{label} made nonce {number} wrongly, and none of its batch was used; check its clocks"));
                return Ok(());
            }
        }
        self.desk.done(self.seat.thread, stretch, seen.len());
        self.tasks.pop_front();
        Ok(())
    }
}
