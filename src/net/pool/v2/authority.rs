//! The key that ends a pool's URL. It belongs to the authority that signs the pool's certificates.

use anyhow::{Context, Result, bail, ensure};
use noise_sv2::Initiator;
use percent_encoding::percent_decode_str;

use crate::net::ServerUrl;
use crate::util::base58::{CHECKSUM_BYTES, without_checksum};

const PREFIX: [u8; 2] = [1, 0];
/// A key has 51. Base58 takes quadratic time, so far longer text is not decoded.
const MAX_CHARS: usize = 100;

/// The start of a handshake that only this URL's pool can finish.
pub fn initiator(url: &ServerUrl) -> Result<Box<Initiator>> {
    let path = percent_decode_str(&url.path).decode_utf8_lossy();
    let text = path.trim_matches(|character: char| character == '/' || character.is_whitespace());
    ensure!(
        !text.is_empty(),
        "Stratum V2 needs the pool's key, as in stratum2+tcp://HOST:PORT/KEY; if the pool is for another algorithm, name that with -a"
    );
    Initiator::from_raw_k(decode(text)?).ok().context("the key is not a point of secp256k1")
}

pub fn decode(text: &str) -> Result<[u8; 32]> {
    let bytes = (text.len() <= MAX_CHARS).then(|| bs58::decode(text).into_vec().ok()).flatten();
    let bytes = bytes
        .filter(|bytes| bytes.len() >= CHECKSUM_BYTES)
        .context("what follows the port is not a key, which is 51 characters of base58")?;
    let body = without_checksum(&bytes).context(
        "the key's checksum is wrong; look for a missing character, or one in the wrong case",
    )?;
    match body.strip_prefix(&PREFIX).and_then(|key| key.try_into().ok()) {
        Some(key) => Ok(key),
        None if body.len() == 32 => bail!(
            "the key is of the old kind, for a handshake that Stratum V2 no longer has; ask the pool for its newer URL (or is this its secret key?)"
        ),
        None => bail!("the key is not a Stratum V2 pool's public key"),
    }
}
