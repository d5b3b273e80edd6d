//! Targets and difficulties, for chains where a 256-bit hash wins when it is at most the target.

use std::fmt;

use anyhow::{Result, ensure};
use ruint::aliases::U256;

use crate::engine::{Credit, ReportThreshold, Score, expected_hashes};
use crate::reference;

/// The greatest hash that wins. Never zero.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct Target(U256);

impl Target {
    pub const HARDEST: Self = Self(U256::ONE);

    pub fn new(number: U256) -> Result<Self> {
        ensure!(!number.is_zero(), "a target of zero can never be met");
        Ok(Self(number))
    }

    pub fn from_compact(bits: u32) -> Result<Self> {
        Ok(Self(reference::bitcoin::target_of_bits(bits)?))
    }

    /// The `bits` of this target, rounded down.
    pub fn to_compact(self) -> u32 {
        // One more bit than the number has, to keep the sign clear.
        let length = (self.0.bit_len() + 1).div_ceil(8).max(3);
        (length as u32) << 24 | (self.0 >> (8 * (length - 3))).to::<u32>()
    }

    /// The target that takes this many hashes to meet, on average.
    pub fn from_hashes(hashes: f64) -> Self {
        Self::from_f64(2_f64.powi(256) / hashes)
    }

    pub fn hashes(self) -> f64 {
        expected_hashes(self.0)
    }

    fn from_f64(number: f64) -> Self {
        Self(U256::saturating_from(number).max(U256::ONE))
    }

    pub fn is_met_by(self, hash: U256) -> bool {
        hash <= self.0
    }

    /// Scores the recomputed hash of a device's result. Fails if the hash misses `threshold`.
    pub fn score(
        self,
        hash: U256,
        threshold: ReportThreshold,
        scale: Scale,
        block_target: Result<Self>,
        block_name: impl FnOnce() -> String,
    ) -> Result<Score, String> {
        let word = top_word(hash);
        let threshold = threshold.value;
        if word > threshold {
            return Err(format!(
                "a reported hash starts {word:08x}, which is above {threshold:08x}"
            ));
        }
        Ok(Score {
            wins: self.is_met_by(hash),
            difficulty: scale.difficulty(hash),
            hash: hash.to_be_bytes(),
            block: block_target.is_ok_and(|target| target.is_met_by(hash)).then(block_name),
            credit: Credit { work: self.hashes(), difficulty: scale.difficulty_of(self) },
            ..Score::default()
        })
    }

    /// Devices compare only a hash's top word. This is the threshold for that word, with about these
    /// odds, that every winner clears.
    pub fn threshold(self, odds: f64) -> ReportThreshold {
        let words = 2_f64.powi(32);
        let threshold = top_word(self.0).max((odds * words - 1.0) as u32);
        ReportThreshold { value: threshold, odds: (f64::from(threshold) + 1.0) / words }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&to_hex(self.0))
    }
}

/// The target that a chain or its pools call difficulty 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Scale(f64);

impl Scale {
    /// `digits` times two to the power of `shift`.
    pub fn new(digits: u32, shift: i32) -> Self {
        Self(f64::from(digits) * 2_f64.powi(shift))
    }

    /// The target for a difficulty, computed in doubles as pools do. It saturates at the easiest one.
    pub fn target(self, difficulty: f64) -> Target {
        Target::from_f64(self.0 / difficulty)
    }

    pub fn difficulty(self, hash: U256) -> f64 {
        self.0 / f64::from(hash.max(U256::ONE))
    }

    pub fn difficulty_of(self, target: Target) -> f64 {
        self.difficulty(target.0)
    }
}

fn top_word(number: U256) -> u32 {
    (number >> 224_usize).to()
}

/// All 64 digits, as explorers show a hash.
pub fn to_hex(number: U256) -> String {
    hex::encode(number.to_be_bytes::<32>())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tests::vectors;

    #[test]
    fn a_hash_equal_to_the_target_wins_and_one_more_does_not() {
        let number = U256::from(0xffff) << 208;
        let target = Target::from_compact(0x1d00_ffff).unwrap();
        assert!(target.is_met_by(number) && !target.is_met_by(number + U256::ONE));
    }

    #[test]
    fn difficulties_may_be_fractions_and_saturate() {
        let scale = Scale::new(0xffff, 208);
        assert_eq!(scale.target(1.0).to_compact(), 0x1d00_ffff);
        assert_eq!(scale.target(1.0 / 256.0).to_compact(), 0x1e00_ffff);
        assert_eq!(scale.target(1e-300), Target(U256::MAX));
        assert_eq!(scale.target(f64::MIN_POSITIVE), Target(U256::MAX));
        assert_eq!(scale.target(1e300), Target::HARDEST);
    }

    #[test]
    fn compact_bits_round_down_by_little_and_every_winner_clears_the_threshold() {
        let mut rng = fastrand::Rng::with_seed(2);
        for _ in 0..2000 {
            let number = U256::from_limbs([(); 4].map(|()| rng.u64(1..))) >> rng.usize(..190);
            let rounded = Target::from_compact(Target(number).to_compact()).unwrap().0;
            assert!(rounded <= number && number - rounded <= number >> 15);
            assert!(top_word(number) <= Target(number).threshold(rng.f64() / 1e6).value);
        }
    }

    #[test]
    #[ignore = "needs ORECART_VECTORS"]
    fn vectors_of_compact_bits() {
        for case in vectors::list("bitcoin/compact-bits.json") {
            let bits = u32::from_str_radix(vectors::text(&case["bits"]), 16).unwrap();
            let expected =
                (case["usable"] == true).then(|| vectors::text(&case["target"]).to_owned());
            assert_eq!(
                Target::from_compact(bits).ok().map(|t| t.to_string()),
                expected,
                "{bits:08x}"
            );
        }
    }
}
