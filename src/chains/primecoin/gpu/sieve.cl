// The layered sieve that plan.rs describes. A work-group marks one bitmap of one window in local
// memory: a layer's numbers below the origin, or those above.
//
// Place x of a window is in word x % WORDS, as bit x / WORDS. So any 32 successive marks of an odd
// prime fall in 32 different banks, and a team that shares a prime makes them in one cycle.

#define WORDS 8192
#define MOST_LAYERS 24
// The most that a prime of the last tier makes.
#define FEW_MARKS 2
// In place of a prime that marks nothing, and twice its first mark.
#define NEVER (1u << 21)

INLINE uint times_modulo(uint a, uint b, uint prime) { return (ulong)a * b % prime; }

// For each prime: `roots` gets it and its first mark in each bitmap, in a window that starts at
// multiplier 0. `movers` gets what find_offsets needs to move those to another start.
KERNEL void find_roots(uint8 hash, uint first_shift, ulong step, uint layers, uint prime_count,
                       __global const uint *primes, __global uint2 *roots, __global uint4 *movers)
{
    uint nth = get_global_id(0);
    if (nth >= prime_count)
        return;
    const uint words[8] = {hash.s7, hash.s6, hash.s5, hash.s4, hash.s3, hash.s2, hash.s1, hash.s0};
    uint prime = primes[nth], base = 0;
    UNROLLED for (int i = 0; i < 8; i++)
        base = upsample(base, words[i]) % prime;
    base <<= first_shift;

    uint root = 1, power = times_modulo(base, step % prime, prime);
    for (uint exponent = prime - 2; exponent != 0; exponent /= 2) {
        if (exponent % 2)
            root = times_modulo(root, power, prime);
        power = times_modulo(power, power, prime);
    }
    uint inverse = prime, wrap = (1ul << 32) % prime;
    UNROLLED for (int i = 0; i < 4; i++)
        inverse *= 2 - prime * inverse;
    uint step_inverse = times_modulo(root, base, prime);
    movers[nth] = (uint4)(prime, -inverse, times_modulo(step_inverse, times_modulo(wrap, wrap, prime), prime), 0);

    for (uint layer = 0; layer < layers; layer++) {
        roots[2 * layer * prime_count + nth] = root ? (uint2)(prime, root) : NEVER / (uint2)(1, 2);
        roots[(2 * layer + 1) * prime_count + nth] = root ? (uint2)(prime, prime - root) : NEVER / (uint2)(1, 2);
        root = (root + root % 2 * prime) / 2;
    }
}

// Montgomery's reduction: x / 2^32 modulo the prime, and less than x / 2^32 plus the prime.
INLINE uint reduce(ulong x, uint4 mover) { return (x + (ulong)((uint)x * mover.y) * mover.x) >> 32; }

// For each window and prime: how much earlier its marks come, which is start / step modulo the prime.
KERNEL void find_offsets(uint first_window, uint windows, uint prime_count, __global const ulong *starts,
                         __global const uint4 *movers, __global uint *offsets)
{
    uint window = get_global_id(0) / prime_count;
    if (window >= windows)
        return;
    uint4 mover = movers[get_global_id(0) - window * prime_count];
    uint offset = reduce((ulong)reduce(starts[first_window + window], mover) * mover.z, mover);
    offsets[get_global_id(0)] = min(offset, offset - mover.x);
}

// `place` is four times x, which is the byte of its word and, above that, its bit.
INLINE void mark(__local uint *bitmap, uint place)
{
    atomic_or((volatile __local uint *)((__local uchar *)bitmap + place % (4 * WORDS)), 1u << (place / (4 * WORDS)));
}

// Marks for the primes from `first` up to `end`, with `team` work-items for each. The next prime is
// read while this one marks, so the tables have room after their last.
INLINE void mark_primes(__local uint *bitmap, int width, uint first, uint end, uint team, int unrolling,
                        __global const uint2 *roots, __global const uint *offsets)
{
    uint item = get_local_id(0), nth = first + item / team;
    uint2 next_root = roots[nth];
    uint next_offset = offsets[nth];
    ROLLED while (nth < end) {
        uint prime = next_root.x, x = next_root.y - next_offset;
        nth += GROUP_SIZE / team;
        next_root = roots[nth];
        next_offset = offsets[nth];

        int place = 4 * (min(x, x + prime) + item % team * prime), stride = 4 * team * prime;
        if (unrolling > 1)
            ROLLED while (place + (unrolling - 1) * stride < 4 * width)
                UNROLLED for (int i = 0; i < unrolling; i++, place += stride)
                    mark(bitmap, place);
        UNROLLED for (int i = 0; i < (unrolling > 1 ? unrolling - 1 : FEW_MARKS); i++, place += stride)
            if (place < 4 * width)
                mark(bitmap, place);
    }
}

// `tiers` counts the primes that get a large team, those that get at least a small one, and all.
KERNEL void mark_layers(uint layers, uint width, uint4 tiers, __global const uint2 *roots,
                        __global const uint *offsets, __global uint *bitmaps)
{
    __local uint bitmap[WORDS];
    for (uint word = get_local_id(0); word < WORDS; word += GROUP_SIZE)
        bitmap[word] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);

    roots += (uint)get_group_id(0) % (2 * layers) * tiers.w;
    offsets += (uint)get_group_id(0) / (2 * layers) * tiers.w;
    mark_primes(bitmap, width, 0, tiers.x, LARGE_TEAM, 4, roots, offsets);
    mark_primes(bitmap, width, tiers.x, tiers.y, SMALL_TEAM, 4, roots, offsets);
    mark_primes(bitmap, width, tiers.y, tiers.z, 1, 4, roots, offsets);
    mark_primes(bitmap, width, tiers.z, tiers.w, 1, 1, roots, offsets);
    barrier(CLK_LOCAL_MEM_FENCE);

    for (uint word = get_local_id(0); word < WORDS; word += GROUP_SIZE)
        bitmaps[get_group_id(0) * WORDS + word] = bitmap[word];
}

// Lets each layer's marks take in those of the next `more`. There are two layers of all marks after the last.
INLINE void widen(uint *marks, uint more)
{
    ROLLED for (; more >= 2; more -= 2)
        UNROLLED for (uint layer = 0; layer < MOST_LAYERS; layer++)
            marks[layer] |= marks[layer + 1] | marks[layer + 2];
    if (more)
        UNROLLED for (uint layer = 0; layer < MOST_LAYERS; layer++)
            marks[layer] |= marks[layer + 1];
}

// A work-item for each word of each window appends the chains that have no mark.
KERNEL void gather_candidates(uint first_window, uint windows, uint length, uint layers, uint width,
                              uint first_shift, ulong step, uint room, __global const ulong *starts,
                              __global const uint *bitmaps, __global Candidate *lists,
                              volatile __global uint *counts)
{
    uint window = get_global_id(0) / WORDS, word = get_global_id(0) % WORDS;
    if (window >= windows)
        return;
    bitmaps += (ulong)window * 2 * layers * WORDS + word;
    uint below[MOST_LAYERS + 2], above[MOST_LAYERS + 2], outside = 0xfffffffful << (width / WORDS);
    UNROLLED for (uint layer = 0; layer < MOST_LAYERS + 2; layer++) {
        bool exists = layer < MOST_LAYERS && layer < layers;
        below[layer] = exists ? bitmaps[2 * layer * WORDS] | outside : ~0u;
        above[layer] = exists ? bitmaps[(2 * layer + 1) * WORDS] | outside : ~0u;
    }

    // Bi-twin chains come first, since they span half as many layers.
    ROLLED for (uint turn = 0; turn < 3; turn++) {
        uint kind = (turn + BI_TWIN) % 3, half_up = (length + 1) / 2, half_down = length / 2;
        widen(below, turn == 0 ? half_up - 1 : turn == 1 ? half_down : 0);
        widen(above, turn == 0 ? half_down - 1 : turn == 2 ? half_up : 0);
        uint heed_below = kind == SECOND_KIND ? 0 : ~0u, heed_above = kind == 0 ? 0 : ~0u;
        UNROLLED for (uint layer = 0; layer < MOST_LAYERS; layer++) {
            uint clear = ~((below[layer] & heed_below) | (above[layer] & heed_above));
            ROLLED while (clear) {
                uint bit = 31 - clz(clear);
                clear ^= 1u << bit;
                Candidate candidate = {starts[first_window + window] + (bit * WORDS + word) * step, first_shift + layer, kind};
                append(candidate, 0, room, lists, counts);
            }
        }
    }
}
