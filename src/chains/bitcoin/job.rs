//! Headers, the hash that they are mined with, and the target that it must meet.

use ruint::aliases::U256;

use super::header::Header;
use super::network::Coin;
use super::rolling::Headers;
use crate::chains::common::Syntax;
use crate::chains::common::target::{Scale, Target};
use crate::engine::{self, Index, ReportThreshold, Score, Searcher, Space};
use crate::opencl;
use crate::simd::Simd;

/// What differs between Bitcoin-like algorithms: the hash, the coin and the searchers.
pub trait ProofOfWork: opencl::KernelSpec<Job = Job> + Copy + Send + Sync + 'static {
    const NAME: &str;
    const COIN: Coin;
    /// A real block, for the self-test.
    const GENESIS: &str;
    /// How much easier a pool's difficulty 1 is than the chain's, as a power of two.
    const POOL_DISCOUNT: i32;
    const SYNTAX: Syntax = Syntax::STANDARD;

    /// The proof-of-work hash, computed by the reference code.
    fn hash(header: &Header) -> U256;

    fn cpu(simd: Simd) -> (Box<dyn Searcher<Job>>, Simd);
}

/// The target of bits `1d00ffff`, made easier by a power of two.
pub fn difficulty_one(discount: i32) -> Scale {
    Scale::new(0xffff, 208 + discount)
}

pub struct Job {
    hash: fn(&Header) -> U256,
    pub headers: Headers,
    target: Target,
    /// The unit that difficulties are reported in.
    pub scale: Scale,
}

impl Job {
    pub fn new<P: ProofOfWork>(header: Header, target: Target) -> Self {
        Self { hash: P::hash, headers: Headers::new(header), target, scale: difficulty_one(0) }
    }

    pub fn header_at(&self, index: Index) -> Header {
        self.headers.header_at(index)
    }
}

impl engine::Job for Job {
    type Proof = Index;

    fn space(&self) -> Space {
        self.headers.space()
    }

    fn index_of(proof: &Index) -> Index {
        *proof
    }

    fn threshold(&self, odds: f64) -> ReportThreshold {
        self.target.threshold(odds)
    }

    fn check(&self, index: &Index, threshold: ReportThreshold) -> Result<Score, String> {
        let header = self.header_at(*index);
        self.target.score((self.hash)(&header), threshold, self.scale, header.target(), || {
            header.block_name()
        })
    }
}
