//! The 180-byte block header, and its two hashes.

use anyhow::{Result, anyhow};
use ruint::aliases::U256;

use crate::chains::common::target::{Target, to_hex};
use crate::reference;

pub const LENGTH: usize = 180;
pub const PARENT: usize = 4;
const BITS: usize = 116;
const HEIGHT: usize = 128;
pub const TIME: usize = 136;
pub const NONCE: usize = 140;
/// 32 bytes that consensus leaves to miners.
pub const EXTRA_DATA: usize = 144;

/// The proof-of-work hash: BLAKE-256 until DCP-0011, and BLAKE3 since.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Hash {
    Blake256,
    Blake3,
}

impl Hash {
    pub fn algorithm(self) -> &'static str {
        match self {
            Self::Blake256 => "decred-blake256",
            Self::Blake3 => "decred-blake3",
        }
    }

    /// What fills the header's last block. `getwork` sends it, and so tells which hash is in force.
    pub fn padding(self) -> [u8; 12] {
        match self {
            Self::Blake256 => [0x80, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0x05, 0xa0],
            Self::Blake3 => [0; 12],
        }
    }

    /// Hashes a header with the reference code.
    pub fn of(self, header: &Header) -> U256 {
        U256::from_le_bytes(match self {
            Self::Blake256 => reference::decred::blake256(&header.0),
            Self::Blake3 => reference::decred::blake3(&header.0),
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Header(pub [u8; LENGTH]);

impl Header {
    pub fn new(bytes: &[u8]) -> Result<Self> {
        let digits = 2 * bytes.len();
        let wrong_length =
            |_| anyhow!("a Decred header is 360 hex digits (180 bytes), not {digits}");
        bytes.try_into().map(Self).map_err(wrong_length)
    }

    /// Reads `getwork`'s data: a header and its padding.
    pub fn from_work(data: &[u8]) -> Result<(Self, Hash)> {
        let digits = 2 * data.len();
        anyhow::ensure!(digits == 384, "the work has {digits} hex digits, and Decred's has 384");
        let (header, padding) = data.split_at(LENGTH);
        let hash =
            [Hash::Blake3, Hash::Blake256].into_iter().find(|hash| hash.padding() == padding);
        Ok((
            Self::new(header)?,
            hash.ok_or_else(|| anyhow!("the work is padded for an unknown hash"))?,
        ))
    }

    /// A header of the practice chain.
    pub fn from_fields(parent: [u8; 32], time: u32, bits: u32) -> Self {
        Self([0; LENGTH])
            .with(PARENT, &parent)
            .with(TIME, &time.to_le_bytes())
            .with(BITS, &bits.to_le_bytes())
    }

    pub fn field<const N: usize>(&self, offset: usize) -> [u8; N] {
        std::array::from_fn(|i| self.0[offset + i])
    }

    pub fn word(&self, offset: usize) -> u32 {
        u32::from_le_bytes(self.field(offset))
    }

    pub fn with(mut self, offset: usize, field: &[u8]) -> Self {
        self.0[offset..][..field.len()].copy_from_slice(field);
        self
    }

    pub fn height(&self) -> u32 {
        self.word(HEIGHT)
    }

    pub fn target(&self) -> Result<Target> {
        Target::from_compact(self.word(BITS))
    }

    /// The hash by which nodes and explorers know the block. It is BLAKE-256 under either proof of work.
    pub fn block_name(&self) -> String {
        to_hex(Hash::Blake256.of(self))
    }
}
