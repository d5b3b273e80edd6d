//! The job of every simulated server.

use crate::engine::{Index, Job, ReportThreshold, Score, Space};

/// Any index wins, and is its own hash.
pub struct Puzzle {
    /// The server that it is from, by its place in the list.
    pub server: usize,
    pub is_block: bool,
}

/// A block's number, as a hash in a header.
pub fn hash(number: u64) -> [u8; 32] {
    bytemuck::must_cast([number, 0, 0, 0])
}

/// A block's number, as nodes name it.
pub fn name(number: u64) -> String {
    format!("{number:064x}")
}

impl Job for Puzzle {
    type Proof = Index;

    fn space(&self) -> Space {
        Space { indexes: 0..1 << 64, row: 1 << 64 }
    }

    fn index_of(proof: &Index) -> Index {
        *proof
    }

    fn threshold(&self, odds: f64) -> ReportThreshold {
        ReportThreshold { value: 0, odds }
    }

    fn check(&self, &index: &Index, _: ReportThreshold) -> Result<Score, String> {
        let block = self.is_block.then(|| name(index as u64));
        Ok(Score { wins: true, hash: hash(index as u64), block, ..Score::default() })
    }
}
