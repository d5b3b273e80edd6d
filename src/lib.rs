//! The plain checks that the orecart miner holds every result to, for pools, explorers and tests.
//! None of them touches a device, a file or the network.
//!
//! | Chains | Check |
//! |---|---|
//! | Bitcoin, Litecoin | [`sha256d`], [`scrypt`], [`target_of_bits`] |
//! | Decred | [`decred_blake3`], [`decred_blake256`], [`target_of_bits`] |
//! | Ethereum before the Merge, Ethereum Classic | [`EthashCache`] |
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

mod cache;
mod chains;
mod check;
mod cli;
mod engine;
#[cfg(any(test, fuzzing))]
mod fuzz;
mod memory;
mod monitor;
mod net;
mod opencl;
mod simd;
mod small_file;
#[cfg(test)]
mod vectors;

pub use check::{
    Error, EthashCache, EthashProof, Hash, PrimeChain, decred_blake3, decred_blake256,
    primecoin_chain, scrypt, sha256d, signum_hit, target_of_bits,
};

/// The `orecart` program itself, for `main.rs`. It ends the process.
#[doc(hidden)]
pub fn main() -> ! {
    // Exit handlers must not run: a driver's can crash or hang while a worker is still inside it.
    signal_hook::low_level::exit(cli::run() as i32)
}
