//! Signum, formerly Burst: proof of capacity. Plotting fills a disk with nonces for one account,
//! and farming reads one scoop of each in every round.

pub mod account;
mod family;
pub mod farm;
pub mod nonces;
pub mod plot;
mod settings;
mod shabal;
#[cfg(any(test, fuzzing))]
pub mod tests;

pub use self::family::Signum;
pub use crate::reference::signum::{NONCE_BYTES, Poc, SCOOP_BYTES, SCOOPS, Scoop};
