//! Shares on their way to a pool that is asked for work. They outlast a session, for a few attempts.

use std::collections::VecDeque;

use anyhow::Result;

use super::calls::{Submission, Work};
use super::node::Node;
use crate::engine::{Job, Verdict, Verified};

const MAX_SHARES: usize = 256;
const MAX_ATTEMPTS: u32 = 3;

pub struct Shares<J: Job>(VecDeque<Share<J>>);

struct Share<J: Job> {
    winner: Verified<J>,
    hex: String,
    is_whole_block: bool,
    attempts: u32,
}

impl<J: Job> Shares<J> {
    pub fn new() -> Self {
        Self(VecDeque::new())
    }

    pub fn add(&mut self, winner: Verified<J>, work: &Work<J>, node: &Node) {
        if self.0.len() >= MAX_SHARES {
            return node.log.settle(&winner, Verdict::Stale("too many shares are waiting".into()));
        }
        let hex = (work.encode)(&winner);
        self.0.push_back(Share { winner, hex, is_whole_block: work.is_whole_block, attempts: 0 });
    }

    /// After an error or a cancellation, the share that was being sent is still here.
    pub async fn send_all(&mut self, node: &Node) -> Result<()> {
        while let Some(share) = self.0.front_mut() {
            share.attempts += 1;
            let verdict = match share.attempts {
                ..=MAX_ATTEMPTS => {
                    node.submit(Submission {
                        hex: &share.hex,
                        is_whole_block: share.is_whole_block,
                    })
                    .await?
                }
                _ => Verdict::Stale("the server gave no verdict".into()),
            };
            node.log.settle(&share.winner, verdict);
            self.0.pop_front();
        }
        Ok(())
    }
}
