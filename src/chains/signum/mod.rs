//! Signum, formerly Burst: proof of capacity. Plotting fills a disk with nonces for one account,
//! and farming reads one scoop of each in every round.

pub mod account;
pub mod farm;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
pub mod nonces;
pub mod plain;
pub mod plot;
mod shabal;
#[cfg(test)]
mod tests;

/// In a nonce. A plot keeps each in a row, with the same scoop of its other nonces.
pub const SCOOPS: usize = 4096;
pub const SCOOP_BYTES: usize = size_of::<Scoop>();
pub const NONCE_BYTES: u64 = (SCOOPS * SCOOP_BYTES) as u64;

/// Two digests.
pub type Scoop = [u32; 16];

/// Which digests make a scoop. The chain has used the second way since 2018.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Poc {
    One,
    /// The second half comes from the scoop as far from the other end.
    Two,
}
