//! A channel's jobs: those that wait for a parent, and those whose shares count.

use std::collections::VecDeque;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use anyhow::Result;
use mining_sv2::{NewExtendedMiningJob, NewMiningJob, SetNewPrevHash};
use ruint::aliases::U256;

use super::format::{HeaderFormat, HeaderWork, MerkleRoot};
use crate::engine::expected_hashes;

/// Of each kind. The reference pool forgets older ones too.
const MAX_JOBS: usize = 16;

/// What the pool has set for a channel.
pub struct Grant {
    pub id: u32,
    pub group: u32,
    /// For the jobs that start from now on, even those that have already come.
    pub target: U256,
    /// For the jobs that come from now on.
    pub extranonce_prefix: Vec<u8>,
    /// Zero on a standard channel.
    pub extranonce_size: usize,
}

/// A job as the pool sent it.
pub struct Offer {
    id: u32,
    /// None for a future job, which waits for its parent.
    time: Option<u32>,
    version: u32,
    may_roll_version: bool,
    merkle_root: MerkleRoot,
}

impl Offer {
    pub fn standard(job: NewMiningJob) -> Self {
        Self {
            id: job.job_id,
            time: job.min_ntime.into_inner(),
            version: job.version,
            may_roll_version: true,
            merkle_root: MerkleRoot::Fixed(job.merkle_root.to_array()),
        }
    }

    pub fn extended(job: NewExtendedMiningJob, grant: &Grant) -> Self {
        let merkle_root = MerkleRoot::OfCoinbase {
            before: [job.coinbase_tx_prefix.as_bytes(), &grant.extranonce_prefix].concat(),
            extranonce_size: grant.extranonce_size,
            after: job.coinbase_tx_suffix.to_owned_bytes(),
            path: job.merkle_path.iter().map(|hash| *hash.as_array()).collect(),
        };
        Self {
            id: job.job_id,
            time: job.min_ntime.into_inner(),
            version: job.version,
            may_roll_version: job.version_rolling_allowed,
            merkle_root,
        }
    }
}

#[derive(Clone, Copy)]
struct Parent {
    hash: [u8; 32],
    bits: u32,
}

pub struct LiveJob<J> {
    pub id: u32,
    pub job: Arc<J>,
    /// The hashes that a share takes on average.
    pub work: f64,
    /// Equal for a job that the pool repeats.
    pub fingerprint: u64,
}

pub struct Channel<F: HeaderFormat> {
    pub grant: Grant,
    format: F,
    may_roll_version: bool,
    parent: Option<Parent>,
    /// Both have the newest first.
    future: VecDeque<Offer>,
    live: VecDeque<LiveJob<F::Job>>,
}

impl<F: HeaderFormat> Channel<F> {
    pub fn new(grant: Grant, format: F, may_roll_version: bool) -> Self {
        Self {
            grant,
            format,
            may_roll_version,
            parent: None,
            future: VecDeque::new(),
            live: VecDeque::new(),
        }
    }

    /// Pools send most messages once, to the group.
    pub fn is_addressed_by(&self, id: u32) -> bool {
        id == self.grant.id || id == self.grant.group
    }

    pub fn newest_job(&self) -> Option<&LiveJob<F::Job>> {
        self.live.front()
    }

    /// None if the job's shares no longer count.
    pub fn id_of(&self, job: &Arc<F::Job>) -> Option<u32> {
        self.live.iter().find(|live| Arc::ptr_eq(&live.job, job)).map(|live| live.id)
    }

    /// True if the job has started, and false if it waits for a parent.
    pub fn add_job(&mut self, offer: Offer) -> Result<bool> {
        if let (Some(parent), Some(time)) = (self.parent, offer.time) {
            self.start(offer, parent, time)?;
            return Ok(true);
        }
        self.future.truncate(MAX_JOBS - 1);
        self.future.push_front(offer);
        Ok(false)
    }

    /// Ends every job, and starts the future job that the message names, if we have it.
    pub fn set_parent(&mut self, message: SetNewPrevHash) -> Result<()> {
        let parent = Parent { hash: message.prev_hash.to_array(), bits: message.nbits };
        self.parent = Some(parent);
        self.live.clear();
        let named = self.future.drain(..).find(|offer| offer.id == message.job_id);
        named.map_or(Ok(()), |offer| self.start(offer, parent, message.min_ntime))
    }

    fn start(&mut self, offer: Offer, parent: Parent, time: u32) -> Result<()> {
        let target = self.grant.target;
        let header = HeaderWork {
            version: offer.version,
            may_roll_version: self.may_roll_version && offer.may_roll_version,
            parent: parent.hash,
            merkle_root: offer.merkle_root,
            time,
            bits: parent.bits,
            target,
        };
        let fingerprint = BuildHasherDefault::<DefaultHasher>::new().hash_one((offer.id, &header));
        let job = self.format.header_job(header)?;
        let work = expected_hashes(target);
        self.live.retain(|old| old.id != offer.id);
        self.live.truncate(MAX_JOBS - 1);
        self.live.push_front(LiveJob { id: offer.id, job: Arc::new(job), work, fingerprint });
        Ok(())
    }
}
