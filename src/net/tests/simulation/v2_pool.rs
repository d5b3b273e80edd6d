//! A pool's end of Stratum V2. Like the reference pool, it refuses a share at once, confirms good ones
//! only when a batch is full, and sends a future job before each parent.

use anyhow::Result;

use super::pool::Pool;
use super::wire::PoolEnd;
use crate::engine::Verdict;
use crate::net::pool::v2::tests::pool::{
    acceptance, extended_channel, extended_job, parent, refusal, setup,
};
use crate::net::pool::v2::tests::{Frame, Message};

const JOBS_PER_PARENT: u32 = 3;

#[derive(Default)]
pub struct V2End {
    /// Shares of earlier jobs are stale.
    first_live_job: u32,
    unconfirmed: u32,
}

impl V2End {
    fn on_share(&mut self, pool: &Pool, sequence: u32, job: u32) -> Result<Option<Frame>> {
        Ok(match pool.judge()? {
            Some(Verdict::Accepted) if job >= self.first_live_job => self.count(pool, sequence),
            Some(Verdict::Accepted | Verdict::Stale(_)) => Some(refusal(sequence, "stale-share")),
            Some(Verdict::Rejected(_)) => Some(refusal(sequence, "difficulty-too-low")),
            None => None,
        })
    }

    fn count(&mut self, pool: &Pool, sequence: u32) -> Option<Frame> {
        self.unconfirmed += 1;
        if Some(self.unconfirmed) != pool.batch_size {
            return None;
        }
        pool.tally.count(match self.unconfirmed {
            1 => "a V2 pool confirms one share",
            2..=10 => "a V2 pool confirms a small batch",
            _ => "a V2 pool confirms a large batch",
        });
        Some(acceptance(sequence, std::mem::take(&mut self.unconfirmed)))
    }
}

impl PoolEnd for V2End {
    type Request = Frame;
    type Message = Frame;

    fn announce(&mut self, _: &Pool, job: u32) -> Vec<Frame> {
        if job % JOBS_PER_PARENT != 1 {
            return vec![extended_job(job, false)];
        }
        self.first_live_job = job;
        vec![extended_job(job, true), parent(job)]
    }

    fn answer(&mut self, pool: &Pool, mut request: Frame) -> Result<Option<Frame>> {
        match Message::decode(&mut request).unwrap().unwrap() {
            Message::SetupConnection(_) => Ok(Some(setup(0))),
            Message::OpenExtendedMiningChannel(open) => {
                Ok(Some(extended_channel(open.request_id, 4)))
            }
            Message::SubmitSharesExtended(share) => {
                self.on_share(pool, share.sequence_number, share.job_id)
            }
            other => panic!("{other}"),
        }
    }
}
