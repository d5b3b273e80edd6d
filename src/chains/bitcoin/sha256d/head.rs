//! What is worked out once for a header, and the rest of SHA-256d over lanes.

use std::num::Wrapping;

use bytemuck::{Pod, Zeroable};

use crate::chains::bitcoin::header::Header;
use crate::chains::bitcoin::sha256::{self, IV, K, PAD, compress_unrolled, sigma0, sigma1};
use crate::chains::common::scan;
use crate::simd::Lanes;

/// What is precomputed for each header. `Head` in sha256d.cl has the same layout.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Head {
    pub midstate: [u32; 8],
    /// The state after round 3 of the second block, with a nonce of zero.
    state: [u32; 8],
    pub tail: [u32; 3],
    /// Words 16 and 17 of the schedule, then the terms of words 18, 19, 31 and 32 that no nonce touches.
    schedule: [u32; 6],
}

impl Head {
    pub fn new(header: &Header) -> Self {
        let (midstate, tail) = sha256::midstate(header.bytes());
        let [w0, w1, w2] = tail.map(Wrapping);
        let pad = Wrapping(PAD);
        let length = Wrapping(640);
        let state = ([w0, w1, w2, Wrapping(0)].into_iter().zip(K))
            .fold(midstate.map(Wrapping), |state, (word, k)| {
                sha256::round(state, word + Wrapping(k))
            });
        let w16 = w0 + sigma0(w1);
        let w17 = w1 + sigma0(w2) + sigma1(length);
        let schedule = [
            w16,
            w17,
            sigma1(w16) + w2,
            sigma1(w17) + sigma0(pad),
            sigma0(w16) + length,
            sigma0(w17) + w16,
        ];
        Self { midstate, state: state.map(|w| w.0), tail, schedule: schedule.map(|w| w.0) }
    }
}

impl scan::Head<1> for Head {
    #[inline(always)]
    fn top_words<L: Lanes>(&self, [nonces]: [L; 1]) -> [L; 1] {
        let [w0, w1, w2] = self.tail;
        let mut block = L::splat_each([w0, w1, w2, 0, PAD, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 640]);
        block[3] = nonces.swap_bytes();
        let digest = compress_unrolled(L::splat_each(self.midstate), block);

        let mut block = L::splat_each([0, 0, 0, 0, 0, 0, 0, 0, PAD, 0, 0, 0, 0, 0, 0, 256]);
        block[..8].copy_from_slice(&digest);
        [compress_unrolled::<L>(L::splat_each(IV), block)[7].swap_bytes()]
    }
}
