//! The only way from a device's claim to something that a source will send.

use std::sync::Arc;

use super::{Bar, Job, Lease, Score};

/// A proof that passed the plain check, with the job it was launched for.
pub struct Verified<J: Job> {
    job: Arc<J>,
    proof: J::Proof,
    score: Box<Score>,
    device: usize,
}

impl<J: Job> Verified<J> {
    /// Checks what `device` claims to have found in `lease`. An error is a hardware error.
    pub fn check(
        job: &Arc<J>,
        proof: J::Proof,
        lease: Lease,
        bar: Bar,
        device: usize,
    ) -> Result<Self, String> {
        if !lease.contains(J::index_of(&proof)) {
            return Err("a result lies outside the range that was searched".into());
        }
        let score = Box::new(job.check(&proof, bar)?);
        Ok(Self { job: job.clone(), proof, score, device })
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

    pub fn device(&self) -> usize {
        self.device
    }
}

#[cfg(test)]
impl<J: Job> Verified<J> {
    /// Any proof, as if a device had reported it at the easiest bar.
    pub fn of(job: &Arc<J>, proof: J::Proof) -> Self {
        let lease = Lease { start: J::index_of(&proof), count: 1 };
        Self::check(job, proof, lease, job.bar(1.0), 0).unwrap()
    }
}
