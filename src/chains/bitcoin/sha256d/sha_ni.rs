//! SHA-256d with x86's SHA extensions. They work on one hash at a time and have a long latency, so
//! several hashes are interleaved.

#![allow(unsafe_code)]

use std::arch::x86_64::*;

use bytemuck::must_cast;

use super::head::Head;
use crate::chains::bitcoin::sha256::{IV, K, PAD};
use crate::chains::common::scan::keep;
use crate::engine::{Index, Lease, ReportThreshold};
use crate::simd::{Level, Simd, unroll};

const STREAMS: usize = 3;

/// The search, if `simd` is the level that has the extensions.
pub fn search(simd: Simd) -> Option<impl Fn(&Head, Lease, ReportThreshold) -> Vec<Index>> {
    // SAFETY: it is handed out only for a `Simd` of this level, which was detected.
    let search = |head: &Head, lease, threshold| unsafe { scan(head, lease, threshold) };
    (simd.level() == Level::ShaNi).then_some(search)
}

/// A hash in progress: the state as the instructions lay it out, and the schedule's last 16 words.
#[derive(Clone, Copy)]
struct Stream {
    abef: __m128i,
    cdgh: __m128i,
    words: [__m128i; 4],
}

impl Stream {
    #[inline(always)]
    fn new([a, b, c, d, e, f, g, h]: [u32; 8], words: [u32; 16]) -> Self {
        Self {
            abef: must_cast([f, e, b, a]),
            cdgh: must_cast([h, g, d, c]),
            words: must_cast(words),
        }
    }
}

#[target_feature(enable = "sha,sse4.1")]
fn scan(head: &Head, lease: Lease, threshold: ReportThreshold) -> Vec<Index> {
    let [w0, w1, w2] = head.tail;
    let first = Stream::new(head.midstate, [w0, w1, w2, 0, PAD, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 640]);
    let second = Stream::new(IV, [0, 0, 0, 0, 0, 0, 0, 0, PAD, 0, 0, 0, 0, 0, 0, 256]);
    // The first two rounds do not depend on the nonce.
    let after_two_rounds = _mm_sha256rnds2_epu32(first.cdgh, first.abef, inputs(first.words[0], 0));

    let mut found = Vec::new();
    for offset in (0..lease.count).step_by(STREAMS) {
        let mut streams = [first; STREAMS];
        for (lane, stream) in streams.iter_mut().enumerate() {
            let nonce = (lease.start as u32).wrapping_add(offset as u32 + lane as u32);
            stream.words[0] = _mm_insert_epi32::<3>(first.words[0], nonce.swap_bytes() as i32);
            let inputs = _mm_shuffle_epi32::<0x0e>(inputs(stream.words[0], 0));
            stream.cdgh = after_two_rounds;
            stream.abef = _mm_sha256rnds2_epu32(first.abef, after_two_rounds, inputs);
        }
        unroll!(group in [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15] {
            four_rounds(&mut streams, group);
        });

        for stream in &mut streams {
            let abef = _mm_shuffle_epi32::<0x1b>(_mm_add_epi32(stream.abef, first.abef));
            let cdgh = _mm_shuffle_epi32::<0x1b>(_mm_add_epi32(stream.cdgh, first.cdgh));
            *stream = second;
            stream.words[0] = _mm_unpacklo_epi64(abef, cdgh);
            stream.words[1] = _mm_unpackhi_epi64(abef, cdgh);
        }
        unroll!(group in [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15] {
            four_rounds(&mut streams, group);
        });

        let mut lanes = 0;
        for (lane, stream) in streams.iter().enumerate() {
            // `cdgh` holds the state from before the last two rounds, which are then dead code.
            let last_word = (_mm_cvtsi128_si32(stream.cdgh) as u32).wrapping_add(IV[7]);
            lanes |= u32::from(last_word.swap_bytes() <= threshold.value) << lane;
        }
        if lanes != 0 {
            keep(lanes, offset, lease, &mut found);
        }
    }
    found
}

/// A group's four message words plus their constants.
#[inline(always)]
fn inputs(words: __m128i, group: usize) -> __m128i {
    let constants: [__m128i; 16] = must_cast(K);
    // SAFETY: every x86-64 processor has SSE2.
    unsafe { _mm_add_epi32(words, constants[group]) }
}

#[inline(always)]
fn four_rounds(streams: &mut [Stream; STREAMS], group: usize) {
    for Stream { abef, cdgh, words } in streams {
        let [oldest, older, newer, newest] = [0, 1, 2, 3].map(|age| words[(group + age) % 4]);
        // SAFETY: only `scan` calls this.
        unsafe {
            if group >= 4 {
                let seventh_last = _mm_alignr_epi8::<4>(newest, newer);
                let partial = _mm_add_epi32(_mm_sha256msg1_epu32(oldest, older), seventh_last);
                words[group % 4] = _mm_sha256msg2_epu32(partial, newest);
            }
            let inputs = inputs(words[group % 4], group);
            *cdgh = _mm_sha256rnds2_epu32(*cdgh, *abef, inputs);
            *abef = _mm_sha256rnds2_epu32(*abef, *cdgh, _mm_shuffle_epi32::<0x0e>(inputs));
        }
    }
}
