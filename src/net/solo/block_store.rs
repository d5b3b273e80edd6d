//! Where a found block waits until a node has judged it, so that a crash cannot lose it.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use crate::engine::Reporter;

/// A block that an earlier run left without a verdict.
pub struct Leftover {
    pub name: String,
    pub hex: String,
    pub age: Duration,
}

/// Changes take effect in the order of the calls. They never make the caller wait for a disk.
pub trait BlockStore {
    /// Fails if a block could not be saved.
    fn check(&self) -> Result<()>;

    fn leftovers(&self) -> Vec<Leftover>;

    /// A failure is only a warning: the block must be sent all the same.
    fn save(&self, name: &str, hex: Arc<str>, reporter: &Reporter);

    /// Tells the user where the block is, once it has been saved.
    fn announce(&self, name: &str, reporter: &Reporter);

    /// An accepted block is the node's to keep. Any other stays, for its owner to look into.
    fn close(&self, name: &str, is_accepted: bool, reporter: &Reporter);
}

/// For a pool, whose winners are never blocks.
pub struct NoStore;

impl BlockStore for NoStore {
    fn check(&self) -> Result<()> {
        Ok(())
    }

    fn leftovers(&self) -> Vec<Leftover> {
        Vec::new()
    }

    fn save(&self, _: &str, _: Arc<str>, _: &Reporter) {}

    fn announce(&self, _: &str, _: &Reporter) {}

    fn close(&self, _: &str, _: bool, _: &Reporter) {}
}
