//! The two PBKDF2-HMAC-SHA256 steps around scrypt's mixing, over lanes.

use bytemuck::{Pod, Zeroable};

use crate::chains::bitcoin::header::Header;
use crate::chains::bitcoin::sha256::{self, IV, PAD, compress};
use crate::simd::Lanes;

/// scrypt's N. A row is 32 words.
pub const ROWS: usize = 1024;

/// What is precomputed for each header. `Head` in pbkdf2.cl has the same layout.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Head {
    midstate: [u32; 8],
    first_block: [u32; 16],
    tail: [u32; 3],
}

impl Head {
    pub fn new(header: &Header) -> Self {
        let (midstate, tail) = sha256::midstate(header.bytes());
        Self { midstate, first_block: sha256::first_block(header.bytes()), tail }
    }
}

/// An HMAC for each lane, keyed by the header with that lane's nonce.
#[derive(Clone, Copy)]
pub struct Keyed<L> {
    header_tail: [L; 4],
    inner: [L; 8],
    outer: [L; 8],
}

/// The last block of a message of `bits` bits that ends in these words.
#[inline(always)]
fn last_block<L: Lanes>(words: &[L], bits: u32) -> [L; 16] {
    let mut block = [L::splat(0); 16];
    block[..words.len()].copy_from_slice(words);
    block[words.len()] = L::splat(PAD);
    block[15] = L::splat(bits);
    block
}

impl<L: Lanes> Keyed<L> {
    #[inline(always)]
    pub fn new(head: &Head, nonces: L) -> Self {
        let [w0, w1, w2] = L::splat_each(head.tail);
        let header_tail = [w0, w1, w2, nonces.swap_bytes()];
        // The password is longer than a block, so the key is its hash.
        let key = compress(L::splat_each(head.midstate), last_block(&header_tail, 640));
        let mut states = [L::splat_each(IV); 2];
        for (state, pad) in states.iter_mut().zip([0x3636_3636, 0x5c5c_5c5c]) {
            let mut block = [L::splat(pad); 16];
            for i in 0..8 {
                block[i] = block[i] ^ key[i];
            }
            *state = compress(*state, block);
        }
        Self { header_tail, inner: states[0], outer: states[1] }
    }

    /// Stretches the header to the 32 words that are mixed.
    #[inline(always)]
    pub fn expand(&self, head: &Head) -> [L; 32] {
        let inner = compress(self.inner, L::splat_each(head.first_block));
        let [w0, w1, w2, nonces] = self.header_tail;
        let mut row = [L::splat(0); 32];
        for (part, words) in (1..).zip(row.chunks_exact_mut(8)) {
            let digest =
                self.finish(inner, last_block(&[w0, w1, w2, nonces, L::splat(part)], 1184));
            for i in 0..8 {
                words[i] = digest[i].swap_bytes();
            }
        }
        row
    }

    /// The top word of the hash, from the mixed words.
    #[inline(always)]
    pub fn top_words(&self, row: &[L; 32]) -> L {
        let mut inner = self.inner;
        for &(mut block) in row.as_chunks::<16>().0 {
            for word in &mut block {
                *word = word.swap_bytes();
            }
            inner = compress(inner, block);
        }
        self.finish(inner, last_block(&[L::splat(1)], 1568))[7].swap_bytes()
    }

    #[inline(always)]
    fn finish(&self, inner: [L; 8], last: [L; 16]) -> [L; 8] {
        compress(self.outer, last_block(&compress(inner, last), 768))
    }
}
