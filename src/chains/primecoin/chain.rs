//! The plain check: chain lengths and the rules for a proof, as the node has them.

use std::fmt;

use anyhow::{Result, bail, ensure};
use num_bigint::{BigInt, BigUint};

use crate::chains::bitcoin::Header;
use crate::chains::bitcoin::merkle::sha256d;

const FRACTION_BITS: u32 = 24;
const LONGEST_TARGET: u32 = 99;
const LARGEST_ORIGIN_BITS: u64 = 2000;

/// A number of primes, and a fraction for how near the next came to being one. A header's bits are one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Length(pub u32);

impl Length {
    pub fn from_f64(length: f64) -> Self {
        Self((length * f64::from(1 << FRACTION_BITS)) as u32)
    }

    pub fn whole(self) -> u32 {
        self.0 >> FRACTION_BITS
    }

    pub fn to_f64(self) -> f64 {
        f64::from(self.0) / f64::from(1 << FRACTION_BITS)
    }

    fn plus(self, primes: u32) -> Self {
        Self(self.0 + (primes << FRACTION_BITS))
    }

    /// Whether it can be a target on a network with this minimum.
    pub fn check_as_target(self, minimum: u32) -> Result<()> {
        let whole = self.whole();
        let advice = if (2..minimum).contains(&whole) {
            "; a test chain needs --network testnet"
        } else {
            ""
        };
        ensure!(
            (minimum..=LONGEST_TARGET).contains(&whole),
            "the bits ask for {whole} primes, and this network allows {minimum} to {LONGEST_TARGET}{advice}"
        );
        Ok(())
    }
}

impl fmt::Display for Length {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:02x}.{:06x}", self.whole(), self.0 % (1 << FRACTION_BITS))
    }
}

/// Numbered as in the kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// The origin's doublings, less one.
    First,
    /// The same, plus one.
    Second,
    /// Both in turn.
    BiTwin,
}

impl Kind {
    pub const ALL: [Self; 3] = [Self::First, Self::Second, Self::BiTwin];
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Chain {
    pub kind: Kind,
    pub length: Length,
}

impl fmt::Display for Chain {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{}", ["1CC", "2CC", "TWN"][self.kind as usize], self.length)
    }
}

/// By kind.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Lengths(pub [Length; 3]);

impl Lengths {
    /// With Fermat's test for each first member, and Euler-Lagrange-Lifchitz for the rest.
    pub fn of(origin: &BigUint) -> Self {
        Self::by(origin, false)
    }

    fn by(origin: &BigUint, only_fermat: bool) -> Self {
        let [first, second] =
            [Kind::First, Kind::Second].map(|kind| cunningham(origin, kind, only_fermat));
        let twin = if first.whole() > second.whole() {
            second.plus(second.whole() + 1)
        } else {
            first.plus(first.whole())
        };
        Self([first, second, twin])
    }

    /// A tie goes to the earlier kind.
    pub fn longest(self) -> Chain {
        let chains = Kind::ALL.map(|kind| Chain { kind, length: self.0[kind as usize] });
        chains
            .into_iter()
            .fold(chains[0], |best, chain| if chain.length > best.length { chain } else { best })
    }
}

fn cunningham(origin: &BigUint, kind: Kind, only_fermat: bool) -> Length {
    let (one, two, mut primes) = (BigUint::from(1_u8), BigUint::from(2_u8), 0);
    loop {
        let member =
            if kind == Kind::First { (origin << primes) - 1_u8 } else { (origin << primes) + 1_u8 };
        let below = &member - 1_u8;
        let (passes, residue) = if primes == 0 || only_fermat {
            let residue = two.modpow(&below, &member);
            (residue == one, residue)
        } else {
            let root = two.modpow(&(&below >> 1), &member);
            // 2 is a square modulo primes that are 1 or 7 modulo 8, and modulo no others.
            let expected = if member.bit(1) == member.bit(2) { &one } else { &below };
            (root == *expected, &root * &root % &member)
        };
        if !passes {
            let fraction =
                u32::try_from(((&member - residue) << FRACTION_BITS) / &member).unwrap_or(0);
            return Length(fraction % (1 << FRACTION_BITS)).plus(primes);
        }
        primes += 1;
    }
}

/// What a proof multiplies.
pub fn header_hash(header: &Header) -> BigUint {
    BigUint::from_bytes_le(&sha256d(&[header.bytes()]))
}

/// A chain must be given from its true start. Returns the lengths from one step earlier, if it is not.
pub fn from_earlier_start(hash: &BigUint, multiplier: &BigUint, chain: Chain) -> Option<Lengths> {
    let origin = hash * multiplier;
    let can_halve = !multiplier.bit(0) && origin.trailing_zeros() >= Some(2);
    can_halve
        .then(|| Lengths::of(&(origin >> 1)))
        .filter(|lengths| lengths.longest().length > chain.length)
}

/// The longest chain if the proof gets that far, and the first rule that it breaks.
pub fn judge(header: &Header, multiplier: &BigInt, minimum: u32) -> (Option<Chain>, Result<()>) {
    let (target, hash, mut found) = (Length(header.bits()), header_hash(header), None);
    let mut judge = || {
        target.check_as_target(minimum)?;
        ensure!(hash.bit(255), "the header's hash is below 2^255");
        let Some(multiplier) = multiplier.to_biguint().filter(|multiplier| multiplier.bits() > 0)
        else {
            bail!("the origin is too small: the multiplier is zero or negative");
        };
        let origin = &hash * &multiplier;
        ensure!(
            origin.bits() <= LARGEST_ORIGIN_BITS,
            "the origin is too big: it has over {LARGEST_ORIGIN_BITS} bits"
        );
        let lengths = Lengths::of(&origin);
        let chain = *found.insert(lengths.longest());
        ensure!(chain.length >= target, "the chain is too short for the target, {target}");
        ensure!(Lengths::by(&origin, true) == lengths, "the two primality tests disagree");
        ensure!(
            from_earlier_start(&hash, &multiplier, chain).is_none(),
            "the chain is not normalised: half the multiplier gives a longer one"
        );
        Ok(())
    };
    let verdict = judge();
    (found, verdict)
}
