//! Nonces on OpenCL. While one batch is hashed, the last one's rows are copied out.

use std::collections::VecDeque;
use std::sync::mpsc;
use std::thread;

use anyhow::{Context, Result};
use parking_lot::Mutex;

use super::{Batch, Generator, Put};
use crate::chains::signum::{Poc, SCOOP_BYTES, SCOOPS, Scoop};
use crate::opencl::{
    self, Allocator, Buffer, Compiler, GROUP_SIZE, Kernel, Knob, Pinned, Queue, Running,
    SourceFile, Variant,
};

pub const SOURCE: SourceFile = opencl::source_file!("nonces.cl");

const DEPTH: usize = 2;
/// With the key, which takes as long as 60 others.
const DIGESTS: u32 = 2 * SCOOPS as u32 + 1;
/// Some milliseconds a launch, since a batch is no more than the device runs at once.
const DIGESTS_PER_LAUNCH: u32 = 128;
/// A nonce on the device, with its seed and key.
const NONCE_QUADS: usize = 4 * SCOOPS + 6;
/// Three warps for each scheduler hide the latency of Shabal's steps.
const NONCES_PER_GPU_UNIT: usize = 384;
/// The threads that copy rows out of pinned memory, each with a part of it.
const PORTERS: usize = 12;
const LARGEST_LOAD: u64 = 8 << 20;
const FEWEST_LOADS: u64 = 512;

type Quad = [u32; 4];

fn group_size(device: &opencl::Device) -> u32 {
    if device.is_gpu { 128 } else { 8 }
}

pub fn knobs(device: &opencl::Device) -> [Knob; 1] {
    [Knob { name: GROUP_SIZE, values: vec![group_size(device)] }]
}

pub fn largest_batch(device: &opencl::Device, options: &opencl::Options) -> usize {
    let group = options.group_size.unwrap_or(group_size(device)).min(device.largest_group) as usize;
    let wanted =
        device.compute_units as usize * if device.is_gpu { NONCES_PER_GPU_UNIT } else { group };
    let bytes = (device.memory_budget / DEPTH as u64).min(device.largest_buffer);
    wanted.min(bytes as usize / size_of::<[Quad; NONCE_QUADS]>() / group * group)
}

/// What a porter carries at a time, from a batch of this many bytes.
fn load_bytes(batch_bytes: u64) -> u64 {
    LARGEST_LOAD.min(batch_bytes / FEWEST_LOADS)
}

pub fn staging_bytes(batch_bytes: u64) -> u64 {
    PORTERS as u64 * load_bytes(batch_bytes)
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

pub struct Kernels {
    make_digests: Kernel,
    make_rows: Kernel,
    group_size: usize,
    allocator: Allocator,
    hashing: Queue,
    copying: Queue,
    idle: Vec<Slot>,
    busy: VecDeque<(Slot, Batch, Running)>,
    staging: Option<Staging>,
}

impl Kernels {
    pub fn new(compiler: &Compiler, variant: &Variant) -> Result<Self> {
        let (program, allocator) = (compiler.build(variant)?, compiler.allocator());
        Ok(Self {
            make_digests: program.kernel("make_digests")?,
            make_rows: program.kernel("make_rows")?,
            group_size: variant.get(GROUP_SIZE) as usize,
            hashing: Queue::new(&allocator)?,
            copying: Queue::new(&allocator)?,
            allocator,
            idle: Vec::new(),
            busy: VecDeque::new(),
            staging: None,
        })
    }

    fn copy_out(&mut self, nonces: &Buffer<Quad>, batch: Batch, put: &Put) -> Result<()> {
        let row_bytes = batch.count * SCOOP_BYTES;
        let rows_per_load = (load_bytes((SCOOPS * row_bytes) as u64) as usize / row_bytes).max(1);
        let scoops = rows_per_load * batch.count;
        self.staging.take_if(|staging| staging.scoops < scoops);
        let Staging { on_device, pinned, .. } = match &mut self.staging {
            Some(staging) => staging,
            empty => empty.insert(Staging {
                scoops,
                on_device: self.allocator.buffer(scoops)?,
                pinned: Pinned::new(&self.allocator, PORTERS * scoops * SCOOP_BYTES)?,
            }),
        };

        let (give_back, empty_parts) = mpsc::channel();
        let (hand_over, loads) = mpsc::channel::<(std::ops::Range<usize>, &mut [Scoop])>();
        let loads = Mutex::new(loads);
        thread::scope(|scope| {
            // Moved in, so that the porters end however this does.
            let hand_over = hand_over;
            for part in pinned.as_mut_slice().chunks_exact_mut(scoops).take(PORTERS) {
                let (give_back, next_load) = (give_back.clone(), || loads.lock().recv());
                let _ = give_back.send(part);
                scope.spawn(move || {
                    while let Ok((rows, part)) = next_load() {
                        rows.zip(part.chunks(batch.count))
                            .for_each(|(row, scoops)| put(row, scoops));
                        let _ = give_back.send(part);
                    }
                });
            }
            for first in (0..SCOOPS).step_by(rows_per_load) {
                let rows = first..SCOOPS.min(first + rows_per_load);
                let [count, first_row, row_count] =
                    [batch.count, first, rows.len()].map(|n| n as u32);
                let (is_poc2, scoops) =
                    (u32::from(batch.poc == Poc::Two), rows.len() * batch.count);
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
        let nonces = batch.count.next_multiple_of(self.group_size);
        let slot = match self.idle.pop().filter(|slot| slot.nonces >= nonces) {
            Some(slot) => slot,
            None => Slot { nonces, buffer: self.allocator.buffer(nonces * NONCE_QUADS)? },
        };
        let (count, mut last) = (batch.count as u32, None);
        for first in (0..DIGESTS).step_by(DIGESTS_PER_LAUNCH as usize) {
            let end = DIGESTS.min(first + DIGESTS_PER_LAUNCH);
            last = Some(self.hashing.run(
                &self.make_digests,
                &[&batch.account, &batch.first, &count, &first, &end, &3_u32, &5_u32, &slot.buffer],
                count.into(),
            )?);
        }
        self.busy.extend(last.map(|last| (slot, batch, last)));
        Ok(())
    }

    fn is_ready(&self) -> Result<bool> {
        self.busy.front().context("no batch is in flight")?.2.is_done()
    }

    fn finish(&mut self, put: &Put) -> Result<()> {
        let (slot, batch, running) = self.busy.pop_front().context("no batch is in flight")?;
        running.wait()?;
        self.copy_out(&slot.buffer, batch, put)?;
        self.idle.push(slot);
        Ok(())
    }
}
