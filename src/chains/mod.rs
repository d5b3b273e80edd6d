//! The algorithms. Each has a folder, an [`Algorithm`], and a line in the registry below.

mod algorithm;
pub mod bitcoin;
#[cfg(test)]
mod conformance;
pub mod decred;
pub mod ethash;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod given;
#[cfg(all(test, target_arch = "x86_64"))]
mod instruction_counts;
mod options;
#[cfg(test)]
mod portability;
pub mod practice;
pub mod primecoin;
mod report;
mod scan;
pub mod signum;
pub mod target;

use clap::ValueEnum;

pub use self::algorithm::{Algorithm, BenchWishes, Sources, endless_job, open_cpu, open_opencl};
use self::bitcoin::{Bitcoin, Scrypt, Sha256d};
use self::decred::{Decred, Hash};
use self::ethash::Ethash;
pub use self::given::{Given, Nonces};
pub use self::options::SourceOptions;
use self::primecoin::Primecoin;
pub use self::report::Report;
use crate::cache::Cache;

/// The registry.
#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Name {
    /// Bitcoin and its relatives
    #[value(alias = "sha256", alias = "sha-256d", alias = "bitcoin")]
    Sha256d,
    /// Litecoin and its relatives
    #[value(alias = "litecoin")]
    Scrypt,
    /// Decred, with the hash that the work calls for
    Decred,
    /// Decred since DCP-0011
    DecredBlake3,
    /// Decred before it
    DecredBlake256,
    /// Ethereum before the Merge, and the chains that kept its rules
    #[value(alias = "ethereum")]
    Ethash,
    /// Ethereum Classic and Mordor
    Etchash,
    /// Chains of primes
    #[value(alias = "xpm")]
    Primecoin,
    /// Signum, formerly Burst, which is farmed from plots
    #[value(alias = "burst")]
    Signum,
}

impl Name {
    /// Leaves out a name that only chooses among others, or among their settings.
    pub fn distinct() -> impl Iterator<Item = Self> {
        Self::value_variants()
            .iter()
            .copied()
            .filter(|&name| ![Self::Decred, Self::Etchash].contains(&name))
    }

    pub async fn run<T: Task>(self, task: T) -> T::Output {
        match self {
            Self::Sha256d => task.run(Bitcoin(Sha256d)).await,
            Self::Scrypt => task.run(Bitcoin(Scrypt)).await,
            Self::Decred => task.run(Decred(None)).await,
            Self::DecredBlake3 => task.run(Decred(Some(Hash::Blake3))).await,
            Self::DecredBlake256 => task.run(Decred(Some(Hash::Blake256))).await,
            Self::Ethash => task.run(Ethash::original(Cache::for_user())).await,
            Self::Etchash => task.run(Ethash::classic(Cache::for_user())).await,
            Self::Primecoin => task.run(Primecoin).await,
            Self::Signum => task.run_signum().await,
        }
    }
}

/// Something to do with whichever algorithm the user named.
pub trait Task {
    type Output;

    async fn run<A: Algorithm>(self, algorithm: A) -> Self::Output;

    /// Signum searches disks rather than nonces, so it is no [`Algorithm`].
    async fn run_signum(self) -> Self::Output;
}
