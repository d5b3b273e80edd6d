//! Fast Keccak for messages of one block: one at a time for the cache, and one in each SIMD lane
//! for the search. On a single state AVX-512 gains only 7 to 15%, so the cache's stays scalar.

use std::ops::BitXor;

use bytemuck::must_cast;

use crate::reference::ethash::Node;
use crate::simd::{Lanes, Routine, Simd, unroll};

#[rustfmt::skip]
const ROUND_CONSTANTS: [u64; 24] = [
    0x0000_0000_0000_0001, 0x0000_0000_0000_8082, 0x8000_0000_0000_808a, 0x8000_0000_8000_8000,
    0x0000_0000_0000_808b, 0x0000_0000_8000_0001, 0x8000_0000_8000_8081, 0x8000_0000_0000_8009,
    0x0000_0000_0000_008a, 0x0000_0000_0000_0088, 0x0000_0000_8000_8009, 0x0000_0000_8000_000a,
    0x0000_0000_8000_808b, 0x8000_0000_0000_008b, 0x8000_0000_0000_8089, 0x8000_0000_0000_8003,
    0x8000_0000_0000_8002, 0x8000_0000_0000_0080, 0x0000_0000_0000_800a, 0x8000_0000_8000_000a,
    0x8000_0000_8000_8081, 0x8000_0000_0000_8080, 0x0000_0000_8000_0001, 0x8000_0000_8000_8008,
];
const ROTATIONS: [u32; 25] =
    [0, 1, 62, 28, 27, 36, 44, 6, 55, 20, 3, 10, 43, 25, 39, 41, 45, 15, 21, 8, 18, 2, 61, 56, 14];

/// The 32-bit words that Keccak-512 and Keccak-256 take in a block.
pub const RATE_512: usize = 18;
pub const RATE_256: usize = 34;

/// One of the state's 25 words, for one message or for several.
trait Word: Copy + BitXor<Output = Self> {
    fn constant(value: u64) -> Self;
    fn rotated(self, left: u32) -> Self;
    fn without(self, bits: Self) -> Self;
}

impl Word for u64 {
    #[inline(always)]
    fn constant(value: u64) -> Self {
        value
    }

    #[inline(always)]
    fn rotated(self, left: u32) -> Self {
        self.rotate_left(left)
    }

    #[inline(always)]
    fn without(self, bits: Self) -> Self {
        self & !bits
    }
}

/// A 64-bit word in each lane, as a vector of low halves and one of high halves.
#[derive(Clone, Copy)]
struct Halves<L>(L, L);

impl<L: Lanes> BitXor for Halves<L> {
    type Output = Self;

    #[inline(always)]
    fn bitxor(self, other: Self) -> Self {
        Self(self.0 ^ other.0, self.1 ^ other.1)
    }
}

impl<L: Lanes> Word for Halves<L> {
    #[inline(always)]
    fn constant(value: u64) -> Self {
        Self(L::splat(value as u32), L::splat((value >> 32) as u32))
    }

    #[inline(always)]
    fn rotated(self, left: u32) -> Self {
        let Self(low, high) = if left < 32 { self } else { Self(self.1, self.0) };
        match left % 32 {
            0 => Self(low, high),
            bits => Self(
                low.shift_left(bits) | high.shift_right(32 - bits),
                high.shift_left(bits) | low.shift_right(32 - bits),
            ),
        }
    }

    #[inline(always)]
    fn without(self, bits: Self) -> Self {
        let Self(low, high) = bits ^ Self::constant(u64::MAX);
        Self(self.0 & low, self.1 & high)
    }
}

/// One Keccak round. It finishes a row at a time, so that few words are live.
#[inline(always)]
fn round<W: Word>(from: &[W; 25], to: &mut [W; 25], constant: u64) {
    let [mut parity, mut neighbours, mut row] = [[from[0]; 5]; 3];
    for x in 0..5 {
        parity[x] = from[x] ^ from[x + 5] ^ from[x + 10] ^ from[x + 15] ^ from[x + 20];
    }
    for x in 0..5 {
        neighbours[x] = parity[(x + 4) % 5] ^ parity[(x + 1) % 5].rotated(1);
    }
    unroll!(y in [0, 1, 2, 3, 4] {
        unroll!(x in [0, 1, 2, 3, 4] {
            let column = (x + 3 * y) % 5;
            row[x] = (from[column + 5 * x] ^ neighbours[column]).rotated(ROTATIONS[column + 5 * x]);
        });
        unroll!(x in [0, 1, 2, 3, 4] {
            to[x + 5 * y] = row[x] ^ row[(x + 2) % 5].without(row[(x + 1) % 5]);
        });
    });
    to[0] = to[0] ^ W::constant(constant);
}

#[inline(always)]
fn permute<W: Word>(state: &mut [W; 25], round_constants: &[u64]) {
    let mut between = *state;
    for &[even, odd] in round_constants.as_chunks().0 {
        round(state, &mut between, even);
        round(&between, state, odd);
    }
}

/// A 32-bit word in each lane, for Keccak-f[800].
#[derive(Clone, Copy)]
struct Narrow<L>(L);

impl<L: Lanes> BitXor for Narrow<L> {
    type Output = Self;

    #[inline(always)]
    fn bitxor(self, other: Self) -> Self {
        Self(self.0 ^ other.0)
    }
}

impl<L: Lanes> Word for Narrow<L> {
    #[inline(always)]
    fn constant(value: u64) -> Self {
        Self(L::splat(value as u32))
    }

    #[inline(always)]
    fn rotated(self, left: u32) -> Self {
        if left.is_multiple_of(32) { self } else { Self(self.0.rotate_right(32 - left % 32)) }
    }

    #[inline(always)]
    fn without(self, bits: Self) -> Self {
        Self(self.0 & (bits.0 ^ L::splat(u32::MAX)))
    }
}

/// Keccak-f[800] on each state. Their number must be a multiple of [`crate::simd::MAX_LANES`].
pub fn permute_800_each(simd: Simd, states: &mut [[u32; 25]]) {
    simd.run(Permute800(states));
}

struct Permute800<'a>(&'a mut [[u32; 25]]);

impl Routine for Permute800<'_> {
    type Output = ();

    #[inline(always)]
    fn run<L: Lanes>(self) {
        for states in self.0.chunks_mut(L::COUNT) {
            let mut state = [Narrow(L::splat(0)); 25];
            for (place, word) in state.iter_mut().enumerate() {
                *word = Narrow(L::from_fn(|lane| states[lane % L::COUNT][place]));
            }
            permute(&mut state, &ROUND_CONSTANTS[..22]);
            for (place, word) in state.iter().enumerate() {
                for (state, word) in states.iter_mut().zip(word.0.to_array()) {
                    state[place] = word;
                }
            }
        }
    }
}

/// Keccak-512. Inside a [`Routine`] it gets the processor's three-operand instructions.
#[inline(always)]
pub fn of_node(node: Node) -> Node {
    let mut state = [0; 25];
    state[..8].copy_from_slice(&must_cast::<_, [u64; 8]>(node));
    state[8] = 1 | 1 << 63;
    permute(&mut state, &ROUND_CONSTANTS);
    let [a, b, c, d, e, f, g, h, ..] = state;
    must_cast([a, b, c, d, e, f, g, h])
}

/// A padded message. [`hash_each`] turns its first words into the digest.
#[derive(Clone, Copy)]
pub struct Block([[u32; 4]; 9]);

impl Block {
    #[inline(always)]
    pub fn new(head: &[u32], tail: &[u32], rate: usize) -> Self {
        let mut words = [0; 36];
        let length = head.len() + tail.len();
        words[..head.len()].copy_from_slice(head);
        words[head.len()..length].copy_from_slice(tail);
        words[length] = 1;
        words[rate - 1] = 1 << 31;
        Self(must_cast(words))
    }

    #[inline(always)]
    pub fn digest(&self) -> Node {
        let [a, b, c, d, ..] = self.0;
        must_cast([a, b, c, d])
    }
}

/// The number of blocks must be a multiple of [`crate::simd::MAX_LANES`].
pub fn hash_each(simd: Simd, blocks: &mut [Block]) {
    simd.run(HashEach(blocks));
}

struct HashEach<'a>(&'a mut [Block]);

impl Routine for HashEach<'_> {
    type Output = ();

    #[inline(always)]
    fn run<L: Lanes>(self) {
        for blocks in self.0.chunks_mut(L::COUNT) {
            let mut state = [Halves::<L>::constant(0); 25];
            for quad in 0..9 {
                let [a, b, c, d] = L::gather(|lane| blocks[lane].0[quad]);
                state[2 * quad] = Halves(a, b);
                state[2 * quad + 1] = Halves(c, d);
            }
            permute(&mut state, &ROUND_CONSTANTS);
            for quad in 0..4 {
                let Halves(a, b) = state[2 * quad];
                let Halves(c, d) = state[2 * quad + 1];
                L::scatter([a, b, c, d], |lane, words| blocks[lane].0[quad] = words);
            }
        }
    }
}
