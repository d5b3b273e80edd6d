//! The plain checks that the orecart miner holds every result to, for pools, explorers and tests.
//! None of them touches a device, a file or the network. With `default-features = false` the crate is
//! only these, and needs little more than the hash crates.
//!
//! | Chains | Check |
//! |---|---|
//! | Bitcoin, Litecoin | [`sha256d`], [`scrypt`], [`target_of_bits`] |
//! | Decred | [`decred_blake3`], [`decred_blake256`], [`target_of_bits`] |
//! | Ethereum before the Merge, Ethereum Classic | [`EthashCache`] |
//! | Ravencoin, Firo, Evrmore, Meowcoin, Zano | [`ProgPowCache`] |
//! | Primecoin | [`primecoin_chain`] |
//! | Signum | [`signum_hit`] |
//!
//! A pool judges a share like this:
//!
//! ```
//! #[derive(Debug, PartialEq)]
//! enum Verdict {
//!     Block,
//!     Share,
//!     TooEasy,
//! }
//!
//! fn judge(header: &[u8; 80], share_target: orecart::Hash) -> Result<Verdict, orecart::Error> {
//!     let bits = u32::from_le_bytes([header[72], header[73], header[74], header[75]]);
//!     let hash = orecart::sha256d(header);
//!     Ok(if hash <= orecart::target_of_bits(bits)? {
//!         Verdict::Block
//!     } else if hash <= share_target {
//!         Verdict::Share
//!     } else {
//!         Verdict::TooEasy
//!     })
//! }
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let mut header = [0; 80];
//! let genesis = "01000000\
//!     0000000000000000000000000000000000000000000000000000000000000000\
//!     3ba3edfd7a7b12b27ac72c3e67768f617fc81bc3888a51323a9fb8aa4b1e5e4a\
//!     29ab5f49ffff001d1dac2b7c";
//! hex::decode_to_slice(genesis, &mut header)?;
//! let share_target = orecart::target_of_bits(0x1e00_ffff)?;
//! assert_eq!(judge(&header, share_target)?, Verdict::Block);
//!
//! header[76] += 1;
//! assert_eq!(judge(&header, share_target)?, Verdict::TooEasy);
//! # Ok(())
//! # }
//! ```

#![warn(missing_docs)]
// scripts/fuzz.sh builds this as a program, whose `main` is libFuzzer's.
#![cfg_attr(fuzzing, no_main)]

#[cfg(feature = "miner")]
mod chains;
#[cfg(feature = "miner")]
mod cli;
#[cfg(feature = "miner")]
mod engine;
#[cfg(feature = "miner")]
mod hardware;
#[cfg(feature = "miner")]
mod keys;
#[cfg(feature = "miner")]
mod miner;
#[cfg(feature = "miner")]
mod monitor;
#[cfg(feature = "miner")]
mod net;
#[cfg(feature = "miner")]
mod opencl;
#[cfg(feature = "miner")]
mod os;
mod reference;
#[cfg(feature = "miner")]
mod settings;
#[cfg(feature = "miner")]
mod simd;
#[cfg(any(test, fuzzing))]
mod tests;
#[cfg(feature = "miner")]
mod util;

pub use reference::Error;
pub use reference::api::{
    EthashCache, EthashProof, Hash, PrimeChain, ProgPow, ProgPowCache, decred_blake3,
    decred_blake256, primecoin_chain, scrypt, sha256d, signum_hit, target_of_bits,
};

/// The `orecart` program itself, for `main.rs`. It ends the process.
#[cfg(feature = "miner")]
#[doc(hidden)]
pub fn main() -> ! {
    os::process::exit(cli::run() as i32)
}
