//! Small tools that know nothing of mining.

pub mod base58;
pub mod cache;
pub mod crlf;
mod misconfigured;
pub mod parallel;
pub mod small_file;
pub mod units;

pub use self::misconfigured::Misconfigured;
