// Montgomery's arithmetic on full words, for a card that can add a carry within a multiplication.
//
// A product is two words wide, so those that start at even words are summed apart from those that
// start at odd ones. Each row of products is then two unbroken chains of carries.

#if !SHORT_DIGITS

#define DIGIT_BITS 32
#define DIGITS(limbs) (limbs)
#define SUM_LIMBS (2 * WIDE_LIMBS + 2)

// Adds `factor` times every other word of `number`, from `first` on, at `sum[first]` and on. Returns
// whether it leaves a carry. The chain with `number`'s top word cannot: its last two words
// of `sum` held at most 2^32.
INLINE bool add_row(uint *sum, uint factor, const uint *number, uint first, uint limbs, bool goes_on, uint *carry)
{
    UNROLLED for (uint i = 0; i < WIDE_LIMBS; i++)
        if (i >= first && i < limbs && (i - first) % 2 == 0)
            add_product(sum + i, factor, number[i], goes_on || i > first, carry);
    return first < limbs && (limbs - first) % 2 == 0;
}

INLINE void square(uint *product, const uint *x, uint limbs)
{
    uint sums[2][SUM_LIMBS] = {0}, carry;
    UNROLLED for (uint i = 0; i + 1 < limbs; i++)
        UNROLLED for (uint gap = 1; gap <= 2; gap++)
            if (add_row(sums[gap % 2] + i, x[i], x, i + gap, limbs, false, &carry))
                sums[gap % 2][i + limbs] = add_carrying(0, 0, true, &carry);
    UNROLLED for (uint i = 1; i < 2 * limbs; i++)
        sums[0][i] = add_carrying(sums[0][i], sums[1][i], i > 1, &carry);
    product[0] = 0;
    UNROLLED for (uint i = 1; i < 2 * limbs; i++)
        product[i] = funnel_right(sums[0][i], sums[0][i - 1], 31);
    UNROLLED for (uint i = 0; i < limbs; i++)
        add_product(product + 2 * i, x[i], x[i], i > 0, &carry);
}

// product = x * 2^bits, for fewer than 32 bits. It has one more word.
INLINE void scale(uint *product, const uint *x, uint bits, uint limbs)
{
    UNROLLED for (uint i = 0; i < limbs; i++)
        product[i] = x[i];
    product[limbs] = shift_left(product, bits, limbs);
}

// x = product / 2^(32 rows), modulo n. The product has limbs + rows words. x is reduced only until it
// fits its limbs, which takes no comparison, and for most n no subtraction.
INLINE void montgomery_reduce(uint *x, const uint *product, uint rows, const uint *n, uint negated_inverse, uint limbs)
{
    uint sums[2][SUM_LIMBS] = {0}, carry;
    UNROLLED for (uint i = 0; i < limbs; i++)
        sums[0][i] = product[i];
    UNROLLED for (uint i = 0; i < rows; i++) {
        uint *own = sums[i % 2] + i, *other = sums[(i + 1) % 2] + i;
        uint factor = (own[0] + other[0]) * negated_inverse;
        own[0] = add_carrying(own[0], other[0], false, &carry);
        UNROLLED for (uint first = 2; first-- > 0;) {
            uint *sum = first ? other : own;
            if (add_row(sum, factor, n, first, limbs, first == 1, &carry)) {
                sum[limbs] = add_carrying(product[i + limbs], 0, true, &carry);
                sum[limbs + 1] = add_carrying(0, 0, true, &carry);
            }
        }
    }
    UNROLLED for (uint i = 0; i < limbs; i++)
        x[i] = add_carrying(sums[0][rows + i], sums[1][rows + i], i > 0, &carry);
    if (add_carrying(sums[0][rows + limbs], sums[1][rows + limbs], true, &carry))
        UNROLLED for (uint i = 0; i < limbs; i++)
            x[i] = subtract_borrowing(x[i], n[i], i > 0, &carry);
}

INLINE uint digit_of(const uint *number, uint nth, uint limbs) { return number[nth]; }

#endif
