//! One lane, for any processor.

use std::num::Wrapping;

use super::{Lanes, MAX_LANES, Routine};

pub fn run<R: Routine>(routine: R) -> R::Output {
    routine.run::<Wrapping<u32>>()
}

impl Lanes for Wrapping<u32> {
    type Wide = u64;

    const COUNT: usize = 1;

    #[inline(always)]
    fn splat(word: u32) -> Self {
        Self(word)
    }

    #[inline(always)]
    fn from_array(words: [u32; MAX_LANES]) -> Self {
        Self(words[0])
    }

    #[inline(always)]
    fn to_array(self) -> [u32; MAX_LANES] {
        [self.0; MAX_LANES]
    }

    #[inline(always)]
    fn shift_left(self, bits: u32) -> Self {
        Self(self.0 << bits)
    }

    #[inline(always)]
    fn shift_right(self, bits: u32) -> Self {
        Self(self.0 >> bits)
    }

    #[inline(always)]
    fn at_most(self, limit: Self) -> u32 {
        u32::from(self <= limit)
    }

    #[inline(always)]
    fn gather(words_of: impl Fn(usize) -> [u32; 4]) -> [Self; 4] {
        words_of(0).map(Self)
    }

    #[inline(always)]
    fn scatter(vectors: [Self; 4], mut put: impl FnMut(usize, [u32; 4])) {
        put(0, vectors.map(|word| word.0));
    }
}
