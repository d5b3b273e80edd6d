//! SHA-256 over lanes, for the fast searchers. The plain checks use the `sha2` crate instead.

use std::num::Wrapping;

use crate::opencl::{self, SourceFile};
use crate::simd::{Lanes, unroll};

pub const SOURCE: SourceFile = opencl::source_file!("sha256.cl");

pub const IV: [u32; 8] = [
    0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a, 0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19,
];

pub const K: [u32; 64] = [
    0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
    0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
    0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
    0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
    0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
    0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
    0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
    0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2,
];

/// The first word of SHA-256's padding.
pub const PAD: u32 = 0x8000_0000;

fn words<const N: usize>(bytes: &[u8]) -> [u32; N] {
    std::array::from_fn(|i| u32::from_be_bytes(bytes.as_chunks().0[i]))
}

pub fn first_block(header: &[u8; 80]) -> [u32; 16] {
    words(header)
}

/// The state after a header's first block, and the three words that precede its nonce.
pub fn midstate(header: &[u8; 80]) -> ([u32; 8], [u32; 3]) {
    let state = compress(IV.map(Wrapping), first_block(header).map(Wrapping));
    (state.map(|word| word.0), words(&header[64..]))
}

/// The compression function, as a loop: small code, for where it is not the bottleneck.
#[inline(always)]
pub fn compress<L: Lanes>(start: [L; 8], mut block: [L; 16]) -> [L; 8] {
    let mut state = start;
    for quarter in 0..4 {
        sixteen_rounds(&mut state, &mut block, quarter);
    }
    add(state, start)
}

/// Like [`compress`], but unrolled: the compiler then folds constant words, hoists what no nonce
/// touches, and drops the rounds whose results go unused.
#[inline(always)]
pub fn compress_unrolled<L: Lanes>(start: [L; 8], mut block: [L; 16]) -> [L; 8] {
    let mut state = start;
    unroll!(quarter in [0, 1, 2, 3] {
        sixteen_rounds(&mut state, &mut block, quarter);
    });
    add(state, start)
}

#[inline(always)]
fn add<L: Lanes>(mut state: [L; 8], start: [L; 8]) -> [L; 8] {
    unroll!(i in [0, 1, 2, 3, 4, 5, 6, 7] {
        state[i] = state[i] + start[i];
    });
    state
}

/// `w` holds the schedule's last sixteen words.
#[inline(always)]
fn sixteen_rounds<L: Lanes>(state: &mut [L; 8], w: &mut [L; 16], quarter: usize) {
    unroll!(i in [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15] {
        if quarter > 0 {
            w[i] = w[i] + w[(i + 9) % 16] + sigma0(w[(i + 1) % 16]) + sigma1(w[(i + 14) % 16]);
        }
        *state = round(*state, w[i] + L::splat(K[16 * quarter + i]));
    });
}

/// `input` is the round's constant plus its message word.
#[inline(always)]
pub fn round<L: Lanes>([a, b, c, d, e, f, g, h]: [L; 8], input: L) -> [L; 8] {
    let choice = g ^ (e & (f ^ g));
    let t1 = ((h + input).settled() + choice).settled()
        + (e.rotate_right(6) ^ e.rotate_right(11) ^ e.rotate_right(25));
    let t2 = a.majority(b, c) + (a.rotate_right(2) ^ a.rotate_right(13) ^ a.rotate_right(22));
    [t1 + t2, a, b, c, d + t1, e, f, g]
}

#[inline(always)]
pub fn sigma0<L: Lanes>(x: L) -> L {
    x.rotate_right(7) ^ x.rotate_right(18) ^ x.shift_right(3)
}

#[inline(always)]
pub fn sigma1<L: Lanes>(x: L) -> L {
    x.rotate_right(17) ^ x.rotate_right(19) ^ x.shift_right(10)
}
