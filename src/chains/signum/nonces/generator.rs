//! What makes nonces on one device or CPU thread, and its self-test.

use anyhow::{Result, ensure};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use crate::chains::signum::{Poc, SCOOPS, Scoop};

/// Consecutive nonces of one account.
#[derive(Clone, Copy, Debug)]
pub struct Batch {
    pub account: u64,
    pub first: u64,
    pub count: usize,
    pub poc: Poc,
}

/// A callback that takes a row's number, and that row's scoop from each nonce of a batch.
pub type Put<'a> = dyn Fn(usize, &[Scoop]) + Sync + 'a;

pub trait Generator {
    /// How many batches may be in flight.
    fn depth(&self) -> usize;

    fn start(&mut self, batch: Batch) -> Result<()>;

    /// How much of the oldest batch is hashed, up to 1. None if [`Self::finish`] would not wait
    /// for the device.
    fn poll(&mut self) -> Result<Option<f64>>;

    /// Hands over each row of the oldest batch, in any order.
    fn finish(&mut self, put: &Put) -> Result<()>;
}

/// Makes a small batch, and returns all its rows one after the other.
pub fn make_whole(generator: &mut dyn Generator, batch: Batch) -> Result<Vec<Scoop>> {
    let rows = Mutex::new(vec![[0; 16]; SCOOPS * batch.count]);
    generator.start(batch)?;
    generator.finish(&|row, scoops| {
        rows.lock()[row * batch.count..][..batch.count].copy_from_slice(scoops)
    })?;
    Ok(rows.into_inner())
}

pub fn self_test(generator: &mut dyn Generator) -> Result<()> {
    // The SHA-256 of the plot 0_0_1, as other plotters write it.
    const SHA_256: &str = "167da248c3f9afda52c3984ae0b82b7fdf944cbdafd782b285f6d1f56f957063";
    let plot = make_whole(generator, Batch { account: 0, first: 0, count: 1, poc: Poc::Two })?;
    let is_right = hex::encode(Sha256::digest(bytemuck::cast_slice(&plot))) == SHA_256;
    ensure!(is_right, "self-test failed: a known nonce came out wrong");
    Ok(())
}
