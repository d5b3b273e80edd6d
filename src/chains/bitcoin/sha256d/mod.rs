//! SHA-256 twice: Bitcoin's proof of work.

mod head;
#[cfg(target_arch = "x86_64")]
mod sha_ni;

use anyhow::Result;
use ruint::aliases::U256;

use self::head::Head;
use super::header::Header;
use super::job::Job;
use super::network::{BITCOIN, Coin};
use super::{ProofOfWork, merkle, sha256};
use crate::chains::common::{Syntax, scan};
use crate::engine::{Index, Inline, Lease, Searcher};
use crate::net::pool::v2;
use crate::opencl::{self, Compiler, SourceFile, TuningParam, Variant};
use crate::simd::Simd;

const SOURCE: SourceFile = opencl::source_file!("sha256d.cl");

#[derive(Clone, Copy)]
pub struct Sha256d;

fn head(job: &Job, index: Index) -> Head {
    Head::new(&job.header_at(index))
}

impl ProofOfWork for Sha256d {
    const NAME: &str = "sha256d";
    const COIN: Coin = BITCOIN;
    const GENESIS: &str = "01000000\
        0000000000000000000000000000000000000000000000000000000000000000\
        3ba3edfd7a7b12b27ac72c3e67768f617fc81bc3888a51323a9fb8aa4b1e5e4a\
        29ab5f49ffff001d1dac2b7c";
    const POOL_DISCOUNT: i32 = 0;
    const SYNTAX: Syntax = Syntax { read_scheme: v2::read_scheme, ..Syntax::STANDARD };

    fn hash(header: &Header) -> U256 {
        U256::from_le_bytes(merkle::sha256d(&[header.bytes()]))
    }

    fn cpu(simd: Simd) -> (Box<dyn Searcher<Job>>, Simd) {
        let search = move |job: &Job, lease: Lease, threshold| {
            let head = head(job, lease.start);
            #[cfg(target_arch = "x86_64")]
            if let Some(search) = sha_ni::search(simd) {
                return search(&head, lease, threshold);
            }
            scan::lanes(simd, head, lease, threshold)
        };
        (Box::new(Inline::new(scan::CPU_GRANULE, search)), simd)
    }
}

impl opencl::KernelSpec for Sha256d {
    type Job = Job;

    fn files(&self) -> &[SourceFile] {
        &[scan::SOURCE, sha256::SOURCE, SOURCE]
    }

    fn params(&self, device: &opencl::Device) -> Vec<TuningParam> {
        scan::params(device, &[16, 1])
    }

    fn searcher(&self, compiler: &Compiler, variant: &Variant) -> Result<Box<dyn Searcher<Job>>> {
        scan::on_device(compiler, variant, &["sha256d"], |job, index| (0, head(job, index)))
    }
}
