//! The DAG on an OpenCL device: its buffers, building it in slices, and checking it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bytemuck::{Pod, Zeroable};

use super::batch::Modulus;
use super::epoch::Epoch;
use super::light::Light;
use super::{Node, Page, plain};
use crate::engine::{Lease, Preparation};
use crate::opencl::{Allocator, Buffer, Compiler, Kernel, Launches, Queue, Vendor};

/// OpenCL 1.2 grants a quarter of the memory in one buffer, so four are enough.
const SPLIT_BITS: u32 = 2;
/// Well under any display watchdog.
const SLICE_TIME: Duration = Duration::from_millis(10);
const FIRST_SLICE: u64 = 1 << 12;
/// A slice beside the search is this much shorter, so that launches keep their pace.
const BACKGROUND_SHRINK: u64 = 2;
const RANDOM_SAMPLES: usize = 30;
const PROGRESS_PERIOD: Duration = Duration::from_secs(5);

/// As in walk.cl.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Table {
    rows: u32,
    reciprocal: u32,
    pub split_bits: u32,
}

impl Table {
    fn new(rows: u32, split_bits: u32) -> Self {
        Self { rows, reciprocal: Modulus::new(rows).reciprocal, split_bits }
    }
}

pub struct DeviceDag {
    pub light: Arc<Light>,
    pub table: Table,
    pieces: Vec<Buffer<Page>>,
    /// Until it has been built and checked.
    building: Option<Building>,
}

struct Building {
    cache: Buffer<Node>,
    nodes_started: u64,
}

impl DeviceDag {
    /// A piece that is not needed must still be a buffer.
    pub fn pieces(&self) -> [&Buffer<Page>; 4] {
        [0, 1, 2, 3].map(|piece| &self.pieces[piece % self.pieces.len()])
    }

    pub fn is_built(&self) -> bool {
        self.building.is_none()
    }

    fn nodes(&self) -> u64 {
        2 * u64::from(self.table.rows)
    }
}

/// What a DAG takes while it is built.
pub fn bytes_needed(epoch: Epoch) -> u64 {
    epoch.dag_bytes() + epoch.cache_bytes()
}

/// Builds one DAG at a time.
pub struct Builder {
    kernel: Kernel,
    allocator: Allocator,
    largest_buffer: u64,
    transfers: Queue,
    slices: Launches,
    /// The slices in flight at full speed.
    depth: usize,
    slice_nodes: u64,
}

impl Builder {
    pub fn new(compiler: &Compiler, kernel: Kernel) -> Result<Self> {
        // OpenCL leaves it undefined for two queues to write one buffer at once. NVIDIA allows it.
        let depth = if compiler.device.vendor == Vendor::Nvidia { 2 } else { 1 };
        Ok(Self {
            kernel,
            allocator: compiler.allocator(),
            largest_buffer: compiler.device.largest_buffer,
            transfers: Queue::new(&compiler.allocator())?,
            slices: Launches::new(compiler, depth)?,
            depth,
            slice_nodes: FIRST_SLICE,
        })
    }

    /// The most bytes of DAG that the limit on a buffer allows.
    pub fn largest_dag(&self) -> u64 {
        self.largest_buffer / 128 * 128 * (1 << SPLIT_BITS)
    }

    /// Allocates a DAG, and leaves the one before unfinished for good.
    pub fn begin(&mut self, light: &Arc<Light>) -> Result<DeviceDag> {
        self.drain()?;
        let (epoch, nodes) = (light.epoch, light.nodes()?);
        let split_bits = if epoch.dag_bytes() <= self.largest_buffer { 0 } else { SPLIT_BITS };
        let piece = |_| self.allocator.buffer(epoch.pages.div_ceil(1 << split_bits) as usize);
        let pieces = (0..1 << split_bits).map(piece).collect::<Result<_>>()?;
        let mut cache = self.allocator.buffer(nodes.len())?;
        self.transfers.write(&mut cache, nodes)?;
        self.transfers.finish()?;
        let (table, building) =
            (Table::new(epoch.pages, split_bits), Building { cache, nodes_started: 0 });
        Ok(DeviceDag { light: light.clone(), table, pieces, building: Some(building) })
    }

    /// Goes on at full speed until the DAG is built or the job is cancelled.
    pub fn finish(&mut self, dag: &mut DeviceDag, preparation: &Preparation) -> Result<()> {
        // A slice from beside the search may still hold the only queue.
        self.drain()?;
        let (mut last_slice, mut last_note) = (Instant::now(), Instant::now());
        while let Some(started) = self.start_slice(dag, self.slice_nodes)? {
            if self.slices.in_flight() == self.depth {
                self.slices.finish()?;
                let took = std::mem::replace(&mut last_slice, Instant::now()).elapsed();
                if took < SLICE_TIME / 2 {
                    self.slice_nodes = dag.nodes().min(2 * self.slice_nodes).max(FIRST_SLICE);
                } else if took > 2 * SLICE_TIME {
                    self.slice_nodes = FIRST_SLICE.max(self.slice_nodes / 2);
                }
            }
            if last_note.elapsed() >= PROGRESS_PERIOD {
                let (number, percent) = (dag.light.epoch.number, 100 * started / dag.nodes());
                preparation.note(&format!("the DAG of epoch {number} is {percent}% built"));
                last_note = Instant::now();
            }
            if (preparation.is_cancelled)() {
                return Ok(());
            }
        }
        self.complete(dag)
    }

    /// Does a little more without waiting for the device.
    pub fn nudge(&mut self, dag: &mut DeviceDag) -> Result<()> {
        if dag.is_built() || self.slices.is_oldest_running()? {
            return Ok(());
        }
        self.drain()?;
        match self.start_slice(dag, FIRST_SLICE.max(self.slice_nodes / BACKGROUND_SHRINK))? {
            Some(_) => Ok(()),
            None => self.complete(dag),
        }
    }

    /// How many of some pages differ from the host's. The first and the last are among them.
    pub fn bad_samples(&self, dag: &DeviceDag) -> Result<usize> {
        let (epoch, cache, bits) = (dag.light.epoch, dag.light.nodes()?, dag.table.split_bits);
        let random = std::iter::repeat_with(|| fastrand::u32(..epoch.pages)).take(RANDOM_SAMPLES);
        let mut bad = 0;
        for number in random.chain([0, epoch.pages - 1]) {
            let (piece, mut page) = (&dag.pieces[number as usize % dag.pieces.len()], [[0; 32]]);
            self.transfers.read(piece, (number >> bits) as usize, &mut page)?;
            bad += usize::from(page != [plain::page(epoch, cache, number)]);
        }
        Ok(bad)
    }

    /// Returns the nodes that have been started, or none if no slice was left.
    fn start_slice(&mut self, dag: &mut DeviceDag, most: u64) -> Result<Option<u64>> {
        let Some(Building { cache, nodes_started }) = &dag.building else { return Ok(None) };
        let (first, count) = (*nodes_started, most.min(dag.nodes() - nodes_started));
        if count == 0 {
            return Ok(None);
        }
        let (epoch, [a, b, c, d]) = (dag.light.epoch, dag.pieces());
        let cache_table = Table::new(epoch.cache_nodes, 0);
        self.slices.start(Lease { start: first.into(), count }, |slot| {
            let (first, items) = (first as u32, count as u32);
            slot.queue.run(
                &self.kernel,
                &[&first, &items, &epoch.parents, &cache_table, cache, &dag.table, a, b, c, d],
                count,
            )
        })?;
        dag.building.iter_mut().for_each(|building| building.nodes_started += count);
        Ok(Some(first + count))
    }

    fn complete(&mut self, dag: &mut DeviceDag) -> Result<()> {
        self.drain()?;
        if dag.building.take().is_some() {
            let bad = self.bad_samples(dag).context("could not check the DAG")?;
            ensure!(bad == 0, Damaged(bad));
        }
        Ok(())
    }

    fn drain(&mut self) -> Result<()> {
        (0..self.slices.in_flight()).try_for_each(|_| self.slices.finish().map(drop))
    }

    #[cfg(test)]
    pub fn damage(&self, dag: &mut DeviceDag, pages: usize) {
        self.transfers.write(&mut dag.pieces[0], &vec![[0; 32]; pages]).unwrap();
        self.transfers.finish().unwrap();
    }
}

/// A fresh DAG in which this many samples were wrong.
#[derive(Debug)]
pub struct Damaged(usize);

impl std::fmt::Display for Damaged {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} sampled pages of the new DAG are wrong; check the memory clock", self.0)
    }
}

impl std::error::Error for Damaged {}
