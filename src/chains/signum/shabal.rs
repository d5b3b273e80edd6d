//! Shabal-256 of a message in each SIMD lane.
//!
//! Each step of the permutation waits for the last, so two vectors are hashed side by side.
//! One or three are slower, and prefetching the next block gains nothing.
//! Messages are interleaved: a word of every lane, then the next word of every lane.

use std::hint::black_box;

use crate::simd::{Lanes, Routine, Simd, unroll};

const STREAMS: usize = 2;

#[rustfmt::skip]
const START: [u32; 44] = [
    0x52f8_4552, 0xe54b_7999, 0x2d8e_e3ec, 0xb964_5191, 0xe007_8b86, 0xbb7c_44c9, 0xd2b5_c1ca, 0xb0d2_eb8c,
    0x14ce_5a45, 0x22af_50dc, 0xeffd_bc6b, 0xeb21_b74a, 0xb555_c6ee, 0x3e71_0596, 0xa72a_652f, 0x9301_515f,
    0xda28_c1fa, 0x696f_d868, 0x9cb6_bf72, 0x0afe_4002, 0xa6e0_3615, 0x5138_c1d4, 0xbe21_6306, 0xb38b_8890,
    0x3ea8_b96b, 0x3299_ace4, 0x3092_4dd4, 0x55cb_34a5, 0xb405_f031, 0xc423_3eba, 0xb373_3979, 0xc0dd_9d55,
    0xc51c_28ae, 0xa327_b8e1, 0x56c5_6167, 0xed61_4433, 0x88b5_9d60, 0x60e2_ceba, 0x758b_4b8b, 0x83e8_2a7f,
    0xbc96_8828, 0xe6e0_0bf7, 0xba83_9e55, 0x9b49_1c60,
];

/// The first word of padding. The rest are zero.
pub const PADDING: u32 = 0x80;

type Word<L> = [L; STREAMS];
type Block<L> = [Word<L>; 16];

/// The number of messages that are hashed at once.
pub fn width(simd: Simd) -> usize {
    struct Width;
    impl Routine for Width {
        type Output = usize;

        fn run<L: Lanes>(self) -> usize {
            STREAMS * L::COUNT
        }
    }
    simd.run(Width)
}

/// Hashes whole `blocks` and then the padded `last`. The slices must be aligned to 64 bytes.
pub fn hash(simd: Simd, blocks: &[u32], last: &[u32], digest: &mut [u32]) {
    simd.run(Hash { blocks, last, digest });
}

struct Hash<'a> {
    blocks: &'a [u32],
    last: &'a [u32],
    digest: &'a mut [u32],
}

/// Runs a block for each stream, with its number as a constant.
macro_rules! each_stream {
    ($stream:ident => $body:block) => {
        unroll!($stream in [0, 1] $body)
    };
}

/// True below AVX-512. With few registers, the permutation is faster with its steps kept in order.
const fn has_few_registers<L: Lanes>() -> bool {
    L::COUNT < 16
}

/// Shabal's permutation, but for its first two steps.
#[inline(always)]
fn permute<L: Lanes>(a: &mut [Word<L>; 12], b: &mut Block<L>, c: &Block<L>, m: &Block<L>) {
    let mut last = a[11];
    unroll!(pass in [0, 1, 2] {
        unroll!(i in [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15] {
            let j = (16 * pass + i) % 12;
            each_stream!(s => {
                let turned = last[s].rotate_right(17);
                let mixed = (turned + turned.shift_left(2).opaque()).xor3(a[j][s], c[(24 - i) % 16][s]);
                let others = b[(i + 13) % 16][s].xor_and_not(b[(i + 9) % 16][s], b[(i + 6) % 16][s]);
                last[s] = (mixed + (mixed + mixed).opaque()).xor3(others, m[i][s]);
                a[j][s] = last[s];
                b[i][s] = b[i][s].rotate_right(31).xnor(last[s]);
            });
            if has_few_registers::<L>() {
                black_box(());
            }
        });
    });
    // Each word of a gains three of four words of c, so sum the four once and subtract one.
    unroll!(j in [0, 1, 2, 3] {
        each_stream!(s => {
            let all = c[j][s] + c[j + 4][s] + c[j + 8][s] + c[j + 12][s];
            unroll!(k in [(j + 1) % 4, (j + 1) % 4 + 4, (j + 1) % 4 + 8] {
                a[k][s] = a[k][s] + (all.opaque() - c[(k + 7) % 16][s]);
            });
        });
    });
}

impl Routine for Hash<'_> {
    type Output = ();

    /// One loop does the blocks and the four closing turns, so that the permutation is compiled once.
    #[inline(always)]
    fn run<L: Lanes>(self) {
        let blocks: &[Block<L>] = bytemuck::cast_slice(self.blocks);
        let last: &Block<L> = &bytemuck::cast_slice(self.last)[0];
        let zero = [L::splat(0); STREAMS];
        let mut a = [zero; 12];
        let mut b = [zero; 16];
        let mut c = [zero; 16];
        for i in 0..16 {
            a[i % 12] = [L::splat(START[i % 12]); STREAMS];
            b[i] = [L::splat(START[12 + i]); STREAMS];
            c[i] = [L::splat(START[28 + i]); STREAMS];
        }
        // The state is far larger than the registers. `black_box` keeps it in place in memory, which
        // is up to twice as fast as the compiler's own spilling.
        let (a, mut b, mut c) = black_box((&mut a, &mut b, &mut c));
        for turn in 0..blocks.len() + 4 {
            let m = blocks.get(turn).unwrap_or(last);
            let counter = L::splat(turn.min(blocks.len()) as u32 + 1);
            a[0] = [a[0][0] ^ counter, a[0][1] ^ counter];
            for (word, &added) in b.as_flattened_mut().iter_mut().zip(m.as_flattened()) {
                *word = if turn <= blocks.len() { *word + added } else { *word }.rotate_right(15);
            }
            permute(a, b, c, m);
            if turn < blocks.len() {
                for (word, &added) in c.as_flattened_mut().iter_mut().zip(m.as_flattened()) {
                    *word = *word - added;
                }
            }
            (b, c) = (c, b);
        }
        let digest: &mut [Word<L>] = bytemuck::cast_slice_mut(self.digest);
        digest.copy_from_slice(&c[8..]);
    }
}
