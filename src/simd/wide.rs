//! Vectors of `u64`, for arithmetic on long numbers.

pub trait Wide: bytemuck::Pod {
    const COUNT: usize = size_of::<Self>() / 8;

    /// Wrapping addition.
    fn plus(self, other: Self) -> Self;
    /// The 64-bit product of the low 32 bits of each lane.
    fn times(self, other: Self) -> Self;
    fn and(self, other: Self) -> Self;
    fn shift_right(self, bits: u32) -> Self;

    #[inline(always)]
    fn from_fn(mut lane: impl FnMut(usize) -> u64) -> Self {
        let mut vector = [Self::zeroed()];
        for (nth, place) in bytemuck::cast_slice_mut(&mut vector).iter_mut().enumerate() {
            *place = lane(nth);
        }
        vector[0]
    }

    #[inline(always)]
    fn splat(value: u64) -> Self {
        Self::from_fn(|_| value)
    }

    #[inline(always)]
    fn lane(self, nth: usize) -> u64 {
        bytemuck::cast_slice(&[self])[nth]
    }
}

impl Wide for u64 {
    #[inline(always)]
    fn plus(self, other: Self) -> Self {
        self.wrapping_add(other)
    }

    #[inline(always)]
    fn times(self, other: Self) -> Self {
        u64::from(self as u32) * u64::from(other as u32)
    }

    #[inline(always)]
    fn and(self, other: Self) -> Self {
        self & other
    }

    #[inline(always)]
    fn shift_right(self, bits: u32) -> Self {
        self >> bits
    }
}
