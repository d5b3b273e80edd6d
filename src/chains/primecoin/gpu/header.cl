// Finds the nonce whose hash has the most of the smallest primes as factors.

#define WHEEL_PRIMES 18

// `HeaderCosts` in odds.rs has the same layout.
typedef struct {
    uint step[WHEEL_PRIMES], starts[WHEEL_PRIMES], windows, odd_hash;
} HeaderCosts;

typedef struct {
    uint midstate[8], tail[3];
} Head;

// Unrolled, so that the compiler folds the padding.
INLINE void compress(uint *state, uint *w, uint one)
{
    uint s[8];
    UNROLLED for (int i = 0; i < 8; i++)
        s[i] = state[i];
    UNROLLED for (int i = 0; i < 64; i++) {
        if (i >= 16)
            w[i] = w[i - 16] + sigma0(w[i - 15]) + w[i - 7] + sigma1(w[i - 2]);
        sha256_round(s, s[7] + SHA256_K[i] + w[i], one);
    }
    UNROLLED for (int i = 0; i < 8; i++)
        state[i] += s[i];
}

// The hash modulo a constant, which must be below 2^32 / 7 so that the sum fits.
INLINE uint hash_modulo(const uint *hash, uint modulus)
{
    ulong sum = 0, weight = 1;
    UNROLLED for (int i = 0; i < 8; i++, weight = (weight << 32) % modulus)
        sum += hash[i] * weight;
    return sum % modulus;
}

// Leaves in `best` the minimum over all hashes of (cost << 24 | nonce offset).
KERNEL void pick_header(Head head, HeaderCosts costs, uint first, uint count, uint one,
                        volatile __global uint *best)
{
    uint offset = get_global_id(0), hash[8];
    uint block[64] = {head.tail[0], head.tail[1], head.tail[2], swap_bytes(first + offset), SHA256_PAD, [15] = 640};
    uint digest[64] = {[8] = SHA256_PAD, [15] = 256};
    UNROLLED for (int i = 0; i < 8; i++) {
        digest[i] = head.midstate[i];
        hash[i] = SHA256_IV[i];
    }
    compress(digest, block, one);
    compress(hash, digest, one);
    UNROLLED for (int i = 0; i < 8; i++)
        hash[i] = swap_bytes(hash[i]);

    const uint wheel[WHEEL_PRIMES] = {3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37, 41, 43, 47, 53, 59, 61, 67};
    uint rests[3] = {
        hash_modulo(hash, 3 * 5 * 7 * 11 * 13 * 17 * 19 * 23),
        hash_modulo(hash, 29 * 31 * 37 * 41 * 43),
        hash_modulo(hash, 47 * 53 * 59 * 61 * 67),
    };
    uint step = 0, starts = 0;
    UNROLLED for (int i = 0; i < WHEEL_PRIMES; i++)
        if (rests[(i >= 8) + (i >= 13)] % wheel[i] != 0) {
            step += costs.step[i];
            starts += costs.starts[i];
        }
    uint cost = step + sub_sat(costs.windows, starts) + hash[0] % 2 * costs.odd_hash;
    uint entry = min(cost, 254u) << 24 | offset;
    // A large launch's best cost is far below 180, so this bound skips nearly all the atomics.
    if (offset < count && hash[7] >> 31 && (cost < 180 || count < 1 << 20))
        atomic_min(best, entry);
}
