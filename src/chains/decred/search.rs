//! The CPU and OpenCL searchers. Each handles both hashes and both counters, as the job decides.

use anyhow::Result;

use super::Decred;
use super::blake::{Head, Unrolled};
use super::header::Hash;
use super::job::{Counter, Job};
use crate::chains::common::scan::{self, Scan};
use crate::engine::{Index, Inline, Lease, ReportThreshold, Searcher};
use crate::opencl::{self, Compiler, SourceFile, TuningParam, Variant};
use crate::simd::{Simd, WithAvx512};

const SOURCE: SourceFile = opencl::source_file!("blake.cl");
const KERNELS: [&str; 4] = ["blake3", "blake3_late", "blake256", "blake256_late"];

pub fn head(job: &Job, index: Index) -> Head {
    Head::new(job.hash, job.counter, &job.header_at(index))
}

pub fn on_cpu(simd: Simd) -> Box<dyn Searcher<Job>> {
    let paired = simd.avx512().filter(|_| simd.has_slow_sums());
    Box::new(Inline::new(scan::CPU_GRANULE, move |job: &Job, lease: Lease, threshold| {
        let head = head(job, lease.start);
        let launch = CpuLaunch { simd, paired, lease, threshold };
        match (job.hash, job.counter) {
            (Hash::Blake3, Counter::Nonce) => launch.run(Unrolled::<true, false>(head)),
            (Hash::Blake3, Counter::Late) => launch.run(Unrolled::<true, true>(head)),
            (Hash::Blake256, Counter::Nonce) => launch.run(Unrolled::<false, false>(head)),
            (Hash::Blake256, Counter::Late) => launch.run(Unrolled::<false, true>(head)),
        }
    }))
}

struct CpuLaunch {
    simd: Simd,
    /// Set where two streams are faster than one. They are compiled for no other instruction set.
    paired: Option<WithAvx512>,
    lease: Lease,
    threshold: ReportThreshold,
}

impl CpuLaunch {
    fn run<H: scan::Head<1> + scan::Head<2>>(self, head: H) -> Vec<Index> {
        let Self { simd, paired, lease, threshold } = self;
        match paired {
            Some(avx512) => avx512.run(Scan::<H, 2> { head, lease, threshold }),
            None => simd.run(Scan::<H, 1> { head, lease, threshold }),
        }
    }
}

impl opencl::KernelSpec for Decred {
    type Job = Job;

    fn files(&self) -> &[SourceFile] {
        &[scan::SOURCE, SOURCE]
    }

    fn params(&self, device: &opencl::Device) -> Vec<TuningParam> {
        // These hashes are short, so loading the head takes more nonces to pay off.
        let mut params = scan::params(device, &[64, 16, 256]);
        let swaps: &[u32] = if device.is_volta_or_later { &[4, 3, 5, 6, 0] } else { &[0] };
        params.push(TuningParam::new("SWAPS_BY_MULTIPLY", swaps));
        params
    }

    fn searcher(&self, compiler: &Compiler, variant: &Variant) -> Result<Box<dyn Searcher<Job>>> {
        scan::on_device(compiler, variant, &KERNELS, |job: &Job, index| {
            let kernel = 2 * usize::from(job.hash == Hash::Blake256)
                + usize::from(job.counter == Counter::Late);
            (kernel, head(job, index))
        })
    }
}
