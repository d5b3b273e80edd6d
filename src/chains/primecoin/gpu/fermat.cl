// Fermat's test to base 2, a number for each work-item. carries.cl or digits.cl does its arithmetic.

// With a radix of 2^r, x is 2^(r + 1 - t) modulo n, where t is the value of n's hex digits read so far.
// Four of Montgomery's squarings make that 2^(r + 16 - 16t), and dividing by 2^(15 + d) takes in digit d.
// So x starts as a plain power of two, and ends as 2^r if n passes. n has at least 256 bits.
INLINE bool passes_fermat(const uint *n, uint limbs)
{
    const uint digits = DIGITS(limbs);
    uint negated_inverse = n[0];
    UNROLLED for (uint i = 0; i < 4; i++)
        negated_inverse *= 2 - n[0] * negated_inverse;
    negated_inverse = -negated_inverse;

    uint unread[WIDE_LIMBS], bits_left = 32 * limbs - 8;
    UNROLLED for (uint i = 0; i < limbs; i++)
        unread[i] = n[i];
    ROLLED for (; unread[limbs - 1] >> 28 == 0; bits_left -= 4)
        shift_left(unread, 4, limbs);

    uint x[DIGITS(WIDE_LIMBS)], modulus[DIGITS(WIDE_LIMBS)], product[2 * DIGITS(WIDE_LIMBS)];
    uint start = DIGIT_BITS * digits + 1 - shift_left(unread, 8, limbs);
    UNROLLED for (uint i = 0; i < digits; i++) {
        x[i] = start / DIGIT_BITS == i ? 1u << start % DIGIT_BITS : 0;
        modulus[i] = digit_of(n, i, limbs);
    }
    ROLLED for (; bits_left > 0; bits_left -= 4) {
        ROLLED for (uint i = 0; i < 4; i++) {
            square(product, x, digits);
            montgomery_reduce(x, product, digits, modulus, negated_inverse, digits);
        }
        scale(product, x, DIGIT_BITS - 15 - shift_left(unread, 4, limbs), digits);
        montgomery_reduce(x, product, 1, modulus, negated_inverse, digits);
    }

    // Dividing by the radix also leaves x at most n.
    ROLLED for (uint i = 0; i < digits; i++) {
        scale(product, x, 0, digits);
        montgomery_reduce(x, product, 1, modulus, negated_inverse, digits);
    }
    uint difference = x[0] ^ 1;
    UNROLLED for (uint i = 1; i < digits; i++)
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
