//! Vectors of 32-bit lanes. A hash is written once over [`Lanes`], and the instruction set is
//! chosen at run time.
//!
//! Everything that a [`Routine`] calls must be `#[inline(always)]`. A function left out of line is
//! compiled without the instruction set: still right, and some forty times slower.

#![allow(unsafe_code)]

mod lanes;
#[cfg(target_arch = "aarch64")]
mod neon;
mod scalar;
mod wide;
#[cfg(target_arch = "x86_64")]
mod x86;

use std::fmt;

use anyhow::{Result, bail};
use clap::ValueEnum;
pub(crate) use lanes::unroll;
pub use lanes::{Lanes, MAX_LANES, Routine};
pub use wide::Wide;

/// An instruction set, best first.
#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Level {
    #[value(alias = "avx-512")]
    Avx512,
    /// Uses the SHA extensions for SHA-256, and the widest lanes for other hashes.
    #[value(alias = "shani", alias = "sha_ni")]
    ShaNi,
    Avx2,
    Sse2,
    Neon,
    Scalar,
}

impl Level {
    fn is_supported(self) -> bool {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512 => {
                Self::Avx2.is_supported()
                    && is_x86_feature_detected!("avx512f")
                    && is_x86_feature_detected!("avx512bw")
            }
            #[cfg(target_arch = "x86_64")]
            Self::ShaNi => is_x86_feature_detected!("sha") && is_x86_feature_detected!("sse4.1"),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => {
                is_x86_feature_detected!("avx2")
                    && is_x86_feature_detected!("bmi1")
                    && is_x86_feature_detected!("bmi2")
            }
            Self::Sse2 => cfg!(target_arch = "x86_64"),
            Self::Neon => cfg!(target_arch = "aarch64"),
            other => other == Self::Scalar,
        }
    }
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}

/// A level that this processor has.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Simd(Level);

impl Simd {
    /// Every level that this processor has, best first.
    pub fn supported() -> impl Iterator<Item = Self> {
        Level::value_variants().iter().filter(|level| level.is_supported()).copied().map(Self)
    }

    pub fn best() -> Self {
        Self::supported().next().unwrap_or(Self(Level::Scalar))
    }

    pub fn new(level: Level) -> Result<Self> {
        if !level.is_supported() {
            let levels: Vec<_> = Self::supported().map(|simd| simd.0.to_string()).collect();
            bail!("this processor has no {level}; it has {}", levels.join(", "));
        }
        Ok(Self(level))
    }

    pub fn level(self) -> Level {
        self.0
    }

    /// The level whose vectors [`Self::run`] uses. The SHA extensions have none of their own.
    pub fn lanes(self) -> Self {
        let widest = || Self::supported().find(|simd| simd.0 != Level::ShaNi);
        if self.0 == Level::ShaNi { widest().unwrap_or(Self(Level::Scalar)) } else { self }
    }

    pub fn avx512(self) -> Option<WithAvx512> {
        (self.lanes().0 == Level::Avx512).then_some(WithAvx512(()))
    }

    /// True on Zen 5 with AVX-512. Its vector additions take two cycles, and four can start in each,
    /// so interleaving a second hash pays. Only AVX-512 has the registers for that.
    pub fn has_slow_sums(self) -> bool {
        #[cfg(target_arch = "x86_64")]
        if self.lanes().0 == Level::Avx512 {
            const ZEN_5: u8 = 0x1a;
            let processor = raw_cpuid::CpuId::new();
            return processor
                .get_vendor_info()
                .is_some_and(|maker| maker.as_str() == "AuthenticAMD")
                && processor.get_feature_info().is_some_and(|info| info.family_id() == ZEN_5);
        }
        false
    }

    pub fn run<R: Routine>(self, routine: R) -> R::Output {
        match self.lanes().0 {
            // SAFETY: a `Simd` holds only a level that was detected.
            #[cfg(target_arch = "x86_64")]
            Level::Avx512 => unsafe { x86::OnX86::run_avx512(routine) },
            // SAFETY: as above.
            #[cfg(target_arch = "x86_64")]
            Level::Avx2 => unsafe { x86::OnX86::run_avx2(routine) },
            #[cfg(target_arch = "x86_64")]
            Level::Sse2 => x86::OnX86::run_sse2(routine),
            #[cfg(target_arch = "aarch64")]
            Level::Neon => neon::run(routine),
            _ => scalar::run(routine),
        }
    }
}

/// Proof that the processor has AVX-512, for a routine that is worth compiling only for that.
#[derive(Clone, Copy)]
pub struct WithAvx512(());

impl WithAvx512 {
    pub fn run<R: Routine>(self, routine: R) -> R::Output {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: only a `Simd` that has detected the level makes this type.
        return unsafe { x86::OnX86::run_avx512(routine) };
        #[cfg(not(target_arch = "x86_64"))]
        scalar::run(routine)
    }
}

/// Prefetches the cache line that `value` starts in. Does nothing except on x86-64.
#[inline(always)]
pub fn prefetch<T>(value: &T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE, and a prefetch cannot fault.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(std::ptr::from_ref(value).cast());
    }
    let _ = value;
}

/// The processor's brand string, or else its architecture.
pub fn processor_name() -> String {
    #[cfg(target_arch = "x86_64")]
    if let Some(brand) = raw_cpuid::CpuId::new().get_processor_brand_string() {
        return brand.as_str().trim().into();
    }
    format!("{} processor", std::env::consts::ARCH)
}

#[cfg(test)]
mod tests {
    use super::*;

    struct CompareWithIntegers;

    impl Routine for CompareWithIntegers {
        type Output = ();

        fn run<L: Lanes>(self) {
            let mut rng = fastrand::Rng::with_seed(1);
            let edges = [0, 1, 0x7fff_ffff, 0x8000_0000, u32::MAX];
            for _ in 0..500 {
                let mut word = || if rng.bool() { edges[rng.usize(..5)] } else { rng.u32(..) };
                let [a, b] = [(); 2].map(|()| [(); MAX_LANES].map(|()| word()));
                let x = L::from_fn(|lane| a[lane]);
                let y = L::from_fn(|lane| b[lane]);
                let same = |vector: L, plain: &dyn Fn(u32, u32) -> u32| {
                    let expected: Vec<_> = (0..L::COUNT).map(|i| plain(a[i], b[i])).collect();
                    assert_eq!(vector.to_array()[..L::COUNT], expected);
                };
                same(x + y, &u32::wrapping_add);
                same(x.opaque() - y, &u32::wrapping_sub);
                same(x ^ y, &|a, b| a ^ b);
                same(x & y, &|a, b| a & b);
                same(x | y, &|a, b| a | b);
                same(x.majority(y, x + y), &|a, b| (a & b) | ((a | b) & a.wrapping_add(b)));
                same(x.xor3(y, x + y), &|a, b| a ^ b ^ a.wrapping_add(b));
                same(x.xor_and_not(y, x + y), &|a, b| a ^ (b & !a.wrapping_add(b)));
                same(x.xnor(y), &|a, b| !(a ^ b));
                same(x.swap_bytes(), &|a, _| a.swap_bytes());
                for bits in 1..32 {
                    same(x.shift_left(bits), &|a, _| a << bits);
                    same(x.shift_right(bits), &|a, _| a >> bits);
                    same(x.rotate_right(bits), &|a, _| a.rotate_right(bits));
                }
                let words = |lane: usize| [a[lane], b[lane], !a[lane], !b[lane]];
                let gathered = L::gather(words);
                same(gathered[0], &|a, _| a);
                same(gathered[3], &|_, b| !b);
                let mut scattered = Vec::new();
                L::scatter(gathered, |lane, words| scattered.push((lane, words)));
                assert_eq!(
                    scattered,
                    Vec::from_iter((0..L::COUNT).map(|lane| (lane, words(lane))))
                );
                let mask = (0..L::COUNT).map(|i| u32::from(a[i] <= b[i]) << i).sum::<u32>();
                assert_eq!(x.at_most(y), mask);
            }
        }
    }

    #[test]
    fn every_level_agrees_with_plain_integers() {
        Simd::supported().for_each(|simd| simd.run(CompareWithIntegers));
    }

    #[test]
    fn a_missing_level_is_refused_with_the_alternatives() {
        let foreign = if cfg!(target_arch = "aarch64") { Level::Sse2 } else { Level::Neon };
        let error = Simd::new(foreign).unwrap_err().to_string();
        assert!(error.contains(&format!("no {foreign}")) && error.ends_with("scalar"), "{error}");
    }
}
