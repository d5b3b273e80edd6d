//! What the tests of several folders share.

#[cfg(feature = "miner")]
pub mod fuzz;
#[cfg(test)]
pub mod vectors;
