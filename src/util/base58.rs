//! The checksum that ends base58check's bytes.

use sha2::{Digest, Sha256};

pub const CHECKSUM_BYTES: usize = 4;

/// None if the checksum is wrong or missing.
pub fn without_checksum(bytes: &[u8]) -> Option<&[u8]> {
    let (body, checksum) = bytes.split_last_chunk::<CHECKSUM_BYTES>()?;
    Sha256::digest(Sha256::digest(body)).starts_with(checksum).then_some(body)
}
