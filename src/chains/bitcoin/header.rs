//! The 80-byte block header.

use anyhow::{Result, anyhow};
use ruint::aliases::U256;

use super::merkle::{Digest, sha256d};
use crate::chains::common::target::{Target, to_hex};

const VERSION: usize = 0;
const PARENT: usize = 4;
const MERKLE_ROOT: usize = 36;
const TIME: usize = 68;
const BITS: usize = 72;
const NONCE: usize = 76;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Header([u8; 80]);

impl From<[u8; 80]> for Header {
    fn from(bytes: [u8; 80]) -> Self {
        Self(bytes)
    }
}

impl Header {
    pub fn new(bytes: &[u8]) -> Result<Self> {
        let digits = 2 * bytes.len();
        let wrong_length = |_| anyhow!("a header is 160 hex digits (80 bytes), not {digits}");
        bytes.try_into().map(Self).map_err(wrong_length)
    }

    /// A header that still lacks its merkle root and nonce.
    pub fn from_fields(version: u32, parent: Digest, time: u32, bits: u32) -> Self {
        Self([0; 80])
            .with_version(version)
            .with(PARENT, parent)
            .with_time(time)
            .with(BITS, bits.to_le_bytes())
    }

    pub fn bytes(&self) -> &[u8; 80] {
        &self.0
    }

    pub fn version(&self) -> u32 {
        self.word(VERSION)
    }

    pub fn parent(&self) -> Digest {
        std::array::from_fn(|i| self.0[PARENT + i])
    }

    pub fn time(&self) -> u32 {
        self.word(TIME)
    }

    pub fn nonce(&self) -> u32 {
        self.word(NONCE)
    }

    pub fn bits(&self) -> u32 {
        self.word(BITS)
    }

    pub fn target(&self) -> Result<Target> {
        Target::from_compact(self.bits())
    }

    /// The hash by which nodes and explorers know the block, whatever its proof of work.
    pub fn block_name(&self) -> String {
        to_hex(U256::from_le_bytes(sha256d(&[&self.0])))
    }

    pub fn with_version(self, version: u32) -> Self {
        self.with(VERSION, version.to_le_bytes())
    }

    pub fn with_merkle_root(self, root: Digest) -> Self {
        self.with(MERKLE_ROOT, root)
    }

    pub fn with_time(self, time: u32) -> Self {
        self.with(TIME, time.to_le_bytes())
    }

    pub fn with_nonce(self, nonce: u32) -> Self {
        self.with(NONCE, nonce.to_le_bytes())
    }

    fn word(&self, offset: usize) -> u32 {
        u32::from_le_bytes(std::array::from_fn(|i| self.0[offset + i]))
    }

    fn with<const N: usize>(mut self, offset: usize, field: [u8; N]) -> Self {
        self.0[offset..][..N].copy_from_slice(&field);
        self
    }
}
