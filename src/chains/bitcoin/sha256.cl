// SHA-256's constants and steps.

__constant uint SHA256_IV[8] = {
    0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a, 0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19,
};

__constant uint SHA256_K[64] = {
    0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
    0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
    0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
    0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
    0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
    0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
    0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
    0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2,
};

// The first word of SHA-256's padding.
#define SHA256_PAD 0x80000000u

INLINE uint sigma0(uint x) { return xor3(rotate_right(x, 7), rotate_right(x, 18), x >> 3); }
INLINE uint sigma1(uint x) { return xor3(rotate_right(x, 17), rotate_right(x, 19), x >> 10); }

// Word i of the schedule, from the sixteen before it.
INLINE uint sha256_expand(const uint *w, int i, uint one)
{
    return add(sigma1(w[i - 2]), add(sigma0(w[i - 15]), add(w[i - 7], w[i - 16], one), one), one);
}

// One round on s = a..h, where `input` is h plus the round's constant and message word.
// Each big sigma keeps one rotation for last, because NVIDIA rotates and adds in one instruction.
INLINE void sha256_round(uint *s, uint input, uint one)
{
    uint a = s[0], e = s[4];
    uint t1 = add(choose(e, s[5], s[6]), input, one)
        + rotate_right(xor3(e, rotate_right(e, 5), rotate_right(e, 19)), 6);
    uint new_a = add(majority(a, s[1], s[2]), t1, one)
        + rotate_right(xor3(a, rotate_right(a, 11), rotate_right(a, 20)), 2);
    uint new_e = add(s[3], t1, one);
    UNROLLED for (int i = 7; i > 0; i--)
        s[i] = s[i - 1];
    s[0] = new_a;
    s[4] = new_e;
}

// The compression function, a round at a time: small code that builds quickly, for where it is not
// the bottleneck. `w` holds the block, and is used up.
INLINE void sha256_compress(uint *state, uint *w, uint one)
{
    uint s[8];
    UNROLLED for (int i = 0; i < 8; i++)
        s[i] = state[i];
    ROLLED for (int round = 0; round < 64; round++) {
        sha256_round(s, s[7] + SHA256_K[round] + w[0], one);
        uint next = w[0] + sigma0(w[1]) + w[9] + sigma1(w[14]);
        UNROLLED for (int i = 0; i < 15; i++)
            w[i] = w[i + 1];
        w[15] = next;
    }
    UNROLLED for (int i = 0; i < 8; i++)
        state[i] += s[i];
}
