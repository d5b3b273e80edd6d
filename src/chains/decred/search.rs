//! The searchers. Each has all four forms, since the job names its hash and its counter.

use anyhow::Result;

use super::Decred;
use super::blake::{Head, Unrolled};
use super::header::Hash;
use super::job::{Counter, Job};
use crate::chains::scan;
use crate::engine::{Index, Inline, Lease, Searcher};
use crate::opencl::{self, Compiler, Knob, SourceFile, Variant};
use crate::simd::Simd;

const SOURCE: SourceFile = opencl::source_file!("blake.cl");
const KERNELS: [&str; 4] = ["blake3", "blake3_late", "blake256", "blake256_late"];

fn head(job: &Job, index: Index) -> Head {
    Head::new(job.hash, job.counter, &job.header_at(index))
}

pub fn on_cpu(simd: Simd) -> Box<dyn Searcher<Job>> {
    if simd.has_slow_sums() { in_streams::<2>(simd) } else { in_streams::<1>(simd) }
}

pub fn in_streams<const STREAMS: usize>(simd: Simd) -> Box<dyn Searcher<Job>> {
    Box::new(Inline::new(scan::CPU_GRANULE, move |job: &Job, lease: Lease, bar| {
        let head = head(job, lease.start);
        match (job.hash, job.counter) {
            (Hash::Blake3, Counter::Nonce) => {
                scan::lanes::<STREAMS>(simd, Unrolled::<true, false>(head), lease, bar)
            }
            (Hash::Blake3, Counter::Late) => {
                scan::lanes::<STREAMS>(simd, Unrolled::<true, true>(head), lease, bar)
            }
            (Hash::Blake256, Counter::Nonce) => {
                scan::lanes::<STREAMS>(simd, Unrolled::<false, false>(head), lease, bar)
            }
            (Hash::Blake256, Counter::Late) => {
                scan::lanes::<STREAMS>(simd, Unrolled::<false, true>(head), lease, bar)
            }
        }
    }))
}

impl opencl::Design for Decred {
    type Job = Job;

    fn files(&self) -> &[SourceFile] {
        &[scan::SOURCE, SOURCE]
    }

    fn knobs(&self, device: &opencl::Device) -> Vec<Knob> {
        // These hashes are short, so loading the head takes more nonces to pay off.
        scan::knobs(device, &[64, 16, 256])
    }

    fn searcher(&self, compiler: &Compiler, variant: &Variant) -> Result<Box<dyn Searcher<Job>>> {
        scan::on_device(compiler, variant, &KERNELS, |job: &Job, index| {
            let kernel = 2 * usize::from(job.hash == Hash::Blake256)
                + usize::from(job.counter == Counter::Late);
            (kernel, head(job, index))
        })
    }
}
