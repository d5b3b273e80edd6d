// Finds the chains that have no mark in a window's bitmaps, and divides them by the smallest primes.
//
// Those primes would make a quarter of all marks, and marks are what bounds the sieve. The chains that
// the larger primes leave are so few that dividing them costs far less.

#define MAX_LAYERS 24
#define MAX_LENGTH 14
#define GROUPS_PER_WINDOW ((WORDS + GROUP_SIZE - 1) / GROUP_SIZE)
// A work-item finds under four chains on average, whatever their length. Any past this limit are lost.
#define MAX_HELD (6 * GROUP_SIZE + 256)

// ORs into each layer the marks of the next `more` layers. Two fully marked layers follow the last.
INLINE void widen(uint *marks, uint more)
{
    ROLLED for (; more >= 2; more -= 2)
        UNROLLED for (uint layer = 0; layer < MAX_LAYERS; layer++)
            marks[layer] |= marks[layer + 1] | marks[layer + 2];
    if (more)
        UNROLLED for (uint layer = 0; layer < MAX_LAYERS; layer++)
            marks[layer] |= marks[layer + 1];
}

// Whether the prime divides a member of a chain. `scales` has each member's power of two, or 0 to leave
// it out. The prime is below 2^9, so that a residue still fits 32 bits in the last layer.
INLINE bool divides_member(Modulus modulus, uint place, Candidate chain, const uint *scales)
{
    // Times the prime's inverse modulo 2^32, a multiple of the prime gives the quotient, and any other
    // number gives more than 2^32 / prime. Each member has the prime added, so that none is negative.
    uint inverse = -modulus.negated_inverse, least = ~0u;
    uint origin = reduce(place * modulus.origin_factor, modulus) * inverse;
    UNROLLED for (uint member = 0; member < MAX_LENGTH; member++)
        least = min(least, origin * scales[member] + (is_above_origin(chain, member % 2) ? 1 + inverse : 1 - inverse));
    return mul_hi(least, modulus.prime) == 0;
}

// Whether one of the first `divisors` primes divides a member of the chain at this place of a window.
// They go four at a time, so that their loads overlap.
INLINE bool has_small_factor(uint place, uint layer, uint kind, uint length, uint divisors,
                             __global const Modulus *moduli, __global const uint *offsets)
{
    Candidate chain = {0, layer, kind};
    uint scales[MAX_LENGTH];
    UNROLLED for (uint member = 0; member < MAX_LENGTH; member++)
        scales[member] = member < length ? 1u << member_shift(chain, member) : 0;
    bool is_divisible = false;
    ROLLED for (uint first = 0; first < divisors; first += 4, moduli += 4, offsets += 4)
        UNROLLED for (uint i = 0; i < 4; i++) {
            Modulus modulus = moduli[i];
            if (modulus.origin_factor != 0)
                is_divisible |= divides_member(modulus, place + offsets[i] / 4, chain, scales);
        }
    return is_divisible;
}

// Each work-item searches one word of a window. Then its group shares out the chains that it found.
KERNEL void gather_candidates(uint first_window, uint length, uint layers, uint width, uint first_shift,
                              ulong step, uint divisors, uint table_size, uint room,
                              __global const ulong *starts, __global const Modulus *moduli,
                              __global const uint *offsets, __global const uint *bitmaps,
                              __global Candidate *lists, volatile __global uint *counts)
{
    __local uint held[MAX_HELD], held_count;
    if (get_local_id(0) == 0)
        held_count = 0;
    barrier(CLK_LOCAL_MEM_FENCE);

    uint window = (uint)get_group_id(0) / GROUPS_PER_WINDOW;
    uint word = (uint)get_group_id(0) % GROUPS_PER_WINDOW * GROUP_SIZE + get_local_id(0);
    bitmaps += (ulong)window * 2 * layers * WORDS + word;
    uint below[MAX_LAYERS + 2], above[MAX_LAYERS + 2], outside = 0xfffffffful << (width / WORDS);
    UNROLLED for (uint layer = 0; layer < MAX_LAYERS + 2; layer++) {
        bool exists = layer < MAX_LAYERS && layer < layers && word < WORDS;
        below[layer] = exists ? bitmaps[2 * layer * WORDS] : ~0u;
        above[layer] = exists ? bitmaps[(2 * layer + 1) * WORDS] : ~0u;
    }

    // Bi-twin chains come first, since they span half as many layers.
    ROLLED for (uint turn = 0; turn < 3; turn++) {
        uint kind = (turn + BI_TWIN) % 3, half_up = (length + 1) / 2, half_down = length / 2;
        widen(below, turn == 0 ? half_up - 1 : turn == 1 ? half_down : 0);
        widen(above, turn == 0 ? half_down - 1 : turn == 2 ? half_up : 0);
        uint heed_below = kind == SECOND_KIND ? 0 : ~0u, heed_above = kind == 0 ? 0 : ~0u;
        UNROLLED for (uint layer = 0; layer < MAX_LAYERS; layer++) {
            if (layer + (turn == 0 ? half_up : length) > layers)
                continue;
            uint clear = ~((below[layer] & heed_below) | (above[layer] & heed_above) | outside);
            ROLLED while (clear) {
                uint bit = 31 - clz(clear);
                clear ^= 1u << bit;
                uint slot = min(atomic_inc(&held_count), MAX_HELD - 1u);
                held[slot] = (bit * WORDS + word) << 8 | layer << 2 | kind;
            }
        }
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    ROLLED for (uint slot = get_local_id(0); slot < min(held_count, (uint)MAX_HELD); slot += GROUP_SIZE) {
        uint place = held[slot] >> 8, layer = held[slot] >> 2 & 63, kind = held[slot] & 3;
        Candidate candidate = {starts[first_window + window] + place * step, first_shift + layer, kind};
        if (!has_small_factor(place, layer, kind, length, divisors, moduli, offsets + window * table_size))
            append(candidate, 0, room, lists, counts);
    }
}
