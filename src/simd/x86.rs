//! SSE2, AVX2 and AVX-512. The vector types are private, and only the `run_` functions name them,
//! so an intrinsic here runs only where its instruction set was detected.

use std::arch::asm;
use std::arch::x86_64::*;

use super::lanes::vector;
use super::{Lanes, Routine, Wide};

/// A trait and not functions, so that rustc compiles each copy with its routine's module. As
/// functions they would all share one codegen unit, which keeps one core busy for minutes.
pub trait OnX86: Routine {
    fn run_sse2(self) -> Self::Output;

    /// # Safety
    /// The processor must have AVX2, BMI1 and BMI2.
    unsafe fn run_avx2(self) -> Self::Output;

    /// # Safety
    /// The processor must have those, and AVX-512 F and BW.
    unsafe fn run_avx512(self) -> Self::Output;
}

impl<R: Routine> OnX86 for R {
    #[inline(never)]
    fn run_sse2(self) -> R::Output {
        self.run::<Sse2>()
    }

    #[target_feature(enable = "avx2,bmi1,bmi2")]
    unsafe fn run_avx2(self) -> R::Output {
        self.run::<Avx2>()
    }

    #[target_feature(enable = "avx512f,avx512bw,bmi1,bmi2")]
    unsafe fn run_avx512(self) -> R::Output {
        self.run::<Avx512>()
    }
}

vector!(Sse2(__m128i): _mm_add_epi32, _mm_sub_epi32, _mm_and_si128, _mm_or_si128, _mm_xor_si128);
vector!(Avx2(__m256i): _mm256_add_epi32, _mm256_sub_epi32, _mm256_and_si256, _mm256_or_si256, _mm256_xor_si256);
vector!(Avx512(__m512i): _mm512_add_epi32, _mm512_sub_epi32, _mm512_and_si512, _mm512_or_si512, _mm512_xor_si512);

/// A shift count in a register. Inlining turns a constant one into an immediate.
#[inline(always)]
fn count(bits: u32) -> __m128i {
    bytemuck::must_cast([bits, 0, 0, 0])
}

macro_rules! wide {
    ($name:ident($register:ty): $add:ident, $multiply:ident, $and:ident, $shift_right:ident) => {
        #[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
        #[repr(transparent)]
        struct $name($register);

        impl Wide for $name {
            wide!(@method plus, $add);
            wide!(@method times, $multiply);
            wide!(@method and, $and);

            #[inline(always)]
            fn shift_right(self, bits: u32) -> Self {
                // SAFETY: the type is private, and used only once its instruction set is detected.
                Self(unsafe { $shift_right(self.0, count(bits)) })
            }
        }
    };
    (@method $method:ident, $intrinsic:ident) => {
        #[inline(always)]
        fn $method(self, other: Self) -> Self {
            // SAFETY: the type is private, and used only once its instruction set is detected.
            Self(unsafe { $intrinsic(self.0, other.0) })
        }
    };
}

wide!(Sse2Wide(__m128i): _mm_add_epi64, _mm_mul_epu32, _mm_and_si128, _mm_srl_epi64);
wide!(Avx2Wide(__m256i): _mm256_add_epi64, _mm256_mul_epu32, _mm256_and_si256, _mm256_srl_epi64);
wide!(Avx512Wide(__m512i): _mm512_add_epi64, _mm512_mul_epu32, _mm512_and_si512, _mm512_srl_epi64);

macro_rules! opaque {
    ($feature:literal, $register:ty, $class:ident) => {
        #[inline(always)]
        fn opaque(self) -> Self {
            #[inline]
            #[target_feature(enable = $feature)]
            fn hide(mut vector: $register) -> $register {
                // SAFETY: there is no instruction.
                unsafe {
                    asm!("/* {} */", inout($class) vector, options(pure, nomem, nostack, preserves_flags))
                };
                vector
            }
            // SAFETY: only the `run_` function with that instruction set uses this type.
            Self(unsafe { hide(self.0) })
        }
    };
}

impl Lanes for Sse2 {
    type Wide = Sse2Wide;

    vector!(@conversions 4, _mm_unpacklo_epi32, _mm_unpackhi_epi32);

    #[inline(always)]
    fn shift_left(self, bits: u32) -> Self {
        // SAFETY: every x86-64 processor has SSE2.
        Self(unsafe { _mm_sll_epi32(self.0, count(bits)) })
    }

    #[inline(always)]
    fn shift_right(self, bits: u32) -> Self {
        // SAFETY: every x86-64 processor has SSE2.
        Self(unsafe { _mm_srl_epi32(self.0, count(bits)) })
    }

    #[inline(always)]
    fn at_most(self, limit: Self) -> u32 {
        // SSE2 compares only signed numbers.
        let sign = Self::splat(1 << 31);
        // SAFETY: every x86-64 processor has SSE2.
        let above = unsafe {
            _mm_movemask_ps(_mm_castsi128_ps(_mm_cmpgt_epi32((self ^ sign).0, (limit ^ sign).0)))
        };
        above as u32 ^ 0xf
    }
}

impl Lanes for Avx2 {
    type Wide = Avx2Wide;

    vector!(@conversions 8, _mm256_unpacklo_epi32, _mm256_unpackhi_epi32);
    opaque!("avx2", __m256i, ymm_reg);

    #[inline(always)]
    fn shift_left(self, bits: u32) -> Self {
        // SAFETY: only `run_avx2` uses this type.
        Self(unsafe { _mm256_sll_epi32(self.0, count(bits)) })
    }

    #[inline(always)]
    fn shift_right(self, bits: u32) -> Self {
        // SAFETY: only `run_avx2` uses this type.
        Self(unsafe { _mm256_srl_epi32(self.0, count(bits)) })
    }

    #[inline(always)]
    fn at_most(self, limit: Self) -> u32 {
        // SAFETY: only `run_avx2` uses this type.
        unsafe {
            let is_least = _mm256_cmpeq_epi32(self.0, _mm256_min_epu32(self.0, limit.0));
            _mm256_movemask_ps(_mm256_castsi256_ps(is_least)) as u32
        }
    }
}

macro_rules! three_input_logic {
    ($($name:ident: $truth_table:literal),+) => {$(
        #[inline(always)]
        fn $name(self, b: Self, c: Self) -> Self {
            // SAFETY: only `run_avx512` uses this type.
            Self(unsafe { _mm512_ternarylogic_epi32::<$truth_table>(self.0, b.0, c.0) })
        }
    )+};
}

impl Lanes for Avx512 {
    type Wide = Avx512Wide;

    vector!(@conversions 16, _mm512_unpacklo_epi32, _mm512_unpackhi_epi32);

    #[inline(always)]
    fn shift_left(self, bits: u32) -> Self {
        // SAFETY: only `run_avx512` uses this type.
        Self(unsafe { _mm512_sll_epi32(self.0, count(bits)) })
    }

    #[inline(always)]
    fn shift_right(self, bits: u32) -> Self {
        // SAFETY: only `run_avx512` uses this type.
        Self(unsafe { _mm512_srl_epi32(self.0, count(bits)) })
    }

    #[inline(always)]
    fn settled(self) -> Self {
        self.opaque()
    }

    opaque!("avx512f", __m512i, zmm_reg);

    three_input_logic!(majority: 0xe8, xor3: 0x96, xor_and_not: 0xb4);

    #[inline(always)]
    fn xnor(self, other: Self) -> Self {
        // SAFETY: only `run_avx512` uses this type.
        Self(unsafe { _mm512_ternarylogic_epi32::<0xc3>(self.0, other.0, other.0) })
    }

    #[inline(always)]
    fn rotate_right(self, bits: u32) -> Self {
        // SAFETY: only `run_avx512` uses this type.
        Self(unsafe { _mm512_rorv_epi32(self.0, Self::splat(bits).0) })
    }

    #[inline(always)]
    fn at_most(self, limit: Self) -> u32 {
        // SAFETY: only `run_avx512` uses this type.
        unsafe { _mm512_cmple_epu32_mask(self.0, limit.0).into() }
    }
}
