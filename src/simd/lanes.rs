//! The operations that every instruction set provides.

use std::ops::{Add, BitAnd, BitOr, BitXor, Sub};

use super::Wide;

pub const MAX_LANES: usize = 16;

/// A vector of `u32`. Sums wrap, and shift counts run from 1 to 31.
///
/// Where constants may fold, write three-input logic with the operators, and the compiler finds
/// `vpternlog` afterwards. The methods are for logic that it would regroup and make longer.
pub trait Lanes:
    bytemuck::Pod
    + Add<Output = Self>
    + Sub<Output = Self>
    + BitAnd<Output = Self>
    + BitOr<Output = Self>
    + BitXor<Output = Self>
{
    /// The same register, as 64-bit lanes.
    type Wide: Wide;

    const COUNT: usize;

    fn splat(word: u32) -> Self;
    /// Reads the first `COUNT` words.
    fn from_array(words: [u32; MAX_LANES]) -> Self;
    /// Fills the first `COUNT` words.
    fn to_array(self) -> [u32; MAX_LANES];
    fn shift_left(self, bits: u32) -> Self;
    fn shift_right(self, bits: u32) -> Self;
    /// A bit for each lane that is at most the same lane of `limit`, unsigned.
    fn at_most(self, limit: Self) -> u32;
    /// Transposes four words from each lane's own place into four vectors.
    fn gather(words_of: impl Fn(usize) -> [u32; 4]) -> [Self; 4];
    /// The reverse of [`Self::gather`].
    fn scatter(vectors: [Self; 4], put: impl FnMut(usize, [u32; 4]));

    #[inline(always)]
    fn splat_each<const N: usize>(words: [u32; N]) -> [Self; N] {
        let mut vectors = [Self::splat(0); N];
        for i in 0..N {
            vectors[i] = Self::splat(words[i]);
        }
        vectors
    }

    #[inline(always)]
    fn from_fn(word: impl FnMut(usize) -> u32) -> Self {
        Self::from_array(std::array::from_fn(word))
    }

    #[inline(always)]
    fn rotate_right(self, bits: u32) -> Self {
        self.shift_right(bits) | self.shift_left(32 - bits)
    }

    /// Bitwise majority, written so that SHA-256 reuses the last round's `self ^ b` as `b ^ c`.
    #[inline(always)]
    fn majority(self, b: Self, c: Self) -> Self {
        b ^ ((self ^ b) & (b ^ c))
    }

    /// Three-way XOR. For the lowest latency, `self` should be the operand that is ready last.
    #[inline(always)]
    fn xor3(self, b: Self, c: Self) -> Self {
        self ^ (b ^ c).opaque()
    }

    #[inline(always)]
    fn xor_and_not(self, b: Self, c: Self) -> Self {
        self ^ (b & (c ^ Self::splat(u32::MAX)))
    }

    #[inline(always)]
    fn xnor(self, other: Self) -> Self {
        self ^ other ^ Self::splat(u32::MAX)
    }

    /// An optimisation barrier that keeps the compiler from reordering a sum. It would otherwise add
    /// constants last, on the critical path to the next round.
    #[inline(always)]
    fn settled(self) -> Self {
        self
    }

    /// An optimisation barrier that hides the value from the compiler. It would otherwise turn a shift
    /// and an addition into a multiplication, which has five times their latency.
    #[inline(always)]
    fn opaque(self) -> Self {
        self
    }

    #[inline(always)]
    fn swap_bytes(self) -> Self {
        (self.rotate_right(8) & Self::splat(0xff00_ff00))
            | (self.rotate_right(24) & Self::splat(0x00ff_00ff))
    }
}

/// Repeats a block for each listed value, so that indexes are constants and arrays stay in registers.
macro_rules! unroll {
    ($name:ident in [$($value:expr),+] $body:block) => {
        $({
            let $name: usize = $value;
            $body
        })+
    };
}
pub(crate) use unroll;

/// Gives a vector type its operators and conversions, from the intrinsics that do them.
macro_rules! vector {
    ($name:ident($register:ty): $add:ident, $sub:ident, $and:ident, $or:ident, $xor:ident) => {
        #[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
        #[repr(transparent)]
        struct $name($register);

        vector!(@operator $name, Add::add, $add);
        vector!(@operator $name, Sub::sub, $sub);
        vector!(@operator $name, BitAnd::bitand, $and);
        vector!(@operator $name, BitOr::bitor, $or);
        vector!(@operator $name, BitXor::bitxor, $xor);
    };
    (@operator $name:ident, $trait:ident::$method:ident, $intrinsic:ident) => {
        impl std::ops::$trait for $name {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                // SAFETY: the type is private, and used only once its instruction set is detected.
                Self(unsafe { $intrinsic(self.0, other.0) })
            }
        }
    };
    // `$low` and `$high` interleave the words of two vectors, within each group of four lanes.
    (@conversions $count:literal, $low:ident, $high:ident) => {
        const COUNT: usize = $count;

        #[inline(always)]
        fn splat(word: u32) -> Self {
            Self(bytemuck::must_cast([word; $count]))
        }

        #[inline(always)]
        fn from_array(words: [u32; super::MAX_LANES]) -> Self {
            let [first, ..]: [_; super::MAX_LANES / $count] = bytemuck::must_cast(words);
            Self(first)
        }

        #[inline(always)]
        fn to_array(self) -> [u32; super::MAX_LANES] {
            bytemuck::must_cast([self.0; super::MAX_LANES / $count])
        }

        #[inline(always)]
        fn gather(words_of: impl Fn(usize) -> [u32; 4]) -> [Self; 4] {
            let mut groups = [[[0; 4]; $count / 4]; 4];
            for lane in 0..$count {
                groups[lane % 4][lane / 4] = words_of(lane);
            }
            let [a, b, c, d] = vector!(@transpose bytemuck::must_cast(groups), $low, $high);
            [Self(a), Self(b), Self(c), Self(d)]
        }

        #[inline(always)]
        fn scatter([a, b, c, d]: [Self; 4], mut put: impl FnMut(usize, [u32; 4])) {
            let groups: [[[u32; 4]; $count / 4]; 4] =
                bytemuck::must_cast(vector!(@transpose [a.0, b.0, c.0, d.0], $low, $high));
            for lane in 0..$count {
                put(lane, groups[lane % 4][lane / 4]);
            }
        }
    };
    (@transpose $registers:expr, $low:ident, $high:ident) => {{
        let [a, b, c, d]: [_; 4] = $registers;
        // SAFETY: the type is private, and used only once its instruction set is detected.
        unsafe {
            let [a, b, c, d] = [$low(a, c), $high(a, c), $low(b, d), $high(b, d)];
            [$low(a, c), $high(a, c), $low(b, d), $high(b, d)]
        }
    }};
}
pub(super) use vector;

/// Code that runs on any width of vector.
pub trait Routine {
    type Output;

    fn run<L: Lanes>(self) -> Self::Output;
}
