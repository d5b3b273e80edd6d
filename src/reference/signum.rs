//! Signum: a nonce and its hit, as the node computes them.

use shabal::{Digest, Shabal256};

/// The number of scoops in a nonce. A plot has a row for each, with that scoop of all its nonces.
pub const SCOOPS: usize = 4096;
pub const SCOOP_BYTES: usize = size_of::<Scoop>();
pub const NONCE_BYTES: u64 = (SCOOPS * SCOOP_BYTES) as u64;

/// A scoop: two 32-byte Shabal digests.
pub type Scoop = [u32; 16];

/// Which digests make a scoop. The chain has used PoC2 since 2018.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Poc {
    One,
    /// Scoop n takes its second digest from PoC1's scoop 4095 - n.
    Two,
}

const DIGESTS: usize = 2 * SCOOPS;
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
        let halves = [scoop, partner_row(scoop, poc)];
        let byte = |place: usize| chain[64 * halves[place / 32] + place] ^ key[place % 32];
        bytemuck::must_cast::<[u8; 64], _>(std::array::from_fn(byte))
    };
    (0..SCOOPS).map(scoop).collect()
}

/// Whether the scoop in `row` follows from the rest of a nonce, which `scoop_in` gives by row. A
/// digest depends only on the 128 after it, so this takes a 4,000th of the work of [`nonce`].
pub fn follows(
    account: u64,
    number: u64,
    poc: Poc,
    row: usize,
    scoop_in: impl Fn(usize) -> Scoop,
) -> bool {
    let stored = |digest: usize| {
        let row = if digest % 2 == 1 { partner_row(digest / 2, poc) } else { digest / 2 };
        bytemuck::must_cast::<_, [[u8; 32]; 2]>(scoop_in(row))[digest % 2]
    };
    let xor = |a: [u8; 32], b: [u8; 32]| -> [u8; 32] { std::array::from_fn(|i| a[i] ^ b[i]) };
    let seed = [account.to_be_bytes(), number.to_be_bytes()].concat();
    // The last digest is the hash of the seed alone, XORed with the key, so it reveals the key.
    let key = xor(stored(DIGESTS - 1), shabal(&[&seed]));
    [2 * row, 2 * partner_row(row, poc) + 1].into_iter().all(|digest| {
        let later =
            (digest + 1..DIGESTS).take(WINDOW_BYTES / 32).map(|next| xor(stored(next), key));
        let window = [Vec::from_iter(later).as_flattened(), &seed].concat();
        shabal(&[&window[..window.len().min(WINDOW_BYTES)]]) == xor(stored(digest), key)
    })
}

/// The PoC1 scoop that supplies the second half of this one.
fn partner_row(row: usize, poc: Poc) -> usize {
    if poc == Poc::One { row } else { SCOOPS - 1 - row }
}

/// The scoop that a round reads.
pub fn scoop_number(signature: &Signature, height: u64) -> usize {
    let [.., high, low] = shabal(&[signature, &height.to_be_bytes()]);
    usize::from(u16::from_be_bytes([high, low])) % SCOOPS
}

/// A scoop's hit. The lowest wins; divided by the base target, it is the deadline in seconds.
pub fn hit(signature: &Signature, scoop: &Scoop) -> u64 {
    let [first, ..]: [[u8; 8]; 4] =
        bytemuck::must_cast(shabal(&[signature, bytemuck::bytes_of(scoop)]));
    u64::from_le_bytes(first)
}
