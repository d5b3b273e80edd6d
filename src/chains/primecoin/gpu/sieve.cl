// The layered sieve that plan.rs describes. A work-group marks one bitmap of one window in local
// memory: a layer's numbers below the origin, or those above.
//
// Place x of a window is in word x % WORDS, as bit x / WORDS. So any 32 successive marks of an odd
// prime fall in 32 different banks, and a team that shares a prime makes them in one cycle. The
// tables hold four times each place and prime: the byte of a word and, above that, its bit.

#define WORDS 8192
#define MAX_LAYERS 24
// The most primes in a batch. Tables are padded, so that a whole group can read past the last prime.
#define MAX_BATCH 4
// A dummy entry for a prime that marks nothing. Odd, with varied first marks, to avoid bank conflicts.
#define NEVER(nth) (uint2)((1u << 20) + 1, (1u << 19) + (nth))

INLINE uint times_modulo(uint a, uint b, uint prime) { return (ulong)a * b % prime; }

// For each prime: `roots` gets it and its first mark in each bitmap, in a window that starts at
// multiplier 0. `movers` gets what find_offsets needs to move those to another start.
KERNEL void find_roots(uint8 hash, uint first_shift, ulong step, uint layers, uint prime_count, uint table_size,
                       __global const uint *primes, __global uint2 *roots, __global uint4 *movers)
{
    uint nth = get_global_id(0);
    if (nth >= table_size)
        return;
    const uint words[8] = {hash.s7, hash.s6, hash.s5, hash.s4, hash.s3, hash.s2, hash.s1, hash.s0};
    // Padding entries use 1, which gets no root, like a prime that divides the hash or the step.
    uint prime = nth < prime_count ? primes[nth] : 1, base = 0;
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
        roots[2 * layer * table_size + nth] = 4 * (root ? (uint2)(prime, root) : NEVER(nth));
        roots[(2 * layer + 1) * table_size + nth] = 4 * (root ? (uint2)(prime, prime - root) : NEVER(nth));
        root = (root + root % 2 * prime) / 2;
    }
}

// Montgomery's reduction: x / 2^32 modulo the prime, and less than x / 2^32 plus the prime.
INLINE uint reduce(ulong x, uint4 mover) { return (x + (ulong)((uint)x * mover.y) * mover.x) >> 32; }

// For each window and prime: how much earlier its marks come, which is start / step modulo the prime.
KERNEL void find_offsets(uint first_window, uint windows, uint table_size, __global const ulong *starts,
                         __global const uint4 *movers, __global uint *offsets)
{
    uint window = get_global_id(0) / table_size;
    if (window >= windows)
        return;
    uint4 mover = movers[get_global_id(0) - window * table_size];
    uint offset = reduce((ulong)reduce(starts[first_window + window], mover) * mover.z, mover);
    offsets[get_global_id(0)] = 4 * min(offset, offset - mover.x);
}

// Marks the primes from `*nth` up to `end`, rounded up to a batch. A team of work-items shares `batch`
// primes at a time, and each makes `run` marks between checks against `limit`. Marks past the limit
// fall in bits that nobody reads, or are dropped.
INLINE void mark_primes(__local uint *bitmap, uint limit, uint *nth, uint end, uint team, uint batch, uint run,
                        __global const uint2 *roots, __global const uint *offsets)
{
    const uint teams = GROUP_SIZE / team, member = get_local_id(0) % team;
    roots += *nth + (uint)get_local_id(0) / team;
    offsets += *nth + (uint)get_local_id(0) / team;
    ROLLED for (; *nth < end; *nth += batch * teams, roots += batch * teams, offsets += batch * teams) {
        uint spacings[MAX_BATCH], places[MAX_BATCH];
        UNROLLED for (uint i = 0; i < batch; i++) {
            uint2 root = roots[i * teams];
            uint place = root.y - offsets[i * teams];
            places[i] = min(place, place + root.x) + member * root.x;
            spacings[i] = team * root.x;
        }
        UNROLLED for (uint i = 0; i < batch; i++)
            // No branch goes around a mark, because NVIDIA's compiler will not predicate an atomic.
            // Keep this form: Mesa turns a `do` loop that has a pragma into invalid SPIR-V, and a flag
            // in the loop's head makes NVIDIA's code seven times slower.
            ROLLED for (;;) {
                UNROLLED for (uint mark = 0; mark < run; mark++, places[i] += spacings[i])
                    set_local_bit(bitmap, places[i] % (4 * WORDS), places[i] / (4 * WORDS));
                if (places[i] >= limit)
                    break;
            }
    }
}

// Sieves one bitmap per work-group. `tiers` holds the number of primes that get a team, of those that
// make at least a run of marks, and of all primes; then the size of a table.
KERNEL void mark_layers(uint layers, uint width, uint4 tiers, __global const uint2 *roots,
                        __global const uint *offsets, __global uint4 *bitmaps)
{
    __local uint4 quads[WORDS / 4];
    for (uint quad = get_local_id(0); quad < WORDS / 4; quad += GROUP_SIZE)
        quads[quad] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);

    __local uint *bitmap = (__local uint *)quads;
    uint nth = 0, table_size = tiers.w;
    roots += (uint)get_group_id(0) % (2 * layers) * table_size;
    offsets += (uint)get_group_id(0) / (2 * layers) * table_size;
    mark_primes(bitmap, 4 * width, &nth, tiers.x, TEAM_SIZE, 2, 4, roots, offsets);
    mark_primes(bitmap, 4 * width, &nth, tiers.y, 1, 2, 4, roots, offsets);
    mark_primes(bitmap, 4 * width, &nth, tiers.z, 1, MAX_BATCH, 1, roots, offsets);
    barrier(CLK_LOCAL_MEM_FENCE);

    for (uint quad = get_local_id(0); quad < WORDS / 4; quad += GROUP_SIZE)
        bitmaps[get_group_id(0) * (WORDS / 4) + quad] = quads[quad];
}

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
    uint below[MAX_LAYERS + 2], above[MAX_LAYERS + 2], outside = 0xfffffffful << (width / WORDS);
    UNROLLED for (uint layer = 0; layer < MAX_LAYERS + 2; layer++) {
        bool exists = layer < MAX_LAYERS && layer < layers;
        below[layer] = exists ? bitmaps[2 * layer * WORDS] | outside : ~0u;
        above[layer] = exists ? bitmaps[(2 * layer + 1) * WORDS] | outside : ~0u;
    }

    // Bi-twin chains come first, since they span half as many layers.
    ROLLED for (uint turn = 0; turn < 3; turn++) {
        uint kind = (turn + BI_TWIN) % 3, half_up = (length + 1) / 2, half_down = length / 2;
        widen(below, turn == 0 ? half_up - 1 : turn == 1 ? half_down : 0);
        widen(above, turn == 0 ? half_down - 1 : turn == 2 ? half_up : 0);
        uint heed_below = kind == SECOND_KIND ? 0 : ~0u, heed_above = kind == 0 ? 0 : ~0u;
        UNROLLED for (uint layer = 0; layer < MAX_LAYERS; layer++) {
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
