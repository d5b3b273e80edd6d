//! What a coin brings to Stratum V2, and what it is told in return.

use anyhow::Result;
use ruint::aliases::U256;

use crate::engine::Verified;
use crate::net::pool::JobFormat;

/// Turns a pool's work into a coin's job, and a winner back into the fields of a share.
pub trait HeaderFormat: JobFormat {
    fn header_job(&self, work: HeaderWork) -> Result<Self::Job>;

    fn solution(&self, winner: &Verified<Self::Job>) -> Solution;
}

/// A block header but for its nonce. Its time may not be rolled.
#[derive(Hash)]
pub struct HeaderWork {
    pub version: u32,
    pub may_roll_version: bool,
    /// As it stands in the header.
    pub parent: [u8; 32],
    pub merkle_root: MerkleRoot,
    pub time: u32,
    pub bits: u32,
    /// For shares.
    pub target: U256,
}

#[derive(Hash)]
pub enum MerkleRoot {
    Fixed([u8; 32]),
    /// It follows from the coinbase, which has room for an extranonce of ours.
    OfCoinbase {
        before: Vec<u8>,
        extranonce_size: usize,
        after: Vec<u8>,
        path: Vec<[u8; 32]>,
    },
}

pub struct Solution {
    pub version: u32,
    pub time: u32,
    pub nonce: u32,
    pub extranonce: Vec<u8>,
}
