// The Keccak permutation. Its rounds stay a loop: the search is memory-bound and short of registers.

__constant ulong ROUND_CONSTANTS[24] = {
    0x0000000000000001, 0x0000000000008082, 0x800000000000808a, 0x8000000080008000,
    0x000000000000808b, 0x0000000080000001, 0x8000000080008081, 0x8000000000008009,
    0x000000000000008a, 0x0000000000000088, 0x0000000080008009, 0x000000008000000a,
    0x000000008000808b, 0x800000000000008b, 0x8000000000008089, 0x8000000000008003,
    0x8000000000008002, 0x8000000000000080, 0x000000000000800a, 0x800000008000000a,
    0x8000000080008081, 0x8000000000008080, 0x0000000080000001, 0x8000000080008008,
};

// The block sizes, in 64-bit lanes.
#define KECCAK_512_RATE 9
#define KECCAK_256_RATE 17

INLINE void keccak_round(ulong *state, ulong round_constant)
{
    const uint rotations[25] = {
        0, 1, 62, 28, 27, 36, 44, 6, 55, 20, 3, 10, 43, 25, 39, 41, 45, 15, 21, 8, 18, 2, 61, 56, 14,
    };
    ulong parity[5], moved[25];
    UNROLLED for (uint x = 0; x < 5; x++)
        parity[x] = state[x] ^ state[x + 5] ^ state[x + 10] ^ state[x + 15] ^ state[x + 20];
    UNROLLED for (uint x = 0; x < 5; x++) {
        ulong neighbours = parity[(x + 4) % 5] ^ rotate_left_64(parity[(x + 1) % 5], 1);
        UNROLLED for (uint y = 0; y < 5; y++)
            moved[y + 5 * ((2 * x + 3 * y) % 5)] =
                rotate_left_64(state[x + 5 * y] ^ neighbours, rotations[x + 5 * y]);
    }
    UNROLLED for (uint row = 0; row < 25; row += 5)
        UNROLLED for (uint x = 0; x < 5; x++)
            state[row + x] = moved[row + x] ^ (~moved[row + (x + 1) % 5] & moved[row + (x + 2) % 5]);
    state[0] ^= round_constant;
}

// Hashes the first `length` lanes of `state`, which has 25, and leaves the digest at its start.
INLINE void keccak(ulong *state, uint length, uint rate)
{
    UNROLLED for (uint lane = 0; lane < 25; lane++)
        if (lane >= length)
            state[lane] = lane == length;
    state[rate - 1] ^= 1ul << 63;
    ROLLED for (uint round = 0; round < 23; round++)
        keccak_round(state, ROUND_CONSTANTS[round]);
    // The last round is outside the loop, so that the compiler drops the lanes that nobody reads.
    keccak_round(state, ROUND_CONSTANTS[23]);
}

// A quad is four words, or two lanes.
INLINE void read_quads(ulong *state, __local const uint4 *quads, uint count)
{
    UNROLLED for (uint i = 0; i < count; i++) {
        ulong2 lanes = as_ulong2(quads[i]);
        state[2 * i] = lanes.x;
        state[2 * i + 1] = lanes.y;
    }
}

INLINE void write_quads(__local uint4 *quads, const ulong *state, uint count)
{
    UNROLLED for (uint i = 0; i < count; i++)
        quads[i] = as_uint4((ulong2)(state[2 * i], state[2 * i + 1]));
}
