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

// product = x * 2^bits, for fewer than 30 bits. It has one more digit.
INLINE void scale(uint *product, const uint *x, uint bits, uint digits)
{
    product[0] = 0;
    UNROLLED for (uint i = 0; i < digits; i++) {
        product[i] |= x[i] << bits & DIGIT_MASK;
        product[i + 1] = x[i] >> (DIGIT_BITS - bits);
    }
}

// x = product / 2^(30 rows), modulo n. The product has digits + rows digits.
INLINE void montgomery_reduce(uint *x, const uint *product, uint rows, const uint *n, uint negated_inverse, uint digits)
{
    uint factors[MAX_DIGITS];
    ulong sum = 0;
    UNROLLED for (uint column = 0; column < rows + digits; column++) {
        sum += product[column];
        UNROLLED for (uint j = 1; j < MAX_DIGITS; j++)
            if (j < digits && column - j < rows)
                sum += (ulong)factors[column - j] * n[j];
        if (column < rows) {
            factors[column] = (uint)sum * negated_inverse & DIGIT_MASK;
            sum += (ulong)factors[column] * n[0];
        } else {
            x[column - rows] = sum & DIGIT_MASK;
        }
        sum >>= DIGIT_BITS;
    }
}

INLINE uint digit_of(const uint *number, uint nth, uint limbs)
{
    uint limb = DIGIT_BITS * nth / 32;
    return funnel_right(limb + 1 < limbs ? number[limb + 1] : 0, number[limb], DIGIT_BITS * nth % 32) & DIGIT_MASK;
}

#endif
