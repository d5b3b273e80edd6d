//! The chain behind `mine --local`: it lives in memory and retargets to the rig's speed.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::time::timeout;

use super::{Algorithm, endless_job};
use crate::engine::{Finding, Goal, SourceHandle, Verdict, Verified};

const BLOCK_TIME: Duration = Duration::from_secs(2);
const FIRST_MEASUREMENT: Duration = Duration::from_millis(200);

pub async fn run<A: Algorithm>(
    algorithm: &A,
    mut handle: SourceHandle<A::Job>,
    block_interval: Duration,
) -> Infallible {
    handle.reporter().note("mining a practice chain; its blocks are worth nothing");
    let mut parent = [0; 32];
    let mut rate = 0.0;
    let mut work = 1.0;
    if A::HAS_STEADY_RATE {
        handle.post(Arc::new(endless_job(algorithm)), Goal::Lowest);
    }
    loop {
        if A::HAS_STEADY_RATE {
            // Use the peak rate, since rests between blocks would make the rig look slow.
            rate = handle.reporter().snapshot().rate.max(rate);
            if rate == 0.0 {
                tokio::time::sleep(FIRST_MEASUREMENT).await;
                continue;
            }
            work = rate * BLOCK_TIME.as_secs_f64();
        }
        let job = Arc::new(algorithm.practice_job(parent, work));
        let began = Instant::now();
        handle.post(job.clone(), Goal::Lowest);
        // Retarget now and then, in case a device has dropped out.
        let solved = timeout(3 * BLOCK_TIME, solve(&mut handle, &job)).await;
        // Damp the retarget, since one block's time is mostly luck.
        work = (work * BLOCK_TIME.div_duration_f64(began.elapsed()).min(100.0).powf(0.7)).max(1.0);
        if let Ok(Some(winner)) = solved {
            parent = winner.score().hash;
            handle.settle(&winner, Verdict::Accepted);
            tokio::time::sleep(block_interval).await;
        } else {
            rate = 0.0;
        }
    }
}

/// The first winner of `job`, or none if its space is spent.
async fn solve<J: crate::engine::Job>(
    handle: &mut SourceHandle<J>,
    job: &Arc<J>,
) -> Option<Verified<J>> {
    loop {
        match handle.next().await {
            Finding::Winner(winner) if Arc::ptr_eq(winner.job(), job) => return Some(winner),
            Finding::Winner(late) => handle.discard(&late),
            Finding::Spent(spent) if Arc::ptr_eq(&spent, job) => return None,
            Finding::Spent(_) => {}
        }
    }
}
