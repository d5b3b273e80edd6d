//! The hashes of Bitcoin and Litecoin headers, and the targets that their bits stand for.

use ruint::aliases::U256;
use sha2::{Digest, Sha256};

use super::error::{Error, require};

/// SHA-256d of the parts, joined. As a number, it is little-endian.
pub fn sha256d(parts: &[&[u8]]) -> [u8; 32] {
    Sha256::digest(parts.iter().fold(Sha256::new(), Sha256::chain_update).finalize()).into()
}

/// scrypt with N = 1024, r = 1 and p = 1, and the header as its own salt. Little-endian as a number.
pub fn scrypt(header: &[u8; 80]) -> [u8; 32] {
    let params = scrypt::Params::new(10, 1, 1).expect("the parameters are legal");
    let mut digest = [0; 32];
    scrypt::scrypt(header, header, &params, &mut digest).expect("the length is legal");
    digest
}

/// Decodes a header's `bits`: a length in bytes, a sign, and 23 bits of leading digits.
pub fn target_of_bits(bits: u32) -> Result<U256, Error> {
    let length = (bits >> 24) as usize;
    let digits = U256::from(bits & 0x007f_ffff);
    let target = match length.checked_sub(3) {
        Some(zeros) => digits.checked_shl(8 * zeros),
        None => Some(digits >> (8 * (3 - length))),
    };
    require!(
        !digits.is_zero() && target != Some(U256::ZERO),
        "bits {bits:08x} give a target of zero"
    );
    require!(bits & 0x0080_0000 == 0, "bits {bits:08x} give a negative target");
    target.ok_or_else(|| Error(format!("bits {bits:08x} give a target of over 256 bits")))
}
