//! What the user gives to `verify` and `solve`.

use std::ops::Range;

use anyhow::Result;

use super::target::Target;
use crate::engine::Index;

#[derive(Default)]
pub struct HeaderInput {
    pub header: Vec<u8>,
    /// A target that overrides the header's own.
    pub target: Option<Target>,
    pub network: Option<String>,
    /// `height` and `nonce` are for Ethash, whose header input is only a hash.
    pub height: Option<u64>,
    pub nonce: Option<u64>,
}

impl HeaderInput {
    pub fn expect_whole_header(&self) -> Result<()> {
        let has_extras = self.height.is_some() || self.nonce.is_some();
        anyhow::ensure!(
            !has_extras,
            "this algorithm takes a whole header; leave out --height and --nonce, or check -a"
        );
        Ok(())
    }
}

/// `--start` and `--count`.
#[derive(Clone, Copy, Default)]
pub struct Nonces {
    pub start: u64,
    pub count: Option<u64>,
}

impl Nonces {
    /// The range among `all` nonces. A count that runs past the last one stops there.
    pub fn within(self, all: Index) -> Result<Range<Index>> {
        let start = Index::from(self.start);
        anyhow::ensure!(start < all, "--start {start} is past the last nonce, {}", all - 1);
        Ok(start..self.count.map_or(all, |count| all.min(start + Index::from(count))))
    }
}
