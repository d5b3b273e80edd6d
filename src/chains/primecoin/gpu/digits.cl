// Montgomery's arithmetic on digits of 30 bits, for a card where carries cost more than products.
//
// A whole column of products fits 64 bits, so each is one multiply-add. The extra digit leaves at
// least 8 bits above n, so a result stays below 2n and is never reduced further.

#if SHORT_DIGITS

#define DIGIT_BITS 30
#define DIGIT_MASK ((1u << DIGIT_BITS) - 1)
#define DIGITS(limbs) ((limbs) + 1)
#define MAX_DIGITS DIGITS(WIDE_LIMBS)

INLINE void square(uint *product, const uint *x, uint digits)
{
    ulong sum = 0;
    UNROLLED for (uint column = 0; column < 2 * digits; column++) {
        UNROLLED for (uint i = 0; i < MAX_DIGITS; i++) {
            uint j = column - i;
            if (i <= j && j < digits)
                sum += (ulong)x[i] * (i == j ? x[j] : 2 * x[j]);
        }
        product[column] = sum & DIGIT_MASK;
        sum >>= DIGIT_BITS;
    }
}

// x = x^2 * 2^bit / 2^(30 digits), modulo n.
INLINE void square_and_shift(uint *x, uint bit, const uint *n, uint negated_inverse, uint digits)
{
    uint product[2 * MAX_DIGITS], factors[MAX_DIGITS];
    square(product, x, digits);
    ulong sum = 0;
    UNROLLED for (uint column = 0; column < 2 * digits; column++) {
        sum += product[column] << bit;
        UNROLLED for (uint j = 1; j < MAX_DIGITS; j++)
            if (j < digits && column - j < digits)
                sum += (ulong)factors[column - j] * n[j];
        if (column < digits) {
            factors[column] = (uint)sum * negated_inverse & DIGIT_MASK;
            sum += (ulong)factors[column] * n[0];
        } else {
            x[column - digits] = sum & DIGIT_MASK;
        }
        sum >>= DIGIT_BITS;
    }
}

INLINE uint digit_of(const uint *number, uint nth, uint limbs)
{
    uint limb = DIGIT_BITS * nth / 32;
    return funnel_right(limb + 1 < limbs ? number[limb + 1] : 0, number[limb], DIGIT_BITS * nth % 32) & DIGIT_MASK;
}

// Whether x is 1 or n + 1.
INLINE bool is_one(const uint *x, const uint *n, uint digits)
{
    uint from_one = 0, from_next = 0, carry = 1;
    UNROLLED for (uint i = 0; i < digits; i++) {
        from_one |= x[i] ^ (i == 0);
        from_next |= x[i] ^ ((n[i] + carry) & DIGIT_MASK);
        carry = (n[i] + carry) >> DIGIT_BITS;
    }
    return from_one == 0 || from_next == 0;
}

#endif
