// The layered sieve that plan.rs describes. A work-group marks one bitmap of one window in local
// memory: a layer's numbers below the origin, or those above.
//
// Place x of a window is in word x % WORDS, as bit x / WORDS. So any 32 successive marks of an odd
// prime fall in 32 different banks, and a team that shares a prime makes them in one cycle. The
// tables hold four times each place and prime: the byte of a word and, above that, its bit.

#define WORDS 8192
// The most primes in a batch. Tables are padded, so that a whole group can read past the last prime.
#define MAX_BATCH 4
// A dummy entry for a prime that marks nothing. Odd, with varied first marks, to avoid bank conflicts.
#define NEVER(nth) (uint2)((1u << 20) + 1, (1u << 19) + (nth))

// A prime, for Montgomery's arithmetic. A factor is zero if the prime divides the hash or the step.
typedef struct __attribute__((aligned(16))) {
    uint prime, negated_inverse;
    // 2^64 / step, which turns a window's start into its offset.
    uint offset_factor;
    // 2^32 times the difference between the origins of one place and the next, in layer 0.
    uint origin_factor;
} Modulus;

// Montgomery's reduction: x / 2^32 modulo the prime, and less than x / 2^32 plus the prime.
INLINE uint reduce(ulong x, Modulus modulus)
{
    return (x + (ulong)((uint)x * modulus.negated_inverse) * modulus.prime) >> 32;
}

INLINE uint times_modulo(uint a, uint b, uint prime) { return (ulong)a * b % prime; }

// For each prime: `roots` gets it and its first mark in each bitmap, in a window that starts at
// multiplier 0. `moduli` gets the rest of what is known about it.
KERNEL void find_roots(uint8 hash, uint first_shift, ulong step, uint layers, uint prime_count, uint table_size,
                       __global const uint *primes, __global uint2 *roots, __global Modulus *moduli)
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

    uint difference = times_modulo(base, step % prime, prime), root = 1, power = difference;
    for (uint exponent = prime - 2; exponent != 0; exponent /= 2) {
        if (exponent % 2)
            root = times_modulo(root, power, prime);
        power = times_modulo(power, power, prime);
    }
    uint inverse = prime, wrap = (1ul << 32) % prime;
    UNROLLED for (int i = 0; i < 4; i++)
        inverse *= 2 - prime * inverse;
    uint step_inverse = times_modulo(root, base, prime);
    moduli[nth] = (Modulus){prime, -inverse, times_modulo(step_inverse, times_modulo(wrap, wrap, prime), prime),
                            times_modulo(difference, wrap, prime)};

    for (uint layer = 0; layer < layers; layer++) {
        roots[2 * layer * table_size + nth] = 4 * (root ? (uint2)(prime, root) : NEVER(nth));
        roots[(2 * layer + 1) * table_size + nth] = 4 * (root ? (uint2)(prime, prime - root) : NEVER(nth));
        root = (root + root % 2 * prime) / 2;
    }
}

// For each window and prime: how much earlier its marks come, which is start / step modulo the prime.
KERNEL void find_offsets(uint first_window, uint windows, uint table_size, __global const ulong *starts,
                         __global const Modulus *moduli, __global uint *offsets)
{
    uint window = get_global_id(0) / table_size;
    if (window >= windows)
        return;
    Modulus modulus = moduli[get_global_id(0) - window * table_size];
    uint offset = reduce((ulong)reduce(starts[first_window + window], modulus) * modulus.offset_factor, modulus);
    offsets[get_global_id(0)] = 4 * min(offset, offset - modulus.prime);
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

// Where each tier of primes ends. `Tiers` in slot.rs has the same layout, and explains them.
typedef struct {
    uint divisors, in_teams, in_runs, all;
} Tiers;

// Sieves one bitmap per work-group.
KERNEL void mark_layers(uint layers, uint width, Tiers tiers, uint table_size, __global const uint2 *roots,
                        __global const uint *offsets, __global uint4 *bitmaps)
{
    __local uint4 quads[WORDS / 4];
    for (uint quad = get_local_id(0); quad < WORDS / 4; quad += GROUP_SIZE)
        quads[quad] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);

    __local uint *bitmap = (__local uint *)quads;
    uint nth = tiers.divisors;
    roots += (uint)get_group_id(0) % (2 * layers) * table_size;
    offsets += (uint)get_group_id(0) / (2 * layers) * table_size;
    mark_primes(bitmap, 4 * width, &nth, tiers.in_teams, TEAM_SIZE, 2, 4, roots, offsets);
    mark_primes(bitmap, 4 * width, &nth, tiers.in_runs, 1, 2, 4, roots, offsets);
    mark_primes(bitmap, 4 * width, &nth, tiers.all, 1, MAX_BATCH, 1, roots, offsets);
    barrier(CLK_LOCAL_MEM_FENCE);

    for (uint quad = get_local_id(0); quad < WORDS / 4; quad += GROUP_SIZE)
        bitmaps[get_group_id(0) * (WORDS / 4) + quad] = quads[quad];
}
