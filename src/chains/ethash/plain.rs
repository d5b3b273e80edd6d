//! The plain check of an Ethash job.

use anyhow::Result;

use crate::chains::dag::job::{Job, PlainHash};
use crate::reference::ethash::{self as reference, Outcome};

pub struct Plain;

impl PlainHash for Plain {
    fn outcome(&self, job: &Job, nonce: u64) -> Result<Outcome> {
        Ok(reference::hash(job.light.epoch, job.light.nodes()?, &job.header, nonce))
    }
}
