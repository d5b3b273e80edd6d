// Montgomery's arithmetic on full words, for a card that can add a carry within a multiplication.
//
// A product is two words wide, so those that start at even words are summed apart from those that
// start at odd ones. Each row of products is then two unbroken chains of carries.

#if !SHORT_DIGITS

#define DIGIT_BITS 32
#define DIGITS(limbs) (limbs)
#define SUM_LIMBS (2 * WIDE_LIMBS + 2)

// Adds `factor` times every other word of `number`, from `first` on, at `sum[first]` and on.
// The word after them holds only carries so far, and takes this one.
INLINE void add_row(uint *sum, uint factor, const uint *number, uint first, uint limbs, bool goes_on, uint *carry)
{
    UNROLLED for (uint i = 0; i < WIDE_LIMBS; i++)
        if (i >= first && i < limbs && (i - first) % 2 == 0) {
            add_product(sum + i, factor, number[i], goes_on || i > first, carry);
            if (i + 2 >= limbs)
                sum[i + 2] = add_carrying(sum[i + 2], 0, true, carry);
        }
}

INLINE void square(uint *product, const uint *x, uint limbs)
{
    uint sums[2][SUM_LIMBS] = {0}, carry;
    UNROLLED for (uint i = 0; i + 1 < limbs; i++) {
        add_row(sums[1] + i, x[i], x, i + 1, limbs, false, &carry);
        add_row(sums[0] + i, x[i], x, i + 2, limbs, false, &carry);
    }
    UNROLLED for (uint i = 1; i < 2 * limbs; i++)
        sums[0][i] = add_carrying(sums[0][i], sums[1][i], i > 1, &carry);
    product[0] = 0;
    UNROLLED for (uint i = 1; i < 2 * limbs; i++)
        product[i] = funnel_right(sums[0][i], sums[0][i - 1], 31);
    UNROLLED for (uint i = 0; i < limbs; i++)
        add_product(product + 2 * i, x[i], x[i], i > 0, &carry);
}

// Reduces x from below 2n to below n. `top` is x's overflow word.
INLINE void subtract_if_over(uint *x, uint top, const uint *n, uint limbs)
{
    uint less[WIDE_LIMBS], borrow;
    UNROLLED for (uint i = 0; i < limbs; i++)
        less[i] = subtract_borrowing(x[i], n[i], i > 0, &borrow);
    bool was_below = (int)subtract_borrowing(top, 0, true, &borrow) < 0;
    UNROLLED for (uint i = 0; i < limbs; i++)
        x[i] = was_below ? x[i] : less[i];
}

// x = product / 2^(32 limbs), modulo n.
INLINE void montgomery_reduce(uint *x, const uint *product, const uint *n, uint negated_inverse, uint limbs)
{
    uint sums[2][SUM_LIMBS] = {0}, carry;
    UNROLLED for (uint i = 0; i < limbs; i++)
        sums[0][i] = product[i];
    UNROLLED for (uint i = 0; i < limbs; i++) {
        uint *own = sums[i % 2] + i, *other = sums[(i + 1) % 2] + i;
        uint factor = (own[0] + other[0]) * negated_inverse;
        own[0] = add_carrying(own[0], other[0], false, &carry);
        add_row(other, factor, n, 1, limbs, true, &carry);
        add_row(own, factor, n, 0, limbs, false, &carry);
    }
    UNROLLED for (uint i = 0; i <= limbs; i++)
        sums[0][limbs + i] = add_carrying(sums[0][limbs + i], sums[1][limbs + i], i > 0, &carry);
    UNROLLED for (uint i = 0; i < limbs; i++)
        x[i] = add_carrying(sums[0][limbs + i], product[limbs + i], i > 0, &carry);
    subtract_if_over(x, add_carrying(sums[0][2 * limbs], 0, true, &carry), n, limbs);
}

// x = x^2 * 2^bit / 2^(32 limbs), modulo n.
INLINE void square_and_shift(uint *x, uint bit, const uint *n, uint negated_inverse, uint limbs)
{
    uint product[SUM_LIMBS];
    square(product, x, limbs);
    montgomery_reduce(x, product, n, negated_inverse, limbs);
    subtract_if_over(x, shift_left(x, bit, limbs), n, limbs);
}

INLINE uint digit_of(const uint *number, uint nth, uint limbs) { return number[nth]; }

INLINE bool is_one(const uint *x, const uint *n, uint limbs)
{
    uint difference = x[0] ^ 1;
    UNROLLED for (uint i = 1; i < limbs; i++)
        difference |= x[i];
    return difference == 0;
}

#endif
