//! Which epoch a server's seed means.

use std::sync::LazyLock;

use anyhow::{Context, Result};

use crate::engine::TooLarge;
pub use crate::reference::ethash::{Epoch, Hash};
use crate::reference::ethash::{LAST_EPOCH, seeds};

/// The seeds to search. Under ECIP-1099 an epoch spans two, hence the doubling.
const MAX_SEEDS: usize = 2 * (LAST_EPOCH as usize + 1);

static SEEDS: LazyLock<Vec<Hash>> = LazyLock::new(|| seeds().take(MAX_SEEDS).collect());

/// The sizes that go-ethereum tests with. Its DAG has 32 KiB.
pub const TINY: Epoch =
    Epoch { number: 0, seed_number: 0, cache_nodes: 16, pages: 256, parents: 256 };

pub fn seed_number(seed: &Hash) -> Result<u32> {
    let number = SEEDS.iter().position(|known| known == seed);
    Ok(number.with_context(|| format!("the seed is not that of any epoch up to {LAST_EPOCH}"))?
        as u32)
}

pub fn too_large(epoch: Epoch, needed: u64, available: u64) -> TooLarge {
    let gib = |bytes| format!("{bytes} bytes ({:.2} GiB)", bytes as f64 / f64::from(1 << 30));
    TooLarge(format!(
        "the DAG of epoch {} needs {}, and {} are available",
        epoch.number,
        gib(needed),
        gib(available)
    ))
}
