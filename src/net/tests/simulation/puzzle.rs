//! The jobs of the simulated servers.

use std::sync::Arc;

use crate::chains::dag;
use crate::engine::{Index, Job, ReportThreshold, Score, Space, Verified};

/// What the simulation needs from a job.
pub trait SimulatedJob: Job<Proof = Index> + Sized {
    /// The server that it is from, by its place in the list.
    fn server(&self) -> usize;

    fn is_block(&self) -> bool;

    fn winner(self: &Arc<Self>, number: u64) -> Verified<Self>;
}

/// Any index wins, and is its own hash.
pub struct Puzzle {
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

impl SimulatedJob for Puzzle {
    fn server(&self) -> usize {
        self.server
    }

    fn is_block(&self) -> bool {
        self.is_block
    }

    fn winner(self: &Arc<Self>, number: u64) -> Verified<Self> {
        Verified::of(self, number.into())
    }
}

/// KawPoW's dialect makes no other kind of job. Its pools write their place in each header hash.
impl SimulatedJob for dag::job::Job {
    fn server(&self) -> usize {
        self.header[0].into()
    }

    fn is_block(&self) -> bool {
        false
    }

    fn winner(self: &Arc<Self>, number: u64) -> Verified<Self> {
        let score = Score { wins: true, hash: hash(number), ..Score::default() };
        Verified::assumed(self, number.into(), score)
    }
}
