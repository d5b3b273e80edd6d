//! Nonces on OpenCL. While one batch is hashed, the last one's rows are copied out.

use std::collections::VecDeque;
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use parking_lot::Mutex;

use super::generator::{Batch, Generator, Put};
use crate::chains::signum::{NONCE_BYTES, Poc, SCOOP_BYTES, SCOOPS, Scoop};
use crate::opencl::{
    self, Allocator, Buffer, Compiler, GROUP_SIZE, Kernel, Pinned, Queue, Running, SourceFile,
    TuningParam, Variant,
};

pub const SOURCE: SourceFile = opencl::source_file!("nonces.cl");

const DEPTH: usize = 2;
/// The digests in a nonce, plus one for the key. The key takes as long as about 60 others.
const DIGESTS: u32 = 2 * SCOOPS as u32 + 1;
/// The most take a fast card a few milliseconds. A slow one gets fewer, to stay near `LAUNCH_TIME`.
const DIGESTS_PER_LAUNCH: (u32, u32) = (8, 128);
const LAUNCH_TIME: Duration = Duration::from_millis(200);
/// The size of a nonce on the device, with its seed and key, in quads of 16 bytes.
const NONCE_QUADS: usize = 4 * SCOOPS + 6;
/// Three warps for each scheduler hide the latency of Shabal's steps. Two nonces in each work-item
/// would hide more, but every batch takes longer then, and so does a plot that waits for its disk.
const NONCES_PER_GPU_UNIT: usize = 384;
/// The threads that copy rows out of pinned memory, each with a part of it.
const COPY_THREADS: usize = 12;
const MAX_LOAD_BYTES: u64 = 16 << 20;
const MIN_LOADS: u64 = 512;

type Quad = [u32; 4];

/// One group for each unit hashes faster by itself, but far slower while rows are copied beside it.
fn group_size(device: &opencl::Device) -> u32 {
    if device.is_gpu { 128 } else { 8 }
}

pub fn params(device: &opencl::Device) -> [TuningParam; 2] {
    [
        TuningParam::new(GROUP_SIZE, &[group_size(device)]),
        TuningParam::new("STREAMING_LOADS", &[device.is_volta_or_later.into()]),
    ]
}

pub fn largest_batch(device: &opencl::Device, options: &opencl::Options) -> usize {
    let group = options.group_size.unwrap_or(group_size(device)).min(device.largest_group) as usize;
    let wanted =
        device.compute_units as usize * if device.is_gpu { NONCES_PER_GPU_UNIT } else { group };
    let bytes = (device.memory_budget / DEPTH as u64).min(device.largest_buffer);
    wanted.min(bytes as usize / size_of::<[Quad; NONCE_QUADS]>() / group * group)
}

/// The bytes that a copy thread moves at a time, for a batch of this size.
fn load_bytes(batch_bytes: u64) -> u64 {
    MAX_LOAD_BYTES.min(batch_bytes / MIN_LOADS)
}

/// The room for one load of this batch: at least a row, and never more for a smaller batch.
fn load_scoops(batch: Batch) -> usize {
    (load_bytes(batch.count as u64 * NONCE_BYTES) as usize / SCOOP_BYTES).max(batch.count)
}

pub fn staging_bytes(batch_bytes: u64) -> u64 {
    COPY_THREADS as u64 * load_bytes(batch_bytes)
}

/// Device memory that grows with the batches, so that a small plot takes little.
struct Slot {
    nonces: usize,
    buffer: Buffer<Quad>,
}

struct Staging {
    scoops: usize,
    on_device: Buffer<Scoop>,
    pinned: Pinned,
}

/// A batch in flight.
struct Hashing {
    slot: Slot,
    batch: Batch,
    began: Instant,
    launches: usize,
    /// The launches that are not yet known to have ended.
    running: VecDeque<Running>,
}

/// A larger batch is taken to be slower in proportion, and a smaller one to be no faster.
fn digests_per_launch(nonces: usize, last_batch: Option<(usize, Duration)>) -> u32 {
    let (fewest, most) = DIGESTS_PER_LAUNCH;
    let Some((last_nonces, took)) = last_batch else { return fewest };
    let expected = took.mul_f64((nonces as f64 / last_nonces as f64).max(1.0));
    ((f64::from(DIGESTS) * LAUNCH_TIME.div_duration_f64(expected)) as u32).clamp(fewest, most)
}

pub struct Kernels {
    make_digests: Kernel,
    make_rows: Kernel,
    group_size: usize,
    allocator: Allocator,
    hashing: Queue,
    copying: Queue,
    idle: Vec<Slot>,
    busy: VecDeque<Hashing>,
    /// The nonces of the last batch, and a time that it took no more than.
    last_batch: Option<(usize, Duration)>,
    staging: Option<Staging>,
}

impl Kernels {
    pub fn new(compiler: &Compiler, variant: &Variant) -> Result<Self> {
        let program = compiler.build(variant)?;
        let allocator = compiler.allocator();
        Ok(Self {
            make_digests: program.kernel("make_digests")?,
            make_rows: program.kernel("make_rows")?,
            group_size: variant.get(GROUP_SIZE) as usize,
            hashing: Queue::new(&allocator)?,
            copying: Queue::new(&allocator)?,
            allocator,
            idle: Vec::new(),
            busy: VecDeque::new(),
            last_batch: None,
            staging: None,
        })
    }

    /// Call it before a batch's launches. NVIDIA's driver waits for all that are queued before it allocates.
    fn grow_staging(&mut self, batch: Batch) -> Result<()> {
        let scoops = load_scoops(batch);
        if self.staging.as_ref().is_none_or(|staging| staging.scoops < scoops) {
            self.staging = None;
            self.staging = Some(Staging {
                scoops,
                on_device: self.allocator.buffer(scoops)?,
                pinned: Pinned::new(&self.allocator, COPY_THREADS * scoops * SCOOP_BYTES)?,
            });
        }
        Ok(())
    }

    fn copy_out(&mut self, nonces: &Buffer<Quad>, batch: Batch, put: &Put) -> Result<()> {
        let rows_per_load = load_scoops(batch) / batch.count;
        let scoops = rows_per_load * batch.count;
        let Staging { on_device, pinned, .. } =
            self.staging.as_mut().context("no batch was started")?;

        let (give_back, empty_parts) = mpsc::channel();
        let (hand_over, loads) = mpsc::channel::<(std::ops::Range<usize>, &mut [Scoop])>();
        let loads = Mutex::new(loads);
        thread::scope(|scope| {
            // Move the sender in, so that any exit from this scope ends the copy threads.
            let hand_over = hand_over;
            for part in pinned.as_mut_slice().chunks_exact_mut(scoops).take(COPY_THREADS) {
                let give_back = give_back.clone();
                let next_load = || loads.lock().recv();
                let _ = give_back.send(part);
                let copy = move || {
                    while let Ok((rows, part)) = next_load() {
                        rows.zip(part.chunks(batch.count))
                            .for_each(|(row, scoops)| put(row, scoops));
                        let _ = give_back.send(part);
                    }
                };
                thread::Builder::new()
                    .spawn_scoped(scope, copy)
                    .context("could not start a thread")?;
            }
            for first in (0..SCOOPS).step_by(rows_per_load) {
                let rows = first..SCOOPS.min(first + rows_per_load);
                let [count, first_row, row_count] =
                    [batch.count, first, rows.len()].map(|n| n as u32);
                let is_poc2 = u32::from(batch.poc == Poc::Two);
                let scoops = rows.len() * batch.count;
                let arguments: [&dyn opencl::Argument; 6] =
                    [&count, &first_row, &row_count, &is_poc2, nonces, &*on_device];
                self.copying.run(&self.make_rows, &arguments, 4 * scoops as u64)?;
                let part = empty_parts.recv()?;
                self.copying.read(on_device, 0, &mut part[..scoops])?;
                let _ = hand_over.send((rows, part));
            }
            Ok(())
        })
    }
}

impl Generator for Kernels {
    fn depth(&self) -> usize {
        DEPTH
    }

    fn start(&mut self, batch: Batch) -> Result<()> {
        self.grow_staging(batch)?;
        let nonces = batch.count.next_multiple_of(self.group_size);
        let slot = match self.idle.pop().filter(|slot| slot.nonces >= nonces) {
            Some(slot) => slot,
            None => Slot { nonces, buffer: self.allocator.buffer(nonces * NONCE_QUADS)? },
        };
        let count = batch.count as u32;
        let began = Instant::now();
        let step = digests_per_launch(nonces, self.last_batch);
        let mut running = VecDeque::new();
        for first in (0..DIGESTS).step_by(step as usize) {
            let end = DIGESTS.min(first + step);
            running.push_back(self.hashing.run(
                &self.make_digests,
                &[&batch.account, &batch.first, &count, &first, &end, &3_u32, &5_u32, &slot.buffer],
                count.into(),
            )?);
        }
        self.busy.push_back(Hashing { slot, batch, began, launches: running.len(), running });
        Ok(())
    }

    fn poll(&mut self) -> Result<Option<f64>> {
        let Hashing { launches, running, .. } =
            self.busy.front_mut().context("no batch is in flight")?;
        while let Some(oldest) = running.front() {
            if !oldest.is_done()? {
                return Ok(Some(1.0 - running.len() as f64 / *launches as f64));
            }
            running.pop_front();
        }
        Ok(None)
    }

    fn finish(&mut self, put: &Put) -> Result<()> {
        let Hashing { slot, batch, began, running, .. } =
            self.busy.pop_front().context("no batch is in flight")?;
        running.back().map_or(Ok(()), Running::wait)?;
        self.last_batch = Some((batch.count.next_multiple_of(self.group_size), began.elapsed()));
        self.copy_out(&slot.buffer, batch, put)?;
        self.idle.push(slot);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_card_and_an_untried_size_get_short_launches() {
        let after = |nonces, seconds| Some((nonces, Duration::from_secs(seconds)));
        let histories =
            [None, after(128, 1), after(50_000, 1), after(50_000, 100), after(99_000, 100)];
        assert_eq!(histories.map(|last| digests_per_launch(50_000, last)), [8, 8, 128, 16, 16]);
    }
}
