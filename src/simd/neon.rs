//! NEON, which every 64-bit Arm processor has.

use std::arch::aarch64::*;

use super::lanes::vector;
use super::{Lanes, Routine};

pub fn run<R: Routine>(routine: R) -> R::Output {
    routine.run::<Neon>()
}

vector!(Neon(uint32x4_t): vaddq_u32, vsubq_u32, vandq_u32, vorrq_u32, veorq_u32);

impl Lanes for Neon {
    /// Plain `u64`, because Arm's scalar multipliers are as fast as its vector ones.
    type Wide = u64;

    vector!(@conversions 4, vzip1q_u32, vzip2q_u32);

    #[inline(always)]
    fn shift_left(self, bits: u32) -> Self {
        // SAFETY: every AArch64 processor has NEON.
        Self(unsafe { vshlq_u32(self.0, vdupq_n_s32(bits as i32)) })
    }

    #[inline(always)]
    fn shift_right(self, bits: u32) -> Self {
        // SAFETY: every AArch64 processor has NEON.
        Self(unsafe { vshlq_u32(self.0, vdupq_n_s32(-(bits as i32))) })
    }

    #[inline(always)]
    fn at_most(self, limit: Self) -> u32 {
        let lane_bits = Self::from_fn(|lane| 1 << lane);
        // SAFETY: every AArch64 processor has NEON.
        unsafe { vaddvq_u32(vandq_u32(vcleq_u32(self.0, limit.0), lane_bits.0)) }
    }
}
