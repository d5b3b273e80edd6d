//! scrypt on OpenCL: how many hashes are in flight, and the scratch memory that they need.

use anyhow::{Result, ensure};

use super::Scrypt;
use super::pbkdf2::{Head, ROWS};
use crate::chains::bitcoin::job::Job;
use crate::chains::bitcoin::sha256;
use crate::engine::{Index, LaunchLimits, LaunchResult, Lease, ReportThreshold, Searcher};
use crate::opencl::{
    self, Allocator, Buffer, Compiler, GROUP_SIZE, Kernel, Launches, SourceFile, TuningParam,
    Variant, Vendor,
};

const PBKDF2: SourceFile = opencl::source_file!("pbkdf2.cl");
const SCRYPT: SourceFile = opencl::source_file!("scrypt.cl");

const LOOKUP_GAP: &str = "LOOKUP_GAP";
/// The parameter for how many hashes a launch gives each compute unit.
const HASHES_PER_UNIT: &str = "HASHES_PER_UNIT";
const DEPTH: usize = 2;
/// The most buffers that the scratch memory is split into: the kernel has four such arguments.
const PIECES: u64 = 4;
/// The number of work-items that load or store a row together.
const TEAM: u64 = 8;

type Row = [u32; 32];

impl opencl::KernelSpec for Scrypt {
    type Job = Job;

    fn files(&self) -> &[SourceFile] {
        &[sha256::SOURCE, PBKDF2, SCRYPT]
    }

    fn params(&self, device: &opencl::Device) -> Vec<TuningParam> {
        if !device.is_gpu {
            return vec![
                TuningParam::new(GROUP_SIZE, &[8]),
                TuningParam::new(HASHES_PER_UNIT, &[256]),
                TuningParam::new(LOOKUP_GAP, &[1]),
            ];
        }
        // A group of one warp or wavefront pays nothing for its barriers.
        let group_sizes = if device.vendor == Vendor::Nvidia { [32, 64] } else { [64, 32] };
        vec![
            TuningParam::new(GROUP_SIZE, &group_sizes),
            TuningParam::new(HASHES_PER_UNIT, &[768, 512, 1024]),
            TuningParam::new(LOOKUP_GAP, &[1, 2, 4]),
        ]
    }

    fn searcher(&self, compiler: &Compiler, variant: &Variant) -> Result<Box<dyn Searcher<Job>>> {
        let device = &compiler.device;
        let group_size = u64::from(variant.get(GROUP_SIZE));
        ensure!(
            group_size % TEAM == 0,
            "scrypt needs a work-group size that is a multiple of {TEAM}"
        );
        let rows_per_group = group_size * ROWS as u64 / u64::from(variant.get(LOOKUP_GAP));
        let group_bytes = rows_per_group * size_of::<Row>() as u64;

        let groups_per_piece = (device.largest_buffer / group_bytes).min(u32::MAX.into());
        let affordable =
            (device.memory_budget / DEPTH as u64 / group_bytes).min(PIECES * groups_per_piece);
        ensure!(
            affordable > 0,
            "scrypt needs at least {} MiB on the device, and may use {}; see --gpu-mem",
            (DEPTH as u64 * group_bytes).div_ceil(1 << 20),
            device.memory_budget.min(DEPTH as u64 * device.largest_buffer) >> 20
        );
        let units = u64::from(device.compute_units);
        let wanted = (units * u64::from(variant.get(HASHES_PER_UNIT))).div_ceil(group_size);
        let largest = wanted.min(affordable) * group_size;
        // On a GPU a smaller launch takes nearly as long, since a hash is one long chain of reads.
        let granule = if device.is_gpu { largest } else { largest.min(units * group_size) };

        Ok(Box::new(DeviceScrypt {
            kernel: compiler.build(variant)?.kernel("scrypt")?,
            launches: Launches::new(compiler, DEPTH)?,
            limits: LaunchLimits { depth: DEPTH, granule, largest },
            layout: Layout {
                allocator: compiler.allocator(),
                group_size,
                rows_per_group,
                groups_per_piece,
            },
            scratch: Default::default(),
        }))
    }
}

struct Layout {
    allocator: Allocator,
    group_size: u64,
    rows_per_group: u64,
    groups_per_piece: u64,
}

/// One launch's memory. It grows on demand, so that a short search allocates little.
#[derive(Default)]
struct Scratch {
    groups: u64,
    pieces: Vec<Buffer<Row>>,
}

impl Scratch {
    fn make_room(&mut self, hashes: u64, layout: &Layout) -> Result<()> {
        let groups = hashes.div_ceil(layout.group_size);
        if groups > self.groups {
            *self = Self::default();
            for first in (0..groups).step_by(layout.groups_per_piece as usize) {
                let rows = (groups - first).min(layout.groups_per_piece) * layout.rows_per_group;
                self.pieces.push(layout.allocator.buffer(rows.try_into()?)?);
            }
            self.groups = groups;
        }
        Ok(())
    }
}

struct DeviceScrypt {
    kernel: Kernel,
    launches: Launches,
    limits: LaunchLimits,
    layout: Layout,
    scratch: [Scratch; DEPTH],
}

impl Searcher<Job> for DeviceScrypt {
    fn limits(&self) -> LaunchLimits {
        self.limits
    }

    fn launch(&mut self, job: &Job, lease: Lease, threshold: ReportThreshold) -> Result<()> {
        let head = Head::new(&job.header_at(lease.start));
        let first = lease.start as u32;
        let count = u32::try_from(lease.count)?;
        let one = 1_u32;
        let groups_per_piece = self.layout.groups_per_piece as u32;
        self.launches.start(lease, |slot| {
            let scratch = &mut self.scratch[slot.number];
            scratch.make_room(lease.count, &self.layout)?;
            // Every kernel argument needs a valid buffer, so unused pieces repeat the used ones.
            let [a, b, c, d] =
                [0, 1, 2, 3].map(|piece| &scratch.pieces[piece % scratch.pieces.len()]);
            slot.queue.run(
                &self.kernel,
                &[
                    &head,
                    &first,
                    &count,
                    &threshold.value,
                    &one,
                    &slot.results,
                    &groups_per_piece,
                    a,
                    b,
                    c,
                    d,
                ],
                lease.count,
            )
        })
    }

    fn collect(&mut self) -> Result<LaunchResult<Index>> {
        self.launches.finish()
    }
}
