//! A header, and the bytes of it that are ours to vary. There is no coinbase to build.

use std::ops::Range;

use super::header::{EXTRA_DATA, Hash, Header, NONCE};
use super::network::MAINNET;
use crate::chains::scan::NONCES;
use crate::chains::target::{Scale, Target};
use crate::engine::{self, Bar, Index, Score, Space};

/// The header word that devices count in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Counter {
    Nonce,
    /// The last word of the extra data. It enters the hash later, which saves work, but Stratum
    /// cannot carry it.
    Late,
}

impl Counter {
    pub fn offset(self) -> usize {
        match self {
            Self::Nonce => NONCE,
            Self::Late => EXTRA_DATA + 28,
        }
    }
}

/// An index is an extranonce above the counter.
pub struct Job {
    pub hash: Hash,
    header: Header,
    target: Target,
    /// The unit that difficulties are reported in.
    pub scale: Scale,
    pub counter: Counter,
    /// The counter's values. A job with an extranonce has them all.
    pub counts: Range<Index>,
    /// Up to eight bytes of the header, counted on from the value that they have.
    pub extranonce: Range<usize>,
}

impl Job {
    pub fn new(hash: Hash, header: Header, target: Target) -> Self {
        Self {
            hash,
            header,
            target,
            scale: MAINNET.scale(),
            counter: Counter::Nonce,
            counts: 0..NONCES,
            extranonce: 0..0,
        }
    }

    pub fn header_at(&self, index: Index) -> Header {
        let (place, size) = (self.extranonce.clone(), self.extranonce.len());
        let mut first = [0; 8];
        first[..size].copy_from_slice(&self.header.0[place.clone()]);
        let extranonce = u64::from_le_bytes(first).wrapping_add((index / NONCES) as u64);
        self.header
            .with(place.start, &extranonce.to_le_bytes()[..size])
            .with(self.counter.offset(), &(index as u32).to_le_bytes())
    }
}

impl engine::Job for Job {
    type Proof = Index;

    fn space(&self) -> Space {
        let later_rows = (1 << (8 * self.extranonce.len())) - 1;
        Space { indexes: self.counts.start..later_rows * NONCES + self.counts.end, row: NONCES }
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
            .score(self.hash.of(&header), bar, self.scale, header.target(), || header.block_name())
    }
}
