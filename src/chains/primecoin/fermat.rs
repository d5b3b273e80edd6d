//! Fermat's test to base 2, a number in each SIMD lane.
//!
//! Numbers have 29-bit limbs, so that a whole column of products fits 64 bits without carrying.
//! Montgomery's square of 2^a is 2^(2a - BITS), so any small power of two is a start, and no
//! division is needed to reach 2^-(n - 1), which is 1 if n passes.

use ruint::aliases::U384;

use crate::simd::{Lanes, Routine, Simd, Wide, unroll};

const LIMBS: usize = 12;
const LIMB_BITS: usize = 29;
const LIMB_MASK: u64 = (1 << LIMB_BITS) - 1;
const BITS: usize = LIMBS * LIMB_BITS;
/// The widest number to test. Three spare bits keep results below 2n with no subtraction.
pub const MAX_BITS: usize = BITS - 3;
/// How many of the exponent's top bits choose the starting power of two.
const HEAD_BITS: usize = 8;

type Limbs<W> = [W; LIMBS];

/// Whether each number passes Fermat's test. They must be odd, and of 255 to [`MAX_BITS`] bits.
pub fn passes(simd: Simd, numbers: &[U384]) -> Vec<bool> {
    assert!(
        numbers.iter().all(|number| number.bit_len() <= MAX_BITS),
        "a number is too long to test"
    );
    simd.run(Tests(numbers))
}

struct Tests<'a>(&'a [U384]);

impl Routine for Tests<'_> {
    type Output = Vec<bool>;

    #[inline(always)]
    fn run<L: Lanes>(self) -> Vec<bool> {
        let mut passed = Vec::with_capacity(self.0.len());
        for numbers in self.0.chunks(L::Wide::COUNT) {
            let powers = inverse_powers::<L::Wide>(numbers);
            for (lane, &number) in numbers.iter().enumerate() {
                let power = (0..LIMBS).rev().fold(U384::ZERO, |high, limb| {
                    high << LIMB_BITS | U384::from(powers[limb].lane(lane))
                });
                passed.push(power == U384::ONE || power == number + U384::ONE);
            }
        }
        passed
    }
}

/// Splits numbers into limbs, a number in each lane. Spare lanes are zero.
#[inline(always)]
fn split<W: Wide>(numbers: &[U384]) -> Limbs<W> {
    let mut limbs = [W::splat(0); LIMBS];
    for (nth, limb) in limbs.iter_mut().enumerate() {
        *limb = W::from_fn(|lane| {
            numbers
                .get(lane)
                .map_or(0, |number| (*number >> (nth * LIMB_BITS)).as_limbs()[0] & LIMB_MASK)
        });
    }
    limbs
}

/// Each lane's 2^-(n - 1) modulo its n, or that plus n.
#[inline(always)]
fn inverse_powers<W: Wide>(numbers: &[U384]) -> Limbs<W> {
    // In two's complement, the exponent -(n - 1) - BITS has the opposite bits to these.
    let opposites: Vec<_> = numbers.iter().map(|number| *number + U384::from(BITS - 2)).collect();
    let steps: Vec<_> = opposites.iter().map(|opposite| opposite.bit_len() - HEAD_BITS).collect();
    let n = split::<W>(numbers);
    let opposite = split::<W>(&opposites);
    let negated_inverse = W::from_fn(|lane| {
        let low = n[0].lane(lane);
        (0..4)
            .fold(low, |inverse, _| {
                inverse.wrapping_mul(2_u64.wrapping_sub(low.wrapping_mul(inverse)))
            })
            .wrapping_neg()
    });
    let mut x = [W::splat(0); LIMBS];
    let fewest = steps.iter().copied().min().unwrap_or(0);
    let most = steps.iter().copied().max().unwrap_or(0);
    for bit in (0..most).rev() {
        // A shorter number's lane stays zero until its turn.
        if bit + 1 >= fewest {
            let start = |(opposite, &steps): (&U384, &usize)| match steps == bit + 1 {
                true => U384::ONE << (BITS - 1 - (*opposite >> steps).to::<usize>()),
                false => U384::ZERO,
            };
            let starts = split::<W>(&Vec::from_iter(opposites.iter().zip(&steps).map(start)));
            for limb in 0..LIMBS {
                x[limb] = x[limb].plus(starts[limb]);
            }
        }
        let is_clear =
            opposite[bit / LIMB_BITS].shift_right((bit % LIMB_BITS) as u32).and(W::splat(1));
        x = square(&x, is_clear.plus(W::splat(u64::MAX)), &n, negated_inverse);
    }
    x
}

/// x^2 / 2^BITS modulo n, and twice that in the lanes where `doubles` is all ones.
#[inline(always)]
fn square<W: Wide>(x: &Limbs<W>, doubles: W, n: &Limbs<W>, negated_inverse: W) -> Limbs<W> {
    let zero = W::splat(0);
    let mask = W::splat(LIMB_MASK);
    let mut once = *x;
    let mut twice = *x;
    let mut quotient = *x;
    let mut result = *x;
    for limb in 0..LIMBS {
        once[limb] = x[limb].plus(x[limb].and(doubles));
        twice[limb] = once[limb].plus(once[limb]);
    }
    // `black_box` hides how narrow the limbs are, so that the compiler keeps to plain multiplications.
    let (x, once, twice, n) = std::hint::black_box((x, &once, &twice, n));
    let mut carry = zero;
    unroll!(column in [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22] {
    let first = column.saturating_sub(LIMBS - 1);
    let mut sum = zero;
            for i in first..column.div_ceil(2) {
                sum = sum.plus(x[i].times(twice[column - i]));
            }
            if column.is_multiple_of(2) {
                sum = sum.plus(x[column / 2].times(once[column / 2]));
            }
            for i in first..column.min(LIMBS) {
                sum = sum.plus(quotient[i].times(n[column - i]));
            }
            sum = sum.plus(carry);
            if column < LIMBS {
                quotient[column % LIMBS] = sum.times(negated_inverse).and(mask);
                sum = sum.plus(quotient[column % LIMBS].times(n[0]));
            } else {
                result[column % LIMBS] = sum.and(mask);
            }
            carry = sum.shift_right(LIMB_BITS as u32);
        });
    result[LIMBS - 1] = carry;
    result
}
