// Fermat's test to base 2, a number for each work-item. carries.cl or digits.cl does its arithmetic.

// With a radix of 2^r, Montgomery's square of 2^a is 2^(2a - r). So any small power of two is a start,
// and no division is needed to reach 2^-(n - 1), which is 1 if n passes. n has at least 256 bits.
INLINE bool passes_fermat(const uint *n, uint limbs)
{
    const uint digits = DIGITS(limbs), radix_bits = DIGIT_BITS * digits;
    uint negated_inverse = n[0], carry;
    UNROLLED for (uint i = 0; i < 4; i++)
        negated_inverse *= 2 - n[0] * negated_inverse;
    negated_inverse = -negated_inverse;

    // In two's complement, the exponent -(n - 1) - r has the opposite bits to this.
    uint opposite[WIDE_LIMBS], bits_left = 32 * limbs - 8;
    UNROLLED for (uint i = 0; i < limbs; i++)
        opposite[i] = add_carrying(n[i], i == 0 ? radix_bits - 2 : 0, i > 0, &carry);
    ROLLED for (uint zeros; (zeros = clz(opposite[limbs - 1])) != 0; bits_left -= zeros)
        shift_left(opposite, zeros, limbs);

    uint x[DIGITS(WIDE_LIMBS)], modulus[DIGITS(WIDE_LIMBS)];
    uint start = radix_bits - 1 - shift_left(opposite, 8, limbs);
    UNROLLED for (uint i = 0; i < digits; i++) {
        x[i] = start / DIGIT_BITS == i ? 1u << start % DIGIT_BITS : 0;
        modulus[i] = digit_of(n, i, limbs);
    }
    ROLLED while (bits_left > 0) {
        uint word = ~shift_left(opposite, 32, limbs), count = min(bits_left, 32u);
        bits_left -= count;
        ROLLED for (; count > 0; count--, word <<= 1)
            square_and_shift(x, word >> 31, modulus, negated_inverse, digits);
    }
    return is_one(x, modulus, digits);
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
