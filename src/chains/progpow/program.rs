//! A period's program, as a list of steps for the CPU to interpret and for a kernel to be made of.

use crate::reference::progpow::Variant;

pub const FNV_BASIS: u32 = 0x811c_9dc5;

#[inline(always)]
pub fn fnv1a(a: u32, b: u32) -> u32 {
    (a ^ b).wrapping_mul(0x0100_0193)
}

/// The state of the KISS99 generator: two multipliers with carry, a shift register and a congruence.
pub type Kiss99 = [u32; 4];

#[inline(always)]
pub fn seed_kiss99(seed: [u32; 4]) -> Kiss99 {
    let z = fnv1a(FNV_BASIS, seed[0]);
    let w = fnv1a(z, seed[1]);
    let shift = fnv1a(w, seed[2]);
    [z, w, shift, fnv1a(shift, seed[3])]
}

/// The next state, and the number that it gives.
#[inline(always)]
pub fn step_kiss99([z, w, shift, congruent]: Kiss99) -> (Kiss99, u32) {
    let z = (z & 0xffff).wrapping_mul(36969).wrapping_add(z >> 16);
    let w = (w & 0xffff).wrapping_mul(18000).wrapping_add(w >> 16);
    let shift = shift ^ shift << 17;
    let shift = shift ^ shift >> 13;
    let shift = shift ^ shift << 5;
    let congruent = congruent.wrapping_mul(69069).wrapping_add(1_234_567);
    ([z, w, shift, congruent], ((z << 16).wrapping_add(w) ^ congruent).wrapping_add(shift))
}

/// Merges a value into a register.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Step {
    pub register: usize,
    pub merge: Merge,
    pub value: Value,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Merge {
    MultiplyAdd,
    XorMultiply,
    /// By this many bits to the right, from 1 to 31.
    RotateXor(u32),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value {
    /// The word of L1 that this register picks.
    L1(usize),
    Math(Math, [usize; 2]),
    /// One of the lane's four words of the round's DAG item.
    Item(usize),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Math {
    Add,
    Multiply,
    MultiplyHigh,
    Min,
    RotateLeft,
    RotateRight,
    And,
    Or,
    Xor,
    LeadingZeros,
    OneBits,
}

impl Merge {
    fn selected_by(selector: u32) -> Self {
        let bits = (selector >> 16) % 31 + 1;
        [Self::MultiplyAdd, Self::XorMultiply, Self::RotateXor(32 - bits), Self::RotateXor(bits)]
            [selector as usize % 4]
    }
}

pub fn program(variant: &Variant, period: u64) -> Vec<Step> {
    use Math::*;
    let mut operations = [
        Add,
        Multiply,
        MultiplyHigh,
        Min,
        RotateLeft,
        RotateRight,
        And,
        Or,
        Xor,
        LeadingZeros,
        OneBits,
    ];
    if variant.is_early_revision {
        operations.rotate_right(2);
    }
    let halves = [period as u32, (period >> 32) as u32];
    let mut state = seed_kiss99(bytemuck::must_cast([halves; 2]));
    let mut draw = || {
        let (next, number) = step_kiss99(state);
        state = next;
        number
    };
    let count = variant.registers;
    let mut orders = [(); 2].map(|()| Vec::from_iter(0..count));
    for last in (1..count).rev() {
        orders.iter_mut().for_each(|order| order.swap(last, draw() as usize % (last + 1)));
    }
    let [destinations, sources] = orders;

    // A step's register is the next destination, which takes no draw, so those are filled in last.
    let mut merges = Vec::new();
    for nth in 0..variant.math_steps {
        if nth < variant.cache_steps {
            merges.push((Value::L1(sources[nth % count]), draw()));
        }
        let pair = draw() as usize % (count * (count - 1));
        let (first, second) = (pair % count, pair / count);
        let operands = [first, if second < first { second } else { second + 1 }];
        merges
            .push((Value::Math(operations[draw() as usize % operations.len()], operands), draw()));
    }
    merges.extend((0..4).map(|word| (Value::Item(word), draw())));
    let mut destinations = destinations.into_iter().cycle();
    let step = |(value, selector)| {
        // The item must reach register 0, which picks the next one.
        let register = if value == Value::Item(0) { Some(0) } else { destinations.next() };
        Some(Step { register: register?, merge: Merge::selected_by(selector), value })
    };
    merges.into_iter().map_while(step).collect()
}
