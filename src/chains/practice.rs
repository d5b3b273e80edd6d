//! The chain behind `mine --local`: it lives in memory and retargets to the rig's speed.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;

use super::{Algorithm, endless_job};
use crate::engine::{Feed, Finding, Goal, Verdict, Verified};

const BLOCK_TIME: Duration = Duration::from_secs(2);
const FIRST_MEASUREMENT: Duration = Duration::from_millis(200);

pub async fn run<A: Algorithm>(
    algorithm: &A,
    mut feed: Feed<A::Job>,
    block_interval: Duration,
) -> Infallible {
    feed.reporter().note("mining a practice chain; its blocks are worth nothing");
    feed.post(Arc::new(endless_job(algorithm)), Goal::Lowest);
    let (mut parent, mut rate) = ([0; 32], 0.0);
    loop {
        // The best yet, since rests between blocks would make the rig look slow.
        rate = feed.reporter().snapshot().rate.max(rate);
        if rate == 0.0 {
            tokio::time::sleep(FIRST_MEASUREMENT).await;
            continue;
        }
        let job = Arc::new(algorithm.practice_job(parent, rate * BLOCK_TIME.as_secs_f64()));
        feed.post(job.clone(), Goal::Lowest);
        // Retarget now and then, in case a device has dropped out.
        if let Ok(Some(winner)) = timeout(3 * BLOCK_TIME, solve(&mut feed, &job)).await {
            parent = winner.score().hash;
            feed.settle(&winner, Verdict::Accepted);
            tokio::time::sleep(block_interval).await;
        } else {
            rate = 0.0;
        }
    }
}

/// The first winner of `job`, or none if its space is spent.
pub async fn solve<J: crate::engine::Job>(feed: &mut Feed<J>, job: &Arc<J>) -> Option<Verified<J>> {
    loop {
        match feed.next().await {
            Finding::Winner(winner) if Arc::ptr_eq(winner.job(), job) => return Some(winner),
            Finding::Winner(late) => feed.discard(&late),
            Finding::Spent(spent) if Arc::ptr_eq(&spent, job) => return None,
            Finding::Spent(_) => {}
        }
    }
}
