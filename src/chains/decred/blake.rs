//! BLAKE-256 and BLAKE3 over lanes. They mix alike, and differ in what they feed to the mixing.
//! The plain checks use the `blake-hash` and `blake3` crates instead.

use std::num::Wrapping;

use bytemuck::{Pod, Zeroable};

use super::header::{Hash, Header};
use super::job::Counter;
use crate::chains::common::scan;
use crate::simd::{Lanes, unroll};

const IV: [u32; 8] = [
    0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a, 0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19,
];

/// BLAKE-256's constants.
const PI: [u32; 16] = [
    0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344, 0xa4093822, 0x299f31d0, 0x082efa98, 0xec4e6c89,
    0x452821e6, 0x38d01377, 0xbe5466cf, 0x34e90c6c, 0xc0ac29b7, 0xc97c50dd, 0x3f84d5b5, 0xb5470917,
];

/// The order of the message words in each round, a hex digit for each.
const BLAKE256_ORDERS: [u64; 10] = [
    0x0123456789abcdef,
    0xea489fd61c02b753,
    0xb8c052fdae367194,
    0x7931dcbe265a40f8,
    0x905724afe1bc683d,
    0x2c6a0b834d75fe19,
    0xc51fed4a0763928b,
    0xdb7ec13950f4862a,
    0x6fe9b308c2d714a5,
    0xa2847615fb9e3cd0,
];
const BLAKE3_ORDERS: [u64; 7] = [
    0x0123456789abcdef,
    0x263a704d1bc59ef8,
    0x34acd27e6590bf81,
    0xa7c9e3df40b25816,
    0xcd9bfae872530164,
    0x9eb58cf1d30a2647,
    0xbf501986ea2c347d,
];

/// The state words that each pair of steps mixes: four columns, then four diagonals.
const QUARTETS: [[usize; 4]; 8] = [
    [0, 4, 8, 12],
    [1, 5, 9, 13],
    [2, 6, 10, 14],
    [3, 7, 11, 15],
    [0, 5, 10, 15],
    [1, 6, 11, 12],
    [2, 7, 8, 13],
    [3, 4, 9, 14],
];

/// Message words 13 to 15 of the last block are padding, which for BLAKE3 is zero.
const FIRST_PADDING_WORD: usize = 13;

#[inline(always)]
fn rounds(hash: Hash) -> usize {
    if hash == Hash::Blake3 { 7 } else { 14 }
}

/// The message word that a round's step takes in.
#[inline(always)]
fn word_at(hash: Hash, round: usize, step: usize) -> usize {
    let order =
        if hash == Hash::Blake3 { BLAKE3_ORDERS[round] } else { BLAKE256_ORDERS[round % 10] };
    (order >> (60 - 4 * step) & 15) as usize
}

/// Where in [`Head::inputs`] a step's input is.
#[inline(always)]
fn input_at(hash: Hash, round: usize, step: usize) -> usize {
    if hash == Hash::Blake3 { word_at(hash, round, step) } else { round % 10 * 16 + step }
}

/// Half of the function G. Even steps are its first half.
#[inline(always)]
fn mix<L: Lanes>(v: &mut [L; 16], step: usize, input: L) {
    let [a, b, c, d] = QUARTETS[step / 2];
    let (first_turn, second_turn) = if step.is_multiple_of(2) { (16, 12) } else { (8, 7) };
    v[a] = (v[a] + input).settled() + v[b];
    v[d] = (v[d] ^ v[a]).rotate_right(first_turn);
    v[c] = v[c] + v[d];
    v[b] = (v[b] ^ v[c]).rotate_right(second_turn);
}

/// Whether a step of round 0 depends on the counter: the step that takes it in does, and so do all
/// diagonal steps if that one is a column step.
#[inline(always)]
fn follows_counter(step: usize, counter_word: usize) -> bool {
    step == counter_word || (counter_word < 8 && step >= 8)
}

#[inline(always)]
fn counter_word(counter: Counter) -> usize {
    counter.offset() % 64 / 4
}

/// All that can be worked out without the counter. `Head` in blake.cl has the same layout.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Head {
    /// The last block's state, after the steps of round 0 that do not depend on the counter.
    state: [u32; 16],
    /// Each step's message input, with a counter of zero.
    inputs: [u32; 160],
    /// The last word of the midstate, which BLAKE-256 mixes into its digest.
    feed_forward: u32,
}

impl Head {
    pub fn new(hash: Hash, counter: Counter, header: &Header) -> Self {
        let padded = [&header.with(counter.offset(), &[0; 4]).0[..], &hash.padding()].concat();
        let blocks = padded.as_chunks::<64>().0;
        let midstate = (0..2).fold(IV, |chain, number| {
            Self::start(hash, chain, number, &blocks[number]).finish(hash, chain)
        });

        let mut head = Self::start(hash, midstate, 2, &blocks[2]);
        head.run(hash, 0, |step| !follows_counter(step, counter_word(counter)));
        head
    }

    /// Sets up the compression of one of the header's three blocks.
    fn start(hash: Hash, chain: [u32; 8], number: usize, block: &[u8; 64]) -> Self {
        let mut head = Self { feed_forward: chain[7], ..Self::zeroed() };
        let words = block.as_chunks::<4>().0;
        let (upper, lower) = head.state.split_at_mut(8);
        upper.copy_from_slice(&chain);
        if hash == Hash::Blake3 {
            // The flags mark the chunk's start, and then its end and the root.
            let (length, flags) = [(64, 1), (64, 0), (52, 2 + 8)][number];
            lower.copy_from_slice(&[IV[0], IV[1], IV[2], IV[3], 0, 0, length, flags]);
            head.inputs
                .iter_mut()
                .zip(words)
                .for_each(|(input, &word)| *input = u32::from_le_bytes(word));
        } else {
            let bits = [512, 1024, 1440][number];
            lower.copy_from_slice(&[
                PI[0],
                PI[1],
                PI[2],
                PI[3],
                PI[4] ^ bits,
                PI[5] ^ bits,
                PI[6],
                PI[7],
            ]);
            head.inputs = std::array::from_fn(|i| {
                let round = i / 16;
                let step = i % 16;
                u32::from_be_bytes(words[word_at(hash, round, step)])
                    ^ PI[word_at(hash, round, step ^ 1)]
            });
        }
        head
    }

    fn run(&mut self, hash: Hash, round: usize, is_wanted: impl Fn(usize) -> bool) {
        let mut v = self.state.map(Wrapping);
        for step in (0..16).filter(|&step| is_wanted(step)) {
            mix(&mut v, step, Wrapping(self.inputs[input_at(hash, round, step)]));
        }
        self.state = v.map(|word| word.0);
    }

    fn finish(mut self, hash: Hash, chain: [u32; 8]) -> [u32; 8] {
        (0..rounds(hash)).for_each(|round| self.run(hash, round, |_| true));
        std::array::from_fn(|i| {
            self.state[i] ^ self.state[i + 8] ^ if hash == Hash::Blake3 { 0 } else { chain[i] }
        })
    }
}

/// A head, with its hash and counter known at compile time.
pub struct Unrolled<const IS_BLAKE3: bool, const IS_LATE: bool>(pub Head);

impl<const IS_BLAKE3: bool, const IS_LATE: bool, const STREAMS: usize> scan::Head<STREAMS>
    for Unrolled<IS_BLAKE3, IS_LATE>
{
    /// The compiler drops the last round's steps that the top word does not need.
    #[inline(always)]
    fn top_words<L: Lanes>(&self, mut counts: [L; STREAMS]) -> [L; STREAMS] {
        if !IS_BLAKE3 {
            for count in &mut counts {
                *count = count.swap_bytes();
            }
        }
        let mut states = [L::splat_each(self.0.state); STREAMS];
        unroll!(round in [0, 1, 2, 3, 4, 5, 6] {
            self.round(&mut states, round, counts);
        });
        if !IS_BLAKE3 {
            unroll!(round in [7, 8, 9, 10, 11, 12, 13] {
                self.round(&mut states, round, counts);
            });
        }
        let mut words = counts;
        for (word, v) in words.iter_mut().zip(&states) {
            *word = v[7] ^ v[15];
            if !IS_BLAKE3 {
                *word = (*word ^ L::splat(self.0.feed_forward)).swap_bytes();
            }
        }
        words
    }
}

impl<const IS_BLAKE3: bool, const IS_LATE: bool> Unrolled<IS_BLAKE3, IS_LATE> {
    #[inline(always)]
    fn round<L: Lanes, const STREAMS: usize>(
        &self,
        states: &mut [[L; 16]; STREAMS],
        round: usize,
        counts: [L; STREAMS],
    ) {
        let hash = if IS_BLAKE3 { Hash::Blake3 } else { Hash::Blake256 };
        let counter = counter_word(if IS_LATE { Counter::Late } else { Counter::Nonce });
        // Reading the inputs afresh keeps the streams in step. Otherwise the compiler runs one far
        // ahead of the other, and they hardly overlap.
        let head = if STREAMS > 1 { std::hint::black_box(&self.0) } else { &self.0 };
        // The first halves of four quartets, then their second halves: these can overlap.
        unroll!(step in [0, 2, 4, 6, 1, 3, 5, 7, 8, 10, 12, 14, 9, 11, 13, 15] {
            let word = word_at(hash, round, step);
            let fixed = L::splat(head.inputs[input_at(hash, round, step)]);
            if round > 0 || follows_counter(step, counter) {
                for stream in 0..STREAMS {
                    let input = match (IS_BLAKE3, word == counter) {
                        (true, true) => counts[stream],
                        (false, true) => counts[stream] ^ fixed,
                        (true, false) if word >= FIRST_PADDING_WORD => L::splat(0),
                        _ => fixed,
                    };
                    mix(&mut states[stream], step, input);
                }
            }
        });
    }
}
