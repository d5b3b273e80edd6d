// What both kinds of arithmetic need of a number in 32-bit limbs.

// Shifts x left by 0 to 32 bits, and returns what comes out at the top.
INLINE uint shift_left(uint *x, uint bits, uint limbs)
{
    uint top = (ulong)x[limbs - 1] << bits >> 32;
    UNROLLED for (uint i = limbs; i-- > 0;)
        x[i] = upsample(x[i], i > 0 ? x[i - 1] : 0) << bits >> 32;
    return top;
}
