//! Primecoin: chain lengths and the rules for a proof, as the node has them.

use std::fmt;

use num_bigint::{BigInt, BigUint, Sign};

use super::bitcoin::sha256d;
use super::error::{Error, require};

/// The fewest primes that a target may ask for.
pub const MAINNET_MINIMUM: u32 = 6;
pub const TESTNET_MINIMUM: u32 = 2;
const FRACTION_BITS: u32 = 24;
const MAX_TARGET: u32 = 99;
const MAX_ORIGIN_BITS: u64 = 2000;

/// A chain length: a count of primes, and a fraction for how near the next came to being prime. A
/// header's bits encode its target this way.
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
    pub fn check_as_target(self, minimum: u32) -> Result<(), Error> {
        let whole = self.whole();
        let advice = if (2..minimum).contains(&whole) {
            "; a test chain needs --network testnet"
        } else {
            ""
        };
        require!(
            (minimum..=MAX_TARGET).contains(&whole),
            "the bits ask for {whole} primes, and this network allows {minimum} to {MAX_TARGET}{advice}"
        );
        Ok(())
    }
}

impl fmt::Display for Length {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:02x}.{:06x}", self.whole(), self.0 % (1 << FRACTION_BITS))
    }
}

/// The kinds of prime chain, numbered as in the kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// A Cunningham chain of the first kind: origin * 2^i - 1.
    First,
    /// A Cunningham chain of the second kind: origin * 2^i + 1.
    Second,
    /// A bi-twin chain: members of the first and second kinds in turn.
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

/// The length of each kind of chain from one origin, indexed by [`Kind`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Lengths(pub [Length; 3]);

impl Lengths {
    /// Measures the chains: Fermat's test for each first member, Euler-Lagrange-Lifchitz for the rest.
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

    /// The longest of the three chains. A tie goes to the earlier kind.
    pub fn longest(self) -> Chain {
        let chains = Kind::ALL.map(|kind| Chain { kind, length: self.0[kind as usize] });
        chains
            .into_iter()
            .fold(chains[0], |best, chain| if chain.length > best.length { chain } else { best })
    }
}

fn cunningham(origin: &BigUint, kind: Kind, only_fermat: bool) -> Length {
    let one = BigUint::from(1_u8);
    let two = BigUint::from(2_u8);
    let mut primes = 0;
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

/// The header's hash as a number. Times the multiplier, it is the chain's origin.
pub fn header_hash(header: &[u8; 80]) -> BigUint {
    BigUint::from_bytes_le(&sha256d(&[header]))
}

/// The lengths from half the origin, if that gives a longer chain. Consensus refuses such a proof.
pub fn from_earlier_start(hash: &BigUint, multiplier: &BigUint, chain: Chain) -> Option<Lengths> {
    let origin = hash * multiplier;
    let can_halve = !multiplier.bit(0) && origin.trailing_zeros() >= Some(2);
    can_halve
        .then(|| Lengths::of(&(origin >> 1)))
        .filter(|lengths| lengths.longest().length > chain.length)
}

/// Checks a proof. Returns its longest chain, if the check got that far, and the first broken rule.
pub fn judge(
    header: &[u8; 80],
    multiplier: &BigInt,
    minimum: u32,
) -> (Option<Chain>, Result<(), Error>) {
    let target = Length(u32::from_le_bytes([header[72], header[73], header[74], header[75]]));
    let hash = header_hash(header);
    let mut found = None;
    let mut judge = || {
        target.check_as_target(minimum)?;
        require!(hash.bit(255), "the header's hash is below 2^255");
        require!(
            multiplier.sign() == Sign::Plus,
            "the origin is too small: the multiplier is zero or negative"
        );
        let multiplier = multiplier.magnitude();
        let origin = &hash * multiplier;
        require!(
            origin.bits() <= MAX_ORIGIN_BITS,
            "the origin is too big: it has over {MAX_ORIGIN_BITS} bits"
        );
        let lengths = Lengths::of(&origin);
        let chain = *found.insert(lengths.longest());
        require!(chain.length >= target, "the chain is too short for the target, {target}");
        require!(Lengths::by(&origin, true) == lengths, "the two primality tests disagree");
        require!(
            from_earlier_start(&hash, multiplier, chain).is_none(),
            "the chain is not normalised: half the multiplier gives a longer one"
        );
        Ok(())
    };
    let verdict = judge();
    (found, verdict)
}

/// Splits a header as it is in a block into its 80 bytes and its multiplier.
pub fn read_sealed(bytes: &[u8]) -> Result<([u8; 80], BigInt), Error> {
    let refuse = |reason: &str| Err(Error(reason.into()));
    let Some((&header, tail)) = bytes.split_first_chunk() else {
        return refuse(&format!("a header is 160 hex digits (80 bytes), not {}", 2 * bytes.len()));
    };
    let (length, digits) = match tail {
        [] => {
            return refuse(
                "the multiplier is missing: a length byte and that many more follow the 80",
            );
        }
        [length @ ..0xfd, digits @ ..] => (usize::from(*length), digits),
        [0xfd, low, high, digits @ ..] if u16::from_le_bytes([*low, *high]) >= 0xfd => {
            (usize::from(u16::from_le_bytes([*low, *high])), digits)
        }
        _ => {
            return refuse(
                "the multiplier's length is cut short, spelt too long, or over 65535 bytes",
            );
        }
    };
    require!(
        digits.len() == length,
        "the multiplier should have {length} bytes, and has {}",
        digits.len()
    );
    let mut magnitude = digits.to_vec();
    let is_negative =
        magnitude.last_mut().is_some_and(|last| std::mem::replace(last, *last & 0x7f) >= 0x80);
    let sign = if is_negative { Sign::Minus } else { Sign::Plus };
    Ok((header, BigInt::from_biguint(sign, BigUint::from_bytes_le(&magnitude))))
}
