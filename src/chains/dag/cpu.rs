//! The search on a CPU thread: from the DAG once there is one, and from the cache until then.

use std::sync::{Arc, Weak};
use std::time::Instant;

use anyhow::{Context, Result};
use parking_lot::Mutex;

use super::batch::Hasher;
use super::epoch::Epoch;
use super::host_dag::{CHUNK_PAGES, Chunks, HostDag};
use super::job::{DagPlan, Job};
use crate::engine::{
    Index, LaunchLimits, LaunchResult, Lease, Preparation, ReportThreshold, Searcher,
};
use crate::simd::Simd;

/// Under [`DagPlan::Meanwhile`], the DAG pages to build for each page that hashing had to compute.
const BUILT_PER_MADE: i64 = 7;
/// The pages that hashing computes before DAG building starts: a second or two's worth, so a short
/// run builds none.
const MADE_BEFORE_BUILDING: i64 = 1 << 19;

/// An algorithm's fast hash.
pub trait CpuHash {
    const PAGES_PER_HASH: i64;
    const NONCES_AT_ONCE: usize;

    /// The most significant 32 bits of the hashes of that many nonces from `first` on. Without a DAG,
    /// each page is made as it is needed.
    fn top_words(
        &mut self,
        job: &Job,
        hasher: Hasher,
        dag: Option<&Chunks>,
        first: u64,
    ) -> impl IntoIterator<Item = u32>;
}

/// The DAGs that a process's threads share.
pub type SharedDags = Arc<Mutex<Vec<Weak<HostDag>>>>;

pub struct CpuSearch<H> {
    hash: H,
    simd: Simd,
    shared: SharedDags,
    dag: Option<Arc<HostDag>>,
    /// How many DAG pages this thread may build now.
    credit: i64,
    found: Option<Vec<Index>>,
    note: Box<dyn Fn(&str) + Send>,
}

impl<H: CpuHash> CpuSearch<H> {
    pub fn new(hash: H, simd: Simd, shared: SharedDags) -> Self {
        Self {
            hash,
            simd,
            shared,
            dag: None,
            credit: -MADE_BEFORE_BUILDING * BUILT_PER_MADE,
            found: None,
            note: Box::new(|_| ()),
        }
    }

    fn dag_of(&mut self, epoch: Epoch) -> Result<Arc<HostDag>> {
        let mut shared = self.shared.lock();
        shared.retain(|dag| dag.strong_count() > 0);
        let held: Vec<_> = shared.iter().filter_map(Weak::upgrade).collect();
        let dag = match held.iter().find(|dag| dag.epoch == epoch) {
            Some(dag) => dag.clone(),
            None => {
                // Old DAGs count as free memory: other threads drop them after their current launch.
                let dag =
                    Arc::new(HostDag::new(epoch, held.iter().map(|old| old.bytes_held()).sum())?);
                shared.push(Arc::downgrade(&dag));
                dag
            }
        };
        Ok(self.dag.insert(dag).clone())
    }

    fn build_a_chunk(&self, dag: &HostDag, hasher: Hasher) -> Result<()> {
        if let Some(tenths) = dag.build_a_chunk(hasher)? {
            (self.note)(&format!("the DAG of epoch {} is {tenths}0% built", dag.epoch.number));
        }
        Ok(())
    }
}

impl<H: CpuHash> Searcher<Job> for CpuSearch<H> {
    fn limits(&self) -> LaunchLimits {
        LaunchLimits { depth: 1, granule: H::NONCES_AT_ONCE as u64, largest: 1 << 31 }
    }

    fn prepare(&mut self, job: &Job, preparation: &Preparation) -> Result<()> {
        let epoch = job.light.epoch;
        self.note = Box::new(preparation.note_sender());
        self.dag.take_if(|dag| dag.epoch != epoch);
        // Check the DAG's size before building the cache, so that one that cannot fit is refused at once.
        let dag = (job.plan == DagPlan::First).then(|| self.dag_of(epoch)).transpose()?;
        let Some(cache) = job.light.build(preparation)? else { return Ok(()) };
        job.next.iter().for_each(|next| next.build_in_background());
        let Some(dag) = dag else { return Ok(()) };
        let began = Instant::now();
        while dag.finished().is_none() && !(preparation.is_cancelled)() {
            self.build_a_chunk(&dag, Hasher { simd: self.simd, epoch, cache })?;
        }
        preparation.measured("dag_seconds", began.elapsed().as_secs_f64());
        Ok(())
    }

    fn launch(&mut self, job: &Job, lease: Lease, threshold: ReportThreshold) -> Result<()> {
        let hasher = Hasher { simd: self.simd, epoch: job.light.epoch, cache: job.light.nodes()? };
        let chunks = self.dag.as_deref().and_then(HostDag::finished);
        let mut found = Vec::new();
        for first in (lease.start..lease.end()).step_by(H::NONCES_AT_ONCE) {
            let words = self.hash.top_words(job, hasher, chunks.as_ref(), job.nonce_at(first));
            let hashes = (first..lease.end()).zip(words);
            found.extend(
                hashes.filter(|&(_, word)| word <= threshold.value).map(|(index, _)| index),
            );
        }
        self.found = Some(found);
        if chunks.is_none() && job.plan == DagPlan::Meanwhile {
            self.credit += lease.count as i64 * H::PAGES_PER_HASH * BUILT_PER_MADE;
            while self.credit > 0 {
                let dag = self.dag_of(hasher.epoch)?;
                self.build_a_chunk(&dag, hasher)?;
                self.credit -= CHUNK_PAGES as i64;
            }
        }
        Ok(())
    }

    fn collect(&mut self) -> Result<LaunchResult<Index>> {
        self.found.take().map(LaunchResult::Complete).context("no launch is in flight")
    }
}
