//! Each algorithm written plainly, as its specification gives it. Every result of the miner is held
//! to this code, which shares nothing with the fast code and builds by itself.

// Parts of this module are used only by the miner.
#![cfg_attr(not(feature = "miner"), allow(dead_code))]

pub mod api;
pub mod bitcoin;
pub mod decred;
mod error;
pub mod ethash;
pub mod primecoin;
pub mod progpow;
pub mod signum;

pub use self::error::Error;

// Words are cast to and from bytes in the order that they have in memory.
const _: () = assert!(cfg!(target_endian = "little"));
