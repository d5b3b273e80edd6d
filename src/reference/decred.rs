//! The two hashes of a Decred header. As numbers, both are little-endian.

use blake_hash::{Blake256, Digest};

/// The proof of work since DCP-0011.
pub fn blake3(header: &[u8; 180]) -> [u8; 32] {
    blake3::hash(header).into()
}

/// The proof of work before DCP-0011, and the block hash of any header.
pub fn blake256(header: &[u8; 180]) -> [u8; 32] {
    Blake256::digest(header).into()
}
