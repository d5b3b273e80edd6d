//! Keeps launches in flight, each with its own queue and result buffer, and waits without spinning.

use std::collections::VecDeque;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::program::{Compiler, MAX_RESULTS};
use super::queue::{Buffer, MAX_SLEEP, Queue, Running};
use crate::engine::{Index, LaunchResult, Lease};

/// The launch slots. Separate queues let a launch use the compute units that the last leaves idle.
pub struct Launches {
    idle: Vec<Slot>,
    busy: VecDeque<(Slot, Running, Lease)>,
    last_wait: Duration,
}

pub struct Slot {
    /// The slot's index, in `0..depth`. Unique among the launches in flight.
    pub number: usize,
    pub queue: Queue,
    /// What the prelude's `report` writes to.
    pub results: Buffer<u32>,
}

impl Launches {
    pub fn new(compiler: &Compiler, depth: usize) -> Result<Self> {
        let slot = |number| {
            let queue = Queue::new(&compiler.allocator())?;
            let mut results = compiler.allocator().buffer(1 + MAX_RESULTS)?;
            queue.write(&mut results, &[0; 1 + MAX_RESULTS])?;
            Ok(Slot { number, queue, results })
        };
        let idle = (0..depth).map(slot).collect::<Result<_>>()?;
        Ok(Self { idle, busy: VecDeque::new(), last_wait: Duration::ZERO })
    }

    /// `enqueue` starts the kernels that search `lease`, and returns the last.
    pub fn start(
        &mut self,
        lease: Lease,
        enqueue: impl FnOnce(&Slot) -> Result<Running>,
    ) -> Result<()> {
        let slot = self.idle.pop().context("too many launches are in flight")?;
        let running = enqueue(&slot)?;
        self.busy.push_back((slot, running, lease));
        Ok(())
    }

    pub fn in_flight(&self) -> usize {
        self.busy.len()
    }

    /// Whether [`Self::finish`] would have to wait.
    pub fn is_oldest_running(&self) -> Result<bool> {
        self.busy.front().map_or(Ok(false), |(_, running, _)| Ok(!running.is_done()?))
    }

    /// Waits for all launches in flight. Each must still be collected with [`Self::finish`].
    pub fn wait_for_all(&self) -> Result<()> {
        self.busy.iter().try_for_each(|(_, running, _)| running.wait())
    }

    /// Waits for the oldest launch, and returns the indexes that it reported.
    pub fn finish(&mut self) -> Result<LaunchResult<Index>> {
        let (mut slot, running, lease) = self.busy.pop_front().context("no launch is in flight")?;
        self.wait(&running)?;
        let mut results = [0; 1 + MAX_RESULTS];
        slot.queue.read(&slot.results, 0, &mut results)?;
        let [count, offsets @ ..] = results;
        if count != 0 {
            slot.queue.write(&mut slot.results, &[0])?;
        }
        self.idle.push(slot);
        Ok(offsets.get(..count as usize).map_or(LaunchResult::Overflowed, |offsets| {
            LaunchResult::Complete(offsets.iter().map(|&o| lease.start + Index::from(o)).collect())
        }))
    }

    /// Sleeps through most of the expected time. Waking late costs nothing while the next launch
    /// is running.
    fn wait(&mut self, running: &Running) -> Result<()> {
        let began = Instant::now();
        if !running.is_done()? {
            sleep(MAX_SLEEP.min(self.last_wait * 3 / 4));
        }
        running.wait()?;
        self.last_wait = began.elapsed();
        Ok(())
    }
}
