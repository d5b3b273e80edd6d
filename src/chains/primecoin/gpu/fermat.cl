// Fermat's test to base 2, a number for each work-item, in Montgomery's arithmetic on `limbs` words.
//
// A product is two words wide, so those that start at even words are summed apart from those that
// start at odd ones. Each row of products is then two unbroken chains of carries.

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

// Shifts x left by 0 to 32 bits, and returns what comes out at the top.
INLINE uint shift_left(uint *x, uint bits, uint limbs)
{
    uint top = (ulong)x[limbs - 1] << bits >> 32;
    UNROLLED for (uint i = limbs; i-- > 0;)
        x[i] = upsample(x[i], i > 0 ? x[i - 1] : 0) << bits >> 32;
    return top;
}

// Montgomery's square of 2^a is 2^(2a - 32 limbs), so any small power of two is a start, and no
// division is needed to reach 2^-(n - 1), which is 1 if n passes. n has at least 256 bits.
INLINE bool passes_fermat(const uint *n, uint limbs)
{
    uint negated_inverse = n[0], carry;
    UNROLLED for (uint i = 0; i < 4; i++)
        negated_inverse *= 2 - n[0] * negated_inverse;
    negated_inverse = -negated_inverse;

    // In two's complement, the exponent -(n - 1) - 32 limbs has the opposite bits to this.
    uint opposite[WIDE_LIMBS], bits_left = 32 * limbs - 8;
    UNROLLED for (uint i = 0; i < limbs; i++)
        opposite[i] = add_carrying(n[i], i == 0 ? 32 * limbs - 2 : 0, i > 0, &carry);
    ROLLED for (uint zeros; (zeros = clz(opposite[limbs - 1])) != 0; bits_left -= zeros)
        shift_left(opposite, zeros, limbs);

    uint x[WIDE_LIMBS], start = 32 * limbs - 1 - shift_left(opposite, 8, limbs);
    UNROLLED for (uint i = 0; i < limbs; i++)
        x[i] = start / 32 == i ? 1u << start % 32 : 0;
    ROLLED while (bits_left > 0) {
        uint word = ~shift_left(opposite, 32, limbs), count = min(bits_left, 32u);
        bits_left -= count;
        ROLLED for (; count > 0; count--, word <<= 1) {
            uint product[SUM_LIMBS];
            square(product, x, limbs);
            montgomery_reduce(x, product, n, negated_inverse, limbs);
            subtract_if_over(x, shift_left(x, word >> 31, limbs), n, limbs);
        }
    }
    uint difference = x[0] ^ 1;
    UNROLLED for (uint i = 1; i < limbs; i++)
        difference |= x[i];
    return difference == 0;
}

INLINE void make_member(uint *n, uint8 hash, Candidate candidate, uint member)
{
    const uint words[8] = {hash.s0, hash.s1, hash.s2, hash.s3, hash.s4, hash.s5, hash.s6, hash.s7};
    UNROLLED for (uint i = 0; i < WIDE_LIMBS; i++)
        n[i] = 0;
    UNROLLED for (uint j = 0; j < 2; j++) {
        ulong sum = 0;
        UNROLLED for (uint i = 0; i < 8; i++) {
            sum = (ulong)words[i] * (uint)(candidate.multiplier >> 32 * j) + n[i + j] + (sum >> 32);
            n[i + j] = sum;
        }
        n[8 + j] = sum >> 32;
    }
    shift_left(n, member_shift(candidate, member), WIDE_LIMBS);
    uint sign = is_above_origin(candidate, member) ? 0 : ~0u, carry;
    UNROLLED for (uint i = 0; i < WIDE_LIMBS; i++)
        n[i] = add_carrying(n[i], i == 0 ? sign | 1 : sign, i > 0, &carry);
}

// Tests one member of each candidate of that stage, and appends those that pass to the next.
KERNEL void test_members(uint8 hash, uint member, uint room, __global const Candidate *lists,
                         __global Candidate *next_lists, volatile __global uint *counts)
{
    uint narrow = min(counts[2 * member], room), wide = min(counts[2 * member + 1], room);
    // Start the wide numbers at a multiple of 64, so that no warp or wavefront has both widths.
    uint first_wide = (narrow + 63) / 64 * 64;
    ROLLED for (uint nth = get_global_id(0); nth < first_wide + wide; nth += get_global_size(0)) {
        if (nth >= narrow && nth < first_wide)
            continue;
        Candidate candidate = lists[nth < narrow ? nth : room + nth - first_wide];
        uint n[WIDE_LIMBS];
        make_member(n, hash, candidate, member);
        if (nth < narrow ? passes_fermat(n, NARROW_LIMBS) : passes_fermat(n, WIDE_LIMBS))
            append(candidate, member + 1, room, next_lists, counts);
    }
}
