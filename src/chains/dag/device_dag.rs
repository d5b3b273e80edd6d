//! The DAG on an OpenCL device: its buffers, building it in slices, and checking it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bytemuck::{Pod, Zeroable};

use super::batch::Modulus;
use super::epoch::Epoch;
use super::light::Light;
use crate::engine::{Lease, Preparation};
use crate::opencl::{Allocator, Buffer, Compiler, Kernel, Launches, Queue, Vendor};
use crate::reference::ethash::{self as reference, Node, Page};

/// A large DAG is split into four buffers, since OpenCL 1.2 grants a quarter of the memory in each.
pub const SPLIT_BITS: u32 = 2;
/// The target time of one DAG-building launch, well under any display watchdog's limit.
const SLICE_TIME: Duration = Duration::from_millis(10);
const FIRST_SLICE: u64 = 1 << 12;
/// A background slice is this many times smaller, so that search launches keep their pace.
const BACKGROUND_SHRINK: u64 = 2;
const RANDOM_SAMPLES: usize = 30;
const PROGRESS_PERIOD: Duration = Duration::from_secs(5);

/// A table's size and its split among buffers. `Table` in walk.cl has the same layout.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Table {
    minus_rows: u32,
    reciprocal: u32,
    pub split_bits: u32,
}

/// How an algorithm reads the DAG.
#[derive(Clone, Copy)]
pub struct Layout {
    /// The pages that it reads at once, which stay together in one buffer. `ROW_PAGES` in dag.cl.
    pub row_pages: u32,
}

impl Table {
    pub fn new(rows: u32, split_bits: u32) -> Self {
        Self {
            minus_rows: rows.wrapping_neg(),
            reciprocal: Modulus::new(rows).reciprocal,
            split_bits,
        }
    }

    fn rows(self) -> u32 {
        self.minus_rows.wrapping_neg()
    }
}

pub struct DeviceDag {
    pub light: Arc<Light>,
    pub table: Table,
    row_pages: u32,
    pub pieces: Vec<Buffer<Page>>,
    /// The state of the build. None once the last slice has finished.
    building: Option<Building>,
}

struct Building {
    cache: Buffer<Node>,
    nodes_started: u64,
}

impl DeviceDag {
    /// The kernel's four buffer arguments. Each must be valid, so an unsplit DAG repeats its buffer.
    pub fn pieces(&self) -> [&Buffer<Page>; 4] {
        [0, 1, 2, 3].map(|piece| &self.pieces[piece % self.pieces.len()])
    }

    pub fn is_built(&self) -> bool {
        self.building.is_none()
    }

    fn nodes(&self) -> u64 {
        2 * u64::from(self.table.rows() * self.row_pages)
    }
}

/// The device memory needed to build a DAG: the DAG and its cache.
pub fn bytes_needed(epoch: Epoch) -> u64 {
    epoch.dag_bytes() + epoch.cache_bytes()
}

/// Builds one DAG at a time.
pub struct Builder {
    kernel: Kernel,
    layout: Layout,
    allocator: Allocator,
    largest_buffer: u64,
    pub transfers: Queue,
    slices: Launches,
    /// How many slices may be in flight when building at full speed.
    depth: usize,
    slice_nodes: u64,
}

impl Builder {
    pub fn new(compiler: &Compiler, kernel: Kernel, layout: Layout) -> Result<Self> {
        // OpenCL leaves it undefined for two queues to write one buffer at once. NVIDIA allows it.
        let depth = if compiler.device.vendor == Vendor::Nvidia { 2 } else { 1 };
        Ok(Self {
            kernel,
            layout,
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
        let row_bytes = 128 * u64::from(self.layout.row_pages);
        self.largest_buffer / row_bytes * row_bytes * (1 << SPLIT_BITS)
    }

    pub fn split_bits(&self, epoch: Epoch) -> u32 {
        if epoch.dag_bytes() <= self.largest_buffer { 0 } else { SPLIT_BITS }
    }

    /// Allocates a new DAG. Any DAG that was still being built must not be continued afterwards.
    pub fn begin(&mut self, light: &Arc<Light>) -> Result<DeviceDag> {
        self.drain()?;
        let epoch = light.epoch;
        let nodes = light.nodes()?;
        let split_bits = self.split_bits(epoch);
        let row_pages = self.layout.row_pages;
        let table = Table::new(epoch.pages / row_pages, split_bits);
        let piece = |_| {
            self.allocator.buffer((table.rows().div_ceil(1 << split_bits) * row_pages) as usize)
        };
        let pieces = (0..1 << split_bits).map(piece).collect::<Result<_>>()?;
        let mut cache = self.allocator.buffer(nodes.len())?;
        self.transfers.write(&mut cache, nodes)?;
        self.transfers.finish()?;
        let building = Building { cache, nodes_started: 0 };
        Ok(DeviceDag { light: light.clone(), table, row_pages, pieces, building: Some(building) })
    }

    /// Builds at full speed until the DAG is complete or the job is cancelled.
    pub fn finish(&mut self, dag: &mut DeviceDag, preparation: &Preparation) -> Result<()> {
        // A background slice may still hold the only queue.
        self.drain()?;
        let mut last_slice = Instant::now();
        let mut last_note = Instant::now();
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
                let number = dag.light.epoch.number;
                let percent = 100 * started / dag.nodes();
                preparation.note(&format!("the DAG of epoch {number} is {percent}% built"));
                last_note = Instant::now();
            }
            if (preparation.is_cancelled)() {
                return Ok(());
            }
        }
        self.complete(dag)
    }

    /// Advances a background build by one slice, unless the last slice is still running.
    pub fn build_in_background(&mut self, dag: &mut DeviceDag) -> Result<()> {
        if dag.is_built() || self.slices.is_oldest_running()? {
            return Ok(());
        }
        self.drain()?;
        match self.start_slice(dag, FIRST_SLICE.max(self.slice_nodes / BACKGROUND_SHRINK))? {
            Some(_) => Ok(()),
            None => self.complete(dag),
        }
    }

    /// Counts the sampled pages that differ from the reference's: the first, the last and random ones.
    pub fn bad_samples(&self, dag: &DeviceDag) -> Result<usize> {
        let epoch = dag.light.epoch;
        let cache = dag.light.nodes()?;
        let bits = dag.table.split_bits;
        let pages = dag.table.rows() * dag.row_pages;
        let random = std::iter::repeat_with(|| fastrand::u32(..pages)).take(RANDOM_SAMPLES);
        let mut bad = 0;
        for number in random.chain([0, pages - 1]) {
            let row = number / dag.row_pages;
            let piece = &dag.pieces[row as usize % dag.pieces.len()];
            let place = (row >> bits) * dag.row_pages + number % dag.row_pages;
            let mut page = [[0; 32]];
            self.transfers.read(piece, place as usize, &mut page)?;
            bad += usize::from(page != [reference::page(epoch, cache, number)]);
        }
        Ok(bad)
    }

    /// Launches the next slice. Returns the nodes started so far, or None if no slice was left.
    fn start_slice(&mut self, dag: &mut DeviceDag, most: u64) -> Result<Option<u64>> {
        let Some(Building { cache, nodes_started }) = &dag.building else { return Ok(None) };
        let first = *nodes_started;
        let count = most.min(dag.nodes() - nodes_started);
        if count == 0 {
            return Ok(None);
        }
        let epoch = dag.light.epoch;
        let [a, b, c, d] = dag.pieces();
        let cache_table = Table::new(epoch.cache_nodes, 0);
        self.slices.start(Lease { start: first.into(), count }, |slot| {
            let first = first as u32;
            let items = count as u32;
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
}

/// The error for a newly built DAG in which this many sampled pages were wrong.
#[derive(Debug)]
pub struct Damaged(usize);

impl std::fmt::Display for Damaged {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} sampled pages of the new DAG are wrong; check the memory clock", self.0)
    }
}

impl std::error::Error for Damaged {}
