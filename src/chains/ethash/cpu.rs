//! The search on a CPU thread: from the DAG once there is one, and from the cache until then.

use std::sync::{Arc, Weak};
use std::time::Instant;

use anyhow::{Context, Result};
use parking_lot::Mutex;

use super::ACCESSES;
use super::batch::{BATCH, Hasher};
use super::epoch::Epoch;
use super::host_dag::{CHUNK_PAGES, HostDag};
use super::job::{DagPlan, Job};
use crate::engine::{Bar, Harvest, Index, Lease, Preparation, Searcher, Shape};
use crate::simd::Simd;

/// Under [`DagPlan::Meanwhile`], the pages to build for each that the search had to make.
const BUILT_PER_MADE: i64 = 7;
/// And the hashes before that starts: about a second's worth, so that a short run builds nothing.
const HASHES_BEFORE_BUILDING: i64 = 8192;
const CREDIT_PER_HASH: i64 = BUILT_PER_MADE * ACCESSES as i64;

/// The DAGs that a process's threads share.
pub type SharedDags = Arc<Mutex<Vec<Weak<HostDag>>>>;

pub struct CpuSearch {
    simd: Simd,
    shared: SharedDags,
    dag: Option<Arc<HostDag>>,
    /// The pages that this thread may build now.
    credit: i64,
    found: Option<Vec<Index>>,
}

impl CpuSearch {
    pub fn new(simd: Simd, shared: SharedDags) -> Self {
        Self {
            simd,
            shared,
            dag: None,
            credit: -HASHES_BEFORE_BUILDING * CREDIT_PER_HASH,
            found: None,
        }
    }

    fn dag_of(&mut self, epoch: Epoch) -> Result<Arc<HostDag>> {
        let mut shared = self.shared.lock();
        shared.retain(|dag| dag.strong_count() > 0);
        let held: Vec<_> = shared.iter().filter_map(Weak::upgrade).collect();
        let dag = match held.iter().find(|dag| dag.epoch == epoch) {
            Some(dag) => dag.clone(),
            None => {
                // Other threads may be in their last launch with an old one, which is as good as free.
                let dag =
                    Arc::new(HostDag::new(epoch, held.iter().map(|old| old.bytes_held()).sum())?);
                shared.push(Arc::downgrade(&dag));
                dag
            }
        };
        Ok(self.dag.insert(dag).clone())
    }
}

impl Searcher<Job> for CpuSearch {
    fn shape(&self) -> Shape {
        Shape { depth: 1, granule: BATCH as u64, largest: 1 << 31 }
    }

    fn prepare(&mut self, job: &Job, preparation: &Preparation) -> Result<()> {
        let epoch = job.light.epoch;
        self.dag.take_if(|dag| dag.epoch != epoch);
        // Before the cache, so that a DAG that cannot fit is refused at once.
        let dag = (job.plan == DagPlan::First).then(|| self.dag_of(epoch)).transpose()?;
        let Some(cache) = job.light.build(preparation)? else { return Ok(()) };
        job.next.iter().for_each(|next| next.build_in_background());
        let Some(dag) = dag else { return Ok(()) };
        let began = Instant::now();
        while dag.finished().is_none() && !(preparation.is_cancelled)() {
            if let Some(tenths) = dag.build_a_chunk(Hasher { simd: self.simd, epoch, cache })? {
                preparation.note(&format!("the DAG of epoch {} is {tenths}0% built", epoch.number));
            }
        }
        preparation.figure("dag_seconds", began.elapsed().as_secs_f64());
        Ok(())
    }

    fn launch(&mut self, job: &Job, lease: Lease, bar: Bar) -> Result<()> {
        let hasher = Hasher { simd: self.simd, epoch: job.light.epoch, cache: job.light.nodes()? };
        let chunks = self.dag.as_deref().and_then(HostDag::finished);
        let mut found = Vec::new();
        for first in (lease.start..lease.end()).step_by(BATCH) {
            let words = hasher.top_words(chunks.as_ref(), &job.header, job.nonce_at(first));
            let hashes = (first..lease.end()).zip(words);
            found.extend(hashes.filter(|&(_, word)| word <= bar.threshold).map(|(index, _)| index));
        }
        self.found = Some(found);
        if chunks.is_none() && job.plan == DagPlan::Meanwhile {
            self.credit += lease.count as i64 * CREDIT_PER_HASH;
            while self.credit > 0 {
                self.dag_of(hasher.epoch)?.build_a_chunk(hasher)?;
                self.credit -= CHUNK_PAGES as i64;
            }
        }
        Ok(())
    }

    fn collect(&mut self) -> Result<Harvest<Index>> {
        self.found.take().map(Harvest::Complete).context("no launch is in flight")
    }
}
