//! Epochs: their seeds and sizes, and the rules that say which one a block is in.

use std::sync::LazyLock;

use anyhow::{Context, Result, bail, ensure};
use sha3::{Digest, Keccak256};

/// The blocks from one seed to the next.
const SEED_SPAN: u64 = 30_000;
/// Where nodes' own tables end. Its DAG has 17 GiB.
const LAST_EPOCH: u32 = 2047;
const MOST_SEEDS: usize = 2 * (LAST_EPOCH as usize + 1);

pub type Hash = [u8; 32];

static SEEDS: LazyLock<Vec<Hash>> = LazyLock::new(|| {
    let next = |seed: &Hash| Some(Keccak256::digest(seed).into());
    std::iter::successors(Some([0; 32]), next).take(MOST_SEEDS).collect()
});

/// All that a cache and its DAG depend on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Epoch {
    pub number: u32,
    /// How many hashes the seed is from zero.
    pub seed_number: u32,
    pub cache_nodes: u32,
    pub pages: u32,
    /// The cache nodes that go into a node of the DAG.
    pub parents: u32,
}

impl Epoch {
    /// The sizes that go-ethereum tests with. Its DAG has 32 KiB.
    pub const TINY: Self =
        Self { number: 0, seed_number: 0, cache_nodes: 16, pages: 256, parents: 256 };

    fn new(number: u32, seed_number: u32) -> Self {
        Self {
            number,
            seed_number,
            cache_nodes: prime_below((1 << 18) + (number << 11)),
            pages: prime_below((1 << 23) + (number << 16)),
            parents: 256,
        }
    }

    pub fn seed(self) -> Hash {
        SEEDS[self.seed_number as usize]
    }

    pub fn cache_bytes(self) -> u64 {
        64 * u64::from(self.cache_nodes)
    }

    pub fn dag_bytes(self) -> u64 {
        128 * u64::from(self.pages)
    }
}

fn prime_below(limit: u32) -> u32 {
    let is_prime = |n: &u32| (2..=n.isqrt()).all(|divisor| !n.is_multiple_of(divisor));
    (2..limit).rev().find(is_prime).unwrap_or(2)
}

pub fn seed_number(seed: &Hash) -> Result<u32> {
    let number = SEEDS.iter().position(|known| known == seed);
    Ok(number.with_context(|| format!("the seed is not that of any epoch up to {LAST_EPOCH}"))?
        as u32)
}

/// A chain's epochs. From ECIP-1099's activation on they are twice as long.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rules {
    activation: u64,
}

impl Rules {
    pub const ETHASH: Self = Self { activation: u64::MAX };
    pub const CLASSIC: Self = Self { activation: 11_700_000 };
    pub const MORDOR: Self = Self { activation: 2_520_000 };
    /// With the flags that choose each.
    pub const KNOWN: [(Self, &str); 3] = [
        (Self::ETHASH, "-a ethash"),
        (Self::CLASSIC, "-a etchash"),
        (Self::MORDOR, "-a etchash --network mordor"),
    ];

    /// Those of the Etchash chain that `--network` names.
    pub fn named(network: &str) -> Result<Self> {
        let name = network.trim().to_lowercase();
        match (name.as_str(), name.strip_prefix("ecip1099=").map(|height| height.trim().parse())) {
            ("mainnet" | "main" | "classic", _) => Ok(Self::CLASSIC),
            ("mordor" | "testnet" | "test", _) => Ok(Self::MORDOR),
            (_, Some(Ok(activation))) => Self::doubling_at(activation),
            _ => bail!("the network {network:?} is not classic, mordor or ecip1099=HEIGHT"),
        }
    }

    pub fn doubling_at(activation: u64) -> Result<Self> {
        let span = 2 * SEED_SPAN;
        ensure!(
            activation.is_multiple_of(span),
            "ECIP-1099 can start only at a multiple of {span}"
        );
        Ok(Self { activation })
    }

    pub fn at_height(self, height: u64) -> Result<Epoch> {
        let seeds_each = if height < self.activation { 1 } else { 2 };
        let number = height / (seeds_each * SEED_SPAN);
        ensure!(
            number <= LAST_EPOCH.into(),
            "height {height} is in epoch {number}, and the last is {LAST_EPOCH}"
        );
        Ok(Epoch::new(number as u32, (number * seeds_each) as u32))
    }

    /// None if these rules never use that seed.
    pub fn with_seed(self, seed_number: u32) -> Option<Epoch> {
        let epoch = self.at_height(u64::from(seed_number) * SEED_SPAN).ok();
        epoch.filter(|epoch| epoch.seed_number == seed_number)
    }

    pub fn after(self, epoch: Epoch) -> Option<Epoch> {
        [1, 2].into_iter().find_map(|step| self.with_seed(epoch.seed_number + step))
    }

    pub fn first_height(self, number: u32) -> u64 {
        let doubled = 2 * SEED_SPAN * u64::from(number);
        if doubled >= self.activation { doubled } else { doubled / 2 }
    }
}
