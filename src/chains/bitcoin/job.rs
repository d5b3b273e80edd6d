//! Headers, and the target that one of their hashes must meet.

use ruint::aliases::U256;

use super::header::Header;
use super::headers::Headers;
use super::{ProofOfWork, difficulty_one};
use crate::chains::target::{Scale, Target};
use crate::engine::{self, Bar, Index, Score, Space};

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

    fn bar(&self, odds: f64) -> Bar {
        self.target.bar(odds)
    }

    fn check(&self, index: &Index, bar: Bar) -> Result<Score, String> {
        let header = self.header_at(*index);
        self.target
            .score((self.hash)(&header), bar, self.scale, header.target(), || header.block_name())
    }
}
