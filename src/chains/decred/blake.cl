// BLAKE-256 and BLAKE3 of a Decred header, as far as the hash's top word. The two mix alike, and
// differ in what they feed to the mixing. Every loop unrolls, so each table look-up is a constant.

// What the host precomputes for each header. `Head` in blake.rs has the same layout.
typedef struct {
    uint state[16];    // after the steps of round 0 that do not depend on the counter
    uint inputs[160];  // the message input of each step, with a counter of zero
    uint feed_forward;
} Head;

// The order of the message words in each round, a hex digit for each.
__constant ulong BLAKE256_ORDERS[10] = {
    0x0123456789abcdef, 0xea489fd61c02b753, 0xb8c052fdae367194, 0x7931dcbe265a40f8, 0x905724afe1bc683d,
    0x2c6a0b834d75fe19, 0xc51fed4a0763928b, 0xdb7ec13950f4862a, 0x6fe9b308c2d714a5, 0xa2847615fb9e3cd0,
};
__constant ulong BLAKE3_ORDERS[7] = {
    0x0123456789abcdef, 0x263a704d1bc59ef8, 0x34acd27e6590bf81, 0xa7c9e3df40b25816,
    0xcd9bfae872530164, 0x9eb58cf1d30a2647, 0xbf501986ea2c347d,
};

// The two message words that can hold the counter, and the first that is padding.
#define NONCE_WORD 3
#define LATE_WORD 11
#define FIRST_PADDING_WORD 13

// Half of the function G. Steps 0 to 7 mix columns and 8 to 15 diagonals; even ones are first halves.
INLINE void mix_step(uint *v, int step, uint a_and_input, uint one)
{
    int a = step / 2 % 4, slant = step / 8;
    int b = 4 + (a + slant) % 4, c = 8 + (a + 2 * slant) % 4, d = 12 + (a + 3 * slant) % 4;
    v[a] = add(v[b], a_and_input, one);
    // Of a round's eight rotations by 16 bits, SWAPS_BY_MULTIPLY go to the multiplier, evenly spaced.
    bool multiplies = step % 2 == 0 && step / 2 * SWAPS_BY_MULTIPLY % 8 < SWAPS_BY_MULTIPLY;
    v[d] ^= v[a];
    v[d] = multiplies ? swap_halves_by_multiply(v[d], one) : rotate_right(v[d], step % 2 ? 8 : 16);
    v[c] = add(v[d], v[c], one);
    v[b] = rotate_right(v[b] ^ v[c], step % 2 ? 7 : 12);
}

// The compiler drops the last round's steps that the top word does not need.
INLINE uint top_word(const Head *head, uint count, uint one, bool is_blake3, int counter_word)
{
    uint v[16];
    UNROLLED for (int i = 0; i < 16; i++)
        v[i] = head->state[i];
    if (!is_blake3)
        count = swap_bytes(count);

    UNROLLED for (int round = 0; round < 14; round++) {
        UNROLLED for (int step = 0; step < 16; step++) {
            bool follows_counter = round > 0 || step == counter_word || (counter_word < 8 && step >= 8);
            if (!follows_counter || (is_blake3 && round >= 7))
                continue;
            ulong order = is_blake3 ? BLAKE3_ORDERS[round % 7] : BLAKE256_ORDERS[round % 10];
            int word = order >> (60 - 4 * step) & 15;
            uint a = v[step / 2 % 4], fixed = head->inputs[is_blake3 ? word : round % 10 * 16 + step];
            if (word == counter_word)
                a = add(is_blake3 ? count : count ^ fixed, a, one);
            else if (!is_blake3 || word < FIRST_PADDING_WORD)
                a += fixed;
            mix_step(v, step, a, one);
        }
    }
    return is_blake3 ? v[7] ^ v[15] : swap_bytes(xor3(v[7], v[15], head->feed_forward));
}

#define BLAKE_KERNEL(name, is_blake3, counter_word)                                            \
    INLINE uint name##_top_word(const Head *head, uint count, uint one)                        \
    {                                                                                          \
        return top_word(head, count, one, is_blake3, counter_word);                            \
    }                                                                                          \
    SCAN_KERNEL(name, Head, name##_top_word)

BLAKE_KERNEL(blake3, true, NONCE_WORD)
BLAKE_KERNEL(blake3_late, true, LATE_WORD)
BLAKE_KERNEL(blake256, false, NONCE_WORD)
BLAKE_KERNEL(blake256_late, false, LATE_WORD)
