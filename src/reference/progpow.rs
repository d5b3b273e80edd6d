//! ProgPoW, as KawPoW and its four relatives have it: a hash from the cache alone.

use std::array::from_fn;

use bytemuck::must_cast;

use super::error::{Error, require};
use super::ethash::{Epoch, Hash, LAST_EPOCH, Node, Outcome, nodes};

pub const LANES: usize = 16;
pub const ROUNDS: usize = 64;
pub const L1_WORDS: usize = 4096;
const FNV_BASIS: u32 = 0x811c_9dc5;

/// Four nodes of the DAG, which a round reads.
pub type Item = [u32; 64];
/// The start of the DAG, which every round reads at random.
pub type L1 = [u32; L1_WORDS];

/// One chain's constants.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Variant {
    pub name: &'static str,
    pub epoch_length: u64,
    /// The blocks that share a program.
    pub period_length: u64,
    first_pages: u32,
    parents: u32,
    sizing: Sizing,
    pub registers: usize,
    pub cache_steps: usize,
    pub math_steps: usize,
    /// What fills the state of the first permutation, and of the last.
    pub first_padding: [u32; 15],
    pub last_padding: [u32; 9],
    /// Revision 0.9.2, rather than 0.9.4.
    pub is_early_revision: bool,
}

/// How a chain bends the growth of its DAG.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Sizing {
    Steady,
    /// Every epoch above `last` is epoch `instead`.
    Capped {
        last: u64,
        instead: u64,
    },
    /// From this epoch on, the sizes are those of four times the epoch.
    QuadrupledFrom(u64),
}

/// A word for each of the text's first characters.
const fn padding<const WORDS: usize>(text: &str) -> [u32; WORDS] {
    let mut words = [0; WORDS];
    let mut place = 0;
    while place < WORDS {
        words[place] = text.as_bytes()[place] as u32;
        place += 1;
    }
    words
}

pub const KAWPOW: Variant = Variant {
    name: "kawpow",
    epoch_length: 7500,
    period_length: 3,
    first_pages: 1 << 23,
    parents: 512,
    sizing: Sizing::Steady,
    registers: 32,
    cache_steps: 11,
    math_steps: 18,
    // The first letter really is in lower case.
    first_padding: padding("rAVENCOINKAWPOW"),
    last_padding: padding("rAVENCOINKAWPOW"),
    is_early_revision: false,
};

pub const FIROPOW: Variant = Variant {
    name: "firopow",
    epoch_length: 1300,
    period_length: 1,
    first_pages: 3 << 22,
    sizing: Sizing::Capped { last: 926, instead: 650 },
    first_padding: [1, 0, 0, 0, 0, 0, 0, 0, 0x8000_8081, 0, 0, 0, 0, 0, 0],
    last_padding: [0, 1, 0, 0, 0, 0, 0, 0, 0x8000_8081],
    ..KAWPOW
};
pub const FIROPOW_TESTNET: Variant =
    Variant { sizing: Sizing::Capped { last: 145, instead: 100 }, ..FIROPOW };
pub const FIROPOW_REGTEST: Variant =
    Variant { sizing: Sizing::Capped { last: 2, instead: 1 }, ..FIROPOW };

pub const EVRPROGPOW: Variant = Variant {
    name: "evrprogpow",
    epoch_length: 12_000,
    first_pages: 3 << 23,
    first_padding: padding("EVRMORE-PROGPOW"),
    last_padding: padding("EVRMORE-PROGPOW"),
    ..KAWPOW
};

pub const MEOWPOW: Variant = Variant {
    name: "meowpow",
    period_length: 6,
    sizing: Sizing::QuadrupledFrom(110),
    registers: 16,
    cache_steps: 6,
    math_steps: 9,
    first_padding: padding("MEOWCOINMEOWPOW"),
    last_padding: padding("MEOWCOINMEOWPOW"),
    ..KAWPOW
};

pub const PROGPOWZ: Variant = Variant {
    name: "progpowz",
    epoch_length: 30_000,
    period_length: 50,
    parents: 256,
    cache_steps: 12,
    math_steps: 20,
    first_padding: [0; 15],
    last_padding: [0; 9],
    is_early_revision: true,
    ..KAWPOW
};

impl Variant {
    pub fn epoch_at(&self, height: u64) -> Result<Epoch, Error> {
        require!(height <= u32::MAX.into(), "height {height} does not fit in a header");
        let (number, seed_number) = match (height / self.epoch_length, self.sizing) {
            (epoch, Sizing::Capped { last, instead }) if epoch > last => (instead, instead),
            (epoch, Sizing::QuadrupledFrom(first)) if epoch >= first => (4 * epoch, epoch),
            (epoch, _) => (epoch, epoch),
        };
        require!(
            number <= LAST_EPOCH.into(),
            "height {height} is in epoch {number}, and the last is {LAST_EPOCH}"
        );
        Ok(Epoch::new(number as u32, seed_number as u32, self.first_pages, self.parents))
    }
}

fn fnv1a(a: u32, b: u32) -> u32 {
    (a ^ b).wrapping_mul(0x0100_0193)
}

/// Keccak-f[800].
fn permute(mut state: [u32; 25]) -> [u32; 25] {
    // The round constants come from this shift register, as the Keccak reference defines them.
    let mut register = 1_u8;
    for _ in 0..22 {
        let parity: [u32; 5] = from_fn(|x| (0..5).fold(0, |sum, y| sum ^ state[x + 5 * y]));
        state = from_fn(|i| state[i] ^ parity[(i + 4) % 5] ^ parity[(i + 1) % 5].rotate_left(1));
        let mut moved = state;
        let (mut x, mut y) = (1, 0);
        for step in 1..=24 {
            let word = state[x + 5 * y];
            (x, y) = (y, (2 * x + 3 * y) % 5);
            moved[x + 5 * y] = word.rotate_left(step * (step + 1) / 2);
        }
        state = from_fn(|i| {
            moved[i] ^ (!moved[i / 5 * 5 + (i + 1) % 5] & moved[i / 5 * 5 + (i + 2) % 5])
        });
        for power in 0..7 {
            state[0] ^= u32::from(register & 1).unbounded_shl((1 << power) - 1);
            register = (register << 1) ^ ((register >> 7) * 0x71);
        }
    }
    state
}

/// The first eight words of the permutation of these parts, which must add up to 25 words.
fn keccak(parts: &[&[u32]]) -> [u32; 8] {
    let state = permute(parts.concat().try_into().expect("the parts fill the state"));
    from_fn(|word| state[word])
}

/// The KISS99 generator.
#[derive(Clone)]
struct Random {
    z: u32,
    w: u32,
    shift: u32,
    congruent: u32,
}

impl Random {
    fn new(seed: [u32; 4]) -> Self {
        let z = fnv1a(FNV_BASIS, seed[0]);
        let w = fnv1a(z, seed[1]);
        let shift = fnv1a(w, seed[2]);
        Self { z, w, shift, congruent: fnv1a(shift, seed[3]) }
    }

    fn draw(&mut self) -> u32 {
        self.z = 36969 * (self.z & 0xffff) + (self.z >> 16);
        self.w = 18000 * (self.w & 0xffff) + (self.w >> 16);
        self.congruent = self.congruent.wrapping_mul(69069).wrapping_add(1_234_567);
        self.shift ^= self.shift << 17;
        self.shift ^= self.shift >> 13;
        self.shift ^= self.shift << 5;
        ((self.z << 16).wrapping_add(self.w) ^ self.congruent).wrapping_add(self.shift)
    }

    fn below(&mut self, end: usize) -> usize {
        self.draw() as usize % end
    }
}

fn merge(a: u32, b: u32, selector: u32) -> u32 {
    let bits = (selector >> 16) % 31 + 1;
    match selector % 4 {
        0 => a.wrapping_mul(33).wrapping_add(b),
        1 => (a ^ b).wrapping_mul(33),
        2 => a.rotate_left(bits) ^ b,
        _ => a.rotate_right(bits) ^ b,
    }
}

fn math(variant: &Variant, a: u32, b: u32, selector: u32) -> u32 {
    let turn = if variant.is_early_revision { 9 } else { 0 };
    match (selector % 11 + turn) % 11 {
        0 => a.wrapping_add(b),
        1 => a.wrapping_mul(b),
        2 => ((u64::from(a) * u64::from(b)) >> 32) as u32,
        3 => a.min(b),
        4 => a.rotate_left(b),
        5 => a.rotate_right(b),
        6 => a & b,
        7 => a | b,
        8 => a ^ b,
        9 => a.leading_zeros() + b.leading_zeros(),
        _ => a.count_ones() + b.count_ones(),
    }
}

/// Runs the period's program once in every lane, and merges `item` in.
fn run_round(
    variant: &Variant,
    period: u64,
    round: usize,
    lanes: &mut [Vec<u32>],
    l1: &L1,
    item: &Item,
) {
    let count = variant.registers;
    let [low, high] = must_cast(period);
    let mut random = Random::new([low, high, low, high]);
    let mut destinations = Vec::from_iter(0..count);
    let mut sources = destinations.clone();
    for end in (2..=count).rev() {
        destinations.swap(end - 1, random.below(end));
        sources.swap(end - 1, random.below(end));
    }
    let mut destinations = destinations.into_iter().cycle();
    let mut next_destination = || destinations.next().expect("it has no end");
    for step in 0..variant.math_steps {
        if step < variant.cache_steps {
            let source = sources[step % count];
            let to = next_destination();
            let selector = random.draw();
            for r in &mut *lanes {
                r[to] = merge(r[to], l1[r[source] as usize % L1_WORDS], selector);
            }
        }
        let pair = random.below(count * (count - 1));
        let a = pair % count;
        let b = pair / count + usize::from(pair / count >= a);
        let operation = random.draw();
        let to = next_destination();
        let selector = random.draw();
        for r in &mut *lanes {
            r[to] = merge(r[to], math(variant, r[a], r[b], operation), selector);
        }
    }
    for word in 0..4 {
        let to = if word == 0 { 0 } else { next_destination() };
        let selector = random.draw();
        for (lane, r) in lanes.iter_mut().enumerate() {
            r[to] = merge(r[to], item[4 * ((lane ^ round) % LANES) + word], selector);
        }
    }
}

pub fn item(epoch: Epoch, cache: &[Node], number: u32) -> Item {
    must_cast(nodes::<4>(epoch, cache, 4 * number))
}

pub fn l1(epoch: Epoch, cache: &[Node]) -> Box<L1> {
    Box::new(must_cast::<[Item; 64], _>(from_fn(|number| item(epoch, cache, number as u32))))
}

/// All that a hash reads.
#[derive(Clone, Copy)]
pub struct Dataset<'a> {
    pub epoch: Epoch,
    pub cache: &'a [Node],
    pub l1: &'a L1,
}

pub fn hash(
    variant: &Variant,
    dataset: Dataset,
    height: u64,
    header: &Hash,
    nonce: u64,
) -> Outcome {
    let Dataset { epoch, cache, l1 } = dataset;
    let header: [u32; 8] = must_cast(*header);
    let start = keccak(&[&header, &must_cast::<_, [u32; 2]>(nonce), &variant.first_padding]);
    let seed = match variant.is_early_revision {
        true => [start[1].swap_bytes(), start[0].swap_bytes()],
        false => [start[0], start[1]],
    };
    let mut lanes: [Vec<u32>; LANES] = from_fn(|lane| {
        let mut random = Random::new([seed[0], seed[1], lane as u32, lane as u32]);
        (0..variant.registers).map(|_| random.draw()).collect()
    });
    for round in 0..ROUNDS {
        let item = item(epoch, cache, lanes[round % LANES][0] % (epoch.pages / 2));
        run_round(variant, height / variant.period_length, round, &mut lanes, l1, &item);
    }
    let mut mix_hash = [FNV_BASIS; 8];
    for (lane, registers) in lanes.into_iter().enumerate() {
        mix_hash[lane % 8] =
            fnv1a(mix_hash[lane % 8], registers.into_iter().fold(FNV_BASIS, fnv1a));
    }
    let hash = match variant.is_early_revision {
        true => keccak(&[&header, &seed, &mix_hash, &[0; 7]]),
        false => keccak(&[&start, &mix_hash, &variant.last_padding]),
    };
    Outcome { hash: must_cast(hash), mix_hash: must_cast(mix_hash) }
}
