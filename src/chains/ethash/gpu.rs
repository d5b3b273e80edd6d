//! The search on OpenCL.

use anyhow::{Result, ensure};

use crate::chains::dag::device_dags::DeviceDags;
use crate::chains::dag::job::Job;
use crate::chains::dag::{self, COOPERATE, Layout};
use crate::engine::{
    Index, LaunchLimits, LaunchResult, Lease, Preparation, ReportThreshold, Searcher,
};
use crate::opencl::{
    self, Compiler, GROUP_SIZE, Kernel, Launches, SourceFile, TuningParam, Variant,
};

const FILES: [SourceFile; 4] =
    [dag::KECCAK, dag::WALK, dag::GENERATE, opencl::source_file!("ethash.cl")];
const IN_FLIGHT: &str = "IN_FLIGHT";
/// The number of work-items that read a page together.
const TEAM: u32 = 8;
const DEPTH: usize = 2;

pub struct KernelSpec;

impl opencl::KernelSpec for KernelSpec {
    type Job = Job;

    fn files(&self) -> &[SourceFile] {
        &FILES
    }

    fn params(&self, device: &opencl::Device) -> Vec<TuningParam> {
        if device.is_gpu {
            vec![
                TuningParam::new(GROUP_SIZE, &[64, 128]),
                TuningParam::new(COOPERATE, &[1]),
                TuningParam::new(IN_FLIGHT, &[8, 4, 2]),
            ]
        } else {
            vec![
                TuningParam::new(GROUP_SIZE, &[16]),
                TuningParam::new(COOPERATE, &[0]),
                TuningParam::new(IN_FLIGHT, &[1]),
            ]
        }
    }

    fn searcher(&self, compiler: &Compiler, variant: &Variant) -> Result<Box<dyn Searcher<Job>>> {
        Ok(Box::new(DeviceSearch::new(compiler, variant)?))
    }
}

pub struct DeviceSearch {
    /// The search kernels: for a DAG in one buffer, and for a split one.
    kernels: [Kernel; 2],
    launches: Launches,
    granule: u64,
    pub(super) dags: DeviceDags,
}

impl DeviceSearch {
    pub fn new(compiler: &Compiler, variant: &Variant) -> Result<Self> {
        let group_size = variant.get(GROUP_SIZE);
        ensure!(
            group_size.is_multiple_of(TEAM),
            "Ethash needs a work-group size that is a multiple of {TEAM}"
        );
        let program = compiler.build(variant)?;
        Ok(Self {
            kernels: [program.kernel("search_whole")?, program.kernel("search_split")?],
            launches: Launches::new(compiler, DEPTH)?,
            granule: u64::from(compiler.device.compute_units * group_size),
            dags: DeviceDags::new(compiler, &program, Layout { row_pages: 1 })?,
        })
    }
}

impl Searcher<Job> for DeviceSearch {
    fn limits(&self) -> LaunchLimits {
        LaunchLimits { depth: DEPTH, granule: self.granule, largest: 1 << 31 }
    }

    fn prepare(&mut self, job: &Job, preparation: &Preparation) -> Result<()> {
        self.dags.prepare(job, &self.launches, preparation)
    }

    fn was_wrong(&mut self) -> bool {
        self.dags.was_wrong()
    }

    fn launch(&mut self, job: &Job, lease: Lease, threshold: ReportThreshold) -> Result<()> {
        let dag = self.dags.prepared()?;
        let first = job.nonce_at(lease.start);
        let count = u32::try_from(lease.count)?;
        let kernel = &self.kernels[usize::from(dag.table.split_bits > 0)];
        let [a, b, c, d] = dag.pieces();
        self.launches.start(lease, |slot| {
            slot.queue.run(
                kernel,
                &[
                    &job.header,
                    &first,
                    &count,
                    &threshold.value,
                    &slot.results,
                    &dag.table,
                    a,
                    b,
                    c,
                    d,
                ],
                lease.count,
            )
        })?;
        self.dags.look_ahead(job);
        Ok(())
    }

    fn collect(&mut self) -> Result<LaunchResult<Index>> {
        self.launches.finish()
    }
}
