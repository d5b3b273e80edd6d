//! The algorithms. Each family has a folder, and each algorithm a name in the registry.

pub mod bitcoin;
pub mod common;
pub mod dag;
pub mod decred;
pub mod ethash;
pub mod primecoin;
pub mod progpow;
mod registry;
pub mod signum;
#[cfg(any(test, fuzzing))]
pub mod tests;

pub use self::registry::{AlgorithmId, AlgorithmVisitor};
