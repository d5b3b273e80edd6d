//! Verifies a device's result with the reference code. Nothing else reaches a source.

use std::sync::Arc;

use super::quota::Permit;
use super::{Job, Lease, ReportThreshold, Score};

/// A proof that passed the plain check, with the job it was launched for.
pub struct Verified<J: Job> {
    job: Arc<J>,
    proof: J::Proof,
    score: Box<Score>,
    device: usize,
    /// The winner's place in the quota. Set when its source receives it.
    pub(super) permit: Option<Permit>,
}

impl<J: Job> Verified<J> {
    /// Checks what `device` claims to have found in `lease`. An error is a hardware error.
    pub fn check(
        job: &Arc<J>,
        proof: J::Proof,
        lease: Lease,
        threshold: ReportThreshold,
        device: usize,
    ) -> Result<Self, String> {
        if !lease.contains(J::index_of(&proof)) {
            return Err("a result lies outside the range that was searched".into());
        }
        let score = Box::new(job.check(&proof, threshold)?);
        Ok(Self { job: job.clone(), proof, score, device, permit: None })
    }

    /// For a simulation, which cannot afford its job's hash.
    #[cfg(test)]
    pub fn assumed(job: &Arc<J>, proof: J::Proof, score: Score) -> Self {
        Self { job: job.clone(), proof, score: Box::new(score), device: 0, permit: None }
    }

    pub fn job(&self) -> &Arc<J> {
        &self.job
    }

    pub fn proof(&self) -> &J::Proof {
        &self.proof
    }

    pub fn score(&self) -> &Score {
        &self.score
    }

    /// Frees its place in the quota before its verdict, for a winner that is unlikely to get one.
    pub fn give_up_place(&self) {
        self.permit.iter().for_each(|permit| permit.release(false));
    }

    pub fn device(&self) -> usize {
        self.device
    }
}
