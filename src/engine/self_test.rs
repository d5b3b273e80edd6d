//! Self-tests and times a searcher before it is given a job.

use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};

use super::pacer::{MAX_GPU_LAUNCH, SMALLEST_PART};
use super::{Index, Job, LaunchResult, Lease, Preparation, Searcher, Verified};

/// A job whose whole space is one small launch, and the only index in it that clears its threshold.
pub struct KnownAnswer<J> {
    pub job: J,
    pub winner: Index,
}

/// A searcher that has found a known answer. Workers take no other kind.
pub struct Tested<J: Job> {
    pub(super) searcher: Box<dyn Searcher<J>>,
    /// How it searches, for the log: an instruction set or a kernel variant.
    pub method: String,
}

impl<J: Job> KnownAnswer<J> {
    fn find_with(self, searcher: &mut dyn Searcher<J>) -> Result<()> {
        let job = std::sync::Arc::new(self.job);
        let indexes = job.space().indexes;
        let threshold = job.threshold(0.0);
        searcher.prepare(&job, &Preparation::UNWATCHED)?;
        let mut found = Vec::new();
        let mut start = indexes.start;
        while start < indexes.end {
            let count = searcher.limits().largest.min((indexes.end - start) as u64);
            let lease = Lease { start, count };
            searcher.launch(&job, lease, threshold)?;
            let LaunchResult::Complete(proofs) = searcher.collect()? else {
                bail!("self-test failed: the device reported too many results");
            };
            for proof in proofs {
                match Verified::check(&job, proof, lease, threshold, 0) {
                    Ok(verified) => found.push(J::index_of(verified.proof())),
                    Err(reason) => bail!("self-test failed: {reason}"),
                }
            }
            start = lease.end();
        }
        ensure!(found == [self.winner], "self-test failed: the known answer was not found");
        Ok(())
    }
}

impl<J: Job> Tested<J> {
    pub fn new(
        mut searcher: Box<dyn Searcher<J>>,
        method: String,
        answers: Vec<KnownAnswer<J>>,
    ) -> Result<Self> {
        let own_test = searcher.self_test().transpose()?;
        ensure!(own_test.is_some() || !answers.is_empty(), "there is no self-test");
        answers.into_iter().try_for_each(|answer| answer.find_with(&mut *searcher))?;
        Ok(Self { searcher, method })
    }

    /// Measures indexes per second, over launches that take at least `span`. Used for tuning.
    pub fn speed(&mut self, job: &J, span: Duration) -> Result<f64> {
        let limits = self.searcher.limits();
        let mut count = limits.granule.div_ceil(SMALLEST_PART);
        self.searcher.prepare(job, &Preparation::UNWATCHED)?;
        loop {
            let took = self.time_launches(job, count)?;
            if count < limits.granule && took < MAX_GPU_LAUNCH {
                count = (4 * count).min(limits.granule);
                continue;
            }
            if took >= span.min(MAX_GPU_LAUNCH) || count == limits.largest {
                // The first run of a size also pays for allocation and for waking the device.
                let took = took.min(self.time_launches(job, count)?);
                return Ok((count * limits.depth as u64) as f64 / took.as_secs_f64());
            }
            let growth = (1.2 * span.div_duration_f64(took)).clamp(2.0, 16.0);
            count = (count * growth as u64).min(limits.largest);
        }
    }

    fn time_launches(&mut self, job: &J, count: u64) -> Result<Duration> {
        let depth = self.searcher.limits().depth;
        let started = Instant::now();
        for _ in 0..depth {
            self.searcher.launch(job, Lease { start: 0, count }, job.threshold(0.0))?;
        }
        for _ in 0..depth {
            self.searcher.collect()?;
        }
        Ok(started.elapsed())
    }
}
