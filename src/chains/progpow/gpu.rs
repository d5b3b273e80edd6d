//! The search on OpenCL: a DAG that lasts an epoch, and a kernel that lasts a period.

use anyhow::{Result, ensure};

use super::kernel::{KernelKey, KernelMaker, L1_COPIES, NONCES_EACH, Search, full_load};
use super::periods::PeriodKernels;
use crate::chains::dag::device_dags::DeviceDags;
use crate::chains::dag::job::Job;
use crate::chains::dag::{self, COOPERATE, Layout};
use crate::engine::{
    Index, LaunchLimits, LaunchResult, Lease, Preparation, ReportThreshold, Searcher,
};
use crate::opencl::{
    self, Compiler, GROUP_SIZE, Launches, MAX_REGISTERS, SourceFile, TuningParam, Vendor,
};
use crate::reference::progpow::{LANES, Variant};

const FILES: [SourceFile; 4] =
    [dag::KECCAK, dag::WALK, dag::GENERATE, opencl::source_file!("progpow.cl")];
const LAYOUT: Layout = Layout { row_pages: 2 };
const DEPTH: usize = 2;
/// The group size of the kernel that makes the DAG, and of the fallback.
const SMALL_GROUP: u32 = 64;
/// A group that has a compute unit's local memory to itself.
const LARGE_GROUP: u32 = 1024;
pub const PARK: &str = "PARK";

pub struct KernelSpec(pub &'static Variant);

impl opencl::KernelSpec for KernelSpec {
    type Job = Job;

    fn files(&self) -> &[SourceFile] {
        &FILES
    }

    /// The default fits any device. The tuner tries the others, and passes over those that fail.
    fn params(&self, device: &opencl::Device) -> Vec<TuningParam> {
        let (sizes, parks): (&[u32], &[u32]) = match (device.is_gpu, device.vendor) {
            (true, Vendor::Nvidia) => (&[256, LARGE_GROUP], &[0, 1]),
            (true, _) => (&[256, 128], &[0]),
            (false, _) => (&[16], &[0]),
        };
        vec![
            TuningParam::new(GROUP_SIZE, sizes),
            TuningParam::new(PARK, parks),
            TuningParam::new(COOPERATE, &[device.is_gpu.into()]),
        ]
    }

    fn searcher(
        &self,
        compiler: &Compiler,
        tuning: &opencl::Variant,
    ) -> Result<Box<dyn Searcher<Job>>> {
        Ok(Box::new(DeviceSearch::new(self.0, compiler, tuning)?))
    }
}

/// All of the search kernel's parameters, from those that are tuned.
pub fn search_tuning(vendor: Vendor, group_size: u32, park: u32) -> opencl::Variant {
    // NVIDIA reports 48 KiB of local memory, and its largest cards grant four times as much.
    let l1_copies = if vendor == Vendor::Nvidia && group_size >= LARGE_GROUP { 8 } else { 1 };
    let defines = vec![
        (GROUP_SIZE, group_size),
        (PARK, park),
        (L1_COPIES, l1_copies),
        (MAX_REGISTERS, 64),
        (NONCES_EACH, 8),
    ];
    opencl::Variant { vendor, defines }
}

pub struct DeviceSearch {
    variant: &'static Variant,
    launches: Launches,
    granule: u64,
    pub(super) dags: DeviceDags,
    pub(super) kernels: PeriodKernels,
}

impl DeviceSearch {
    pub fn new(
        variant: &'static Variant,
        compiler: &Compiler,
        tuning: &opencl::Variant,
    ) -> Result<Self> {
        let device = &compiler.device;
        let group_size = tuning.get(GROUP_SIZE);
        // NVIDIA's shuffles need every lane of a warp.
        let team = if tuning.vendor == Vendor::Nvidia { 32 } else { LANES as u32 };
        ensure!(
            group_size.is_multiple_of(team),
            "{} needs a work-group size that is a multiple of {team}",
            variant.name
        );
        let small_group = group_size.min(SMALL_GROUP);
        let defines = vec![
            (GROUP_SIZE, small_group),
            (COOPERATE, tuning.get(COOPERATE)),
            ("ROW_PAGES", LAYOUT.row_pages),
        ];
        let generator = compiler.build(&opencl::Variant { vendor: tuning.vendor, defines })?;

        let tuning = search_tuning(tuning.vendor, group_size, tuning.get(PARK));
        let fallback = search_tuning(Vendor::Portable, small_group, 0);
        let maker = KernelMaker::new(variant, compiler.without(&[dag::KECCAK, dag::GENERATE]))?;
        Ok(Self {
            variant,
            launches: Launches::new(compiler, DEPTH)?,
            granule: full_load(device, &tuning),
            dags: DeviceDags::new(compiler, &generator, LAYOUT)?,
            kernels: PeriodKernels::new(maker, tuning, fallback)?,
        })
    }

    fn key(&self, job: &Job) -> KernelKey {
        KernelKey {
            period: job.height / self.variant.period_length,
            split_bits: self.dags.builder.split_bits(job.light.epoch),
        }
    }
}

impl Searcher<Job> for DeviceSearch {
    fn limits(&self) -> LaunchLimits {
        LaunchLimits { depth: DEPTH, granule: self.granule, largest: 1 << 31 }
    }

    fn prepare(&mut self, job: &Job, preparation: &Preparation) -> Result<()> {
        let key = self.key(job);
        let next = job.has_successors.then_some(KernelKey { period: key.period + 1, ..key });
        // It compiles while the DAG is built. The next can wait, since loading one stalls the device.
        self.kernels.order([key]);
        self.dags.prepare(job, &self.launches, preparation)?;
        self.kernels.order([key].into_iter().chain(next));
        self.kernels.select(key, preparation)
    }

    fn was_wrong(&mut self) -> bool {
        self.dags.was_wrong()
    }

    fn launch(&mut self, job: &Job, lease: Lease, threshold: ReportThreshold) -> Result<()> {
        let dag = self.dags.prepared()?;
        let kernel = self.kernels.current(self.key(job))?;
        let search = Search {
            header: &job.header,
            first_nonce: job.nonce_at(lease.start),
            count: lease.count,
            threshold: threshold.value,
            table: dag.table,
            pieces: dag.pieces(),
        };
        self.launches.start(lease, |slot| kernel.start(slot, search))?;
        self.dags.look_ahead(job);
        Ok(())
    }

    fn collect(&mut self) -> Result<LaunchResult<Index>> {
        self.launches.finish()
    }
}
