//! The plain check: a nonce and its hit, as the node computes them.

use shabal::{Digest, Shabal256};

use super::{NONCE_BYTES, Poc, SCOOPS, Scoop};

const WINDOW_BYTES: usize = 4096;

pub type Signature = [u8; 32];

pub fn shabal(parts: &[&[u8]]) -> [u8; 32] {
    parts.iter().fold(Shabal256::new(), Digest::chain_update).finalize().into()
}

pub fn nonce(account: u64, number: u64, poc: Poc) -> Vec<Scoop> {
    let size = NONCE_BYTES as usize;
    let mut chain = [&vec![0; size][..], &account.to_be_bytes(), &number.to_be_bytes()].concat();
    for start in (32..=size).rev().step_by(32) {
        let digest = shabal(&[&chain[start..chain.len().min(start + WINDOW_BYTES)]]);
        chain[start - 32..start].copy_from_slice(&digest);
    }
    let key = shabal(&[&chain]);
    let scoop = |scoop: usize| {
        let halves = [scoop, if poc == Poc::One { scoop } else { SCOOPS - 1 - scoop }];
        let byte = |place: usize| chain[64 * halves[place / 32] + place] ^ key[place % 32];
        bytemuck::must_cast::<[u8; 64], _>(std::array::from_fn(byte))
    };
    (0..SCOOPS).map(scoop).collect()
}

/// The scoop that a round reads.
pub fn scoop_number(signature: &Signature, height: u64) -> usize {
    let [.., high, low] = shabal(&[signature, &height.to_be_bytes()]);
    usize::from(u16::from_be_bytes([high, low])) % SCOOPS
}

/// The lowest wins. Divided by the base target, it is the deadline in seconds.
pub fn hit(signature: &Signature, scoop: &Scoop) -> u64 {
    let [first, ..]: [[u8; 8]; 4] =
        bytemuck::must_cast(shabal(&[signature, bytemuck::bytes_of(scoop)]));
    u64::from_le_bytes(first)
}
