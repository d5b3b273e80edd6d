//! The fast search for hashes that need no memory: from a little precomputed state and a nonce to
//! the hash's top word. It runs on CPU lanes and on OpenCL.

use anyhow::Result;
use bytemuck::Pod;

use crate::engine::{Index, Job, LaunchLimits, LaunchResult, Lease, ReportThreshold, Searcher};
use crate::opencl::{self, Compiler, GROUP_SIZE, Kernel, Launches, TuningParam, Variant, Vendor};
use crate::simd::{Lanes, Routine, Simd};

/// The nonces in a row of a job's space. An index is a row number above a nonce.
pub const NONCES: Index = 1 << 32;
pub const CPU_GRANULE: u64 = 1024;
const NONCES_PER_ITEM: &str = "NONCES_PER_ITEM";

/// The precomputed part of a hash that is the same for every nonce of a header. It hashes `STREAMS`
/// vectors side by side, so that each hides the others' latency.
pub trait Head<const STREAMS: usize> {
    /// The most significant 32 bits of each nonce's hash. Must be `#[inline(always)]`.
    fn top_words<L: Lanes>(&self, nonces: [L; STREAMS]) -> [L; STREAMS];
}

/// The indexes of `lease` that clear `threshold`.
pub fn lanes<const STREAMS: usize>(
    simd: Simd,
    head: impl Head<STREAMS>,
    lease: Lease,
    threshold: ReportThreshold,
) -> Vec<Index> {
    simd.run(Scan { head, lease, threshold })
}

pub struct Scan<H, const STREAMS: usize> {
    pub head: H,
    pub lease: Lease,
    pub threshold: ReportThreshold,
}

impl<H: Head<STREAMS>, const STREAMS: usize> Routine for Scan<H, STREAMS> {
    type Output = Vec<Index>;

    #[inline(always)]
    fn run<L: Lanes>(self) -> Vec<Index> {
        const { assert!(STREAMS * L::COUNT <= u32::BITS as usize) };
        let Self { head, lease, threshold } = self;
        let mut found = Vec::new();
        let mut next = L::splat(lease.start as u32) + L::from_fn(|lane| lane as u32);
        for offset in (0..lease.count).step_by(STREAMS * L::COUNT) {
            let mut nonces = [next; STREAMS];
            for stream in &mut nonces {
                *stream = next;
                next = next + L::splat(L::COUNT as u32);
            }
            let mut lanes = 0;
            for (nth, words) in head.top_words(nonces).iter().enumerate() {
                lanes |= words.at_most(L::splat(threshold.value)) << (nth * L::COUNT);
            }
            if lanes != 0 {
                keep(lanes, offset, lease, &mut found);
            }
        }
        found
    }
}

/// Adds the indexes whose bits are set in `lanes`, except those that ran past the lease's end.
#[cold]
pub fn keep(lanes: u32, offset: u64, lease: Lease, found: &mut Vec<Index>) {
    let indexes = (0..32).filter(|lane| lanes >> lane & 1 != 0);
    let indexes = indexes.map(|lane| lease.start + Index::from(offset + lane));
    found.extend(indexes.filter(|&index| lease.contains(index)));
}

/// The parameters of a kernel that [`on_device`] runs, given the loop lengths that suit it on a GPU.
pub fn params(device: &opencl::Device, nonces_per_item: &[u32]) -> Vec<TuningParam> {
    if !device.is_gpu {
        // CPU drivers put work-items in vector lanes, but only if the kernel has no loop.
        return vec![
            TuningParam::new(GROUP_SIZE, &[64, 256]),
            TuningParam::new(NONCES_PER_ITEM, &[1]),
        ];
    }
    let mut params = vec![
        TuningParam::new(GROUP_SIZE, &[256, 512, 128]),
        TuningParam::new(NONCES_PER_ITEM, nonces_per_item),
    ];
    if device.vendor == Vendor::Nvidia {
        // Cards before Volta multiply slowly.
        params.push(TuningParam::new("ADD_BY_MULTIPLY", &[1, 0]));
    }
    params
}

/// Runs kernels that `SCAN_KERNEL` in scan.cl defines. `head` picks one of them for the header
/// that an index belongs to, and precomputes that header.
pub fn on_device<J: Job<Proof = Index>, H: Pod>(
    compiler: &Compiler,
    variant: &Variant,
    kernels: &[&'static str],
    head: fn(&J, Index) -> (usize, H),
) -> Result<Box<dyn Searcher<J>>> {
    let nonces_per_item = variant.get(NONCES_PER_ITEM).into();
    let wave = u64::from(compiler.device.compute_units * variant.get(GROUP_SIZE)) * nonces_per_item;
    let limits = LaunchLimits { depth: 2, granule: wave, largest: 1 << 31 };
    let program = compiler.build(variant)?;
    Ok(Box::new(DeviceScan {
        kernels: kernels.iter().map(|name| program.kernel(name)).collect::<Result<_>>()?,
        launches: Launches::new(compiler, limits.depth)?,
        limits,
        nonces_per_item,
        head,
    }))
}

pub const SOURCE: opencl::SourceFile = opencl::source_file!("scan.cl");

struct DeviceScan<J, H> {
    kernels: Vec<Kernel>,
    launches: Launches,
    limits: LaunchLimits,
    nonces_per_item: u64,
    head: fn(&J, Index) -> (usize, H),
}

impl<J: Job<Proof = Index>, H: Pod> Searcher<J> for DeviceScan<J, H> {
    fn limits(&self) -> LaunchLimits {
        self.limits
    }

    fn launch(&mut self, job: &J, lease: Lease, threshold: ReportThreshold) -> Result<()> {
        let (kernel, head) = (self.head)(job, lease.start);
        let first = lease.start as u32;
        let count = u32::try_from(lease.count)?;
        let one = 1_u32;
        self.launches.start(lease, |slot| {
            slot.queue.run(
                &self.kernels[kernel],
                &[&head, &first, &count, &threshold.value, &one, &slot.results],
                lease.count.div_ceil(self.nonces_per_item),
            )
        })
    }

    fn collect(&mut self) -> Result<LaunchResult<Index>> {
        self.launches.finish()
    }
}
