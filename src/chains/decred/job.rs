//! A header, and the bytes of it that are ours to vary. There is no coinbase to build.

use std::ops::Range;

use super::header::{EXTRA_DATA, Hash, Header, NONCE};
use super::network::MAINNET;
use crate::chains::common::scan::NONCES;
use crate::chains::common::target::{Scale, Target};
use crate::engine::{self, Index, ReportThreshold, Score, Space};

/// The header word that devices increment.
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

/// A Decred job. An index has the counter in its low 32 bits, and an extranonce offset above.
pub struct Job {
    pub hash: Hash,
    header: Header,
    target: Target,
    /// The unit that difficulties are reported in.
    pub scale: Scale,
    pub counter: Counter,
    /// The counter values to try. It must be the full range if the job has an extranonce.
    pub counts: Range<Index>,
    /// The header bytes that hold the extranonce, at most eight. It counts up from their value.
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
        let place = self.extranonce.clone();
        let size = self.extranonce.len();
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

    fn threshold(&self, odds: f64) -> ReportThreshold {
        self.target.threshold(odds)
    }

    fn check(&self, index: &Index, threshold: ReportThreshold) -> Result<Score, String> {
        let header = self.header_at(*index);
        self.target.score(self.hash.of(&header), threshold, self.scale, header.target(), || {
            header.block_name()
        })
    }
}
