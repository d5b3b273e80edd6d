// The search for one period. Each work-item does the two permutations of its own nonce, and between
// them its team of 16 mixes for each member in turn.
//
// The host writes the period's constants and its STEPS in front of this file. Without them, the
// program only makes the DAG.
#ifdef STEPS

#define LANES 16
#define ROUNDS 64
#define ITEM_QUADS 16
#define L1_WORDS 4096
#define FNV_BASIS 0x811c9dc5u
#define FNV1A(a, b) (((a) ^ (b)) * 0x01000193u)

__constant uint ROUND_CONSTANTS_800[22] = {
    0x00000001, 0x00008082, 0x0000808a, 0x80008000, 0x0000808b, 0x80000001, 0x80008081, 0x00008009,
    0x0000008a, 0x00000088, 0x80008009, 0x8000000a, 0x8000808b, 0x0000008b, 0x00008089, 0x00008003,
    0x00008002, 0x00000080, 0x0000800a, 0x8000000a, 0x80008081, 0x00008080,
};

INLINE void keccak_round_800(uint *state, uint round_constant)
{
    const uint rotations[25] = {
        0, 1, 30, 28, 27, 4, 12, 6, 23, 20, 3, 10, 11, 25, 7, 9, 13, 15, 21, 8, 18, 2, 29, 24, 14,
    };
    uint parity[5], moved[25];
    UNROLLED for (uint x = 0; x < 5; x++)
        parity[x] = state[x] ^ state[x + 5] ^ state[x + 10] ^ state[x + 15] ^ state[x + 20];
    UNROLLED for (uint x = 0; x < 5; x++) {
        uint neighbours = parity[(x + 4) % 5] ^ rotate(parity[(x + 1) % 5], 1u);
        UNROLLED for (uint y = 0; y < 5; y++)
            moved[y + 5 * ((2 * x + 3 * y) % 5)] = rotate(state[x + 5 * y] ^ neighbours, rotations[x + 5 * y]);
    }
    UNROLLED for (uint row = 0; row < 25; row += 5)
        UNROLLED for (uint x = 0; x < 5; x++)
            state[row + x] = moved[row + x] ^ (~moved[row + (x + 1) % 5] & moved[row + (x + 2) % 5]);
    state[0] ^= round_constant;
}

INLINE void keccak_800(uint *state)
{
    ROLLED for (uint round = 0; round < 21; round++)
        keccak_round_800(state, ROUND_CONSTANTS_800[round]);
    // The last round is outside the loop, so that the compiler drops the words that nobody reads.
    keccak_round_800(state, ROUND_CONSTANTS_800[21]);
}

// Draws a lane's registers from the KISS99 generator.
INLINE void fill_registers(uint *r, const uint *seed, uint lane)
{
    uint z = FNV1A(FNV_BASIS, seed[0]), w = FNV1A(z, seed[1]);
    uint shift = FNV1A(w, lane), congruent = FNV1A(shift, lane);
    UNROLLED for (uint i = 0; i < REGISTERS; i++) {
        z = 36969 * (z & 0xffff) + (z >> 16);
        w = 18000 * (w & 0xffff) + (w >> 16);
        shift ^= shift << 17;
        shift ^= shift >> 13;
        shift ^= shift << 5;
        congruent = 69069 * congruent + 1234567;
        r[i] = (((z << 16) + w) ^ congruent) + shift;
    }
}

// What STEPS is written in.
#define MULTIPLY_ADD(a, b) a = (a) * 33 + (b);
#define XOR_MULTIPLY(a, b) a = ((a) ^ (b)) * 33;
#define ROTATE_XOR(a, b, bits) a = rotate_right(a, bits) ^ (b);
#define L1(x) *(__local const uint *)(l1.own_copy + (x) % L1_WORDS * l1.stride)

typedef struct {
    __local const char *own_copy;
    uint stride;
} L1View;

// Runs one hash in the team, and returns this lane's part of it.
INLINE uint mix_lane(const uint *seed, L1View l1, Table table, PIECES, __local uint *board)
{
    uint lane = get_local_id(0) % LANES;
    uint r[REGISTERS];
    fill_registers(r, seed, lane);
    ROLLED for (uint round = 0; round < ROUNDS; round++) {
        uint picker = r[0];
        team_share(&picker, 1, round, LANES, board);
        uint row = modulo_rows(picker, table);
        // Unlike row_at, this counts quads in 32 bits. That reaches 64 GiB, and gains over 1%.
        uint quad = (row >> table.split_bits) * ITEM_QUADS + (lane ^ round) % LANES;
        uint4 item = load_once(piece_with(row, table, ALL_PIECES) + quad);
        STEPS
    }
    uint folded = FNV_BASIS;
    UNROLLED for (uint i = 0; i < REGISTERS; i++)
        folded = FNV1A(folded, r[i]);
    return folded;
}

// mix_team gives each member its mix hash. `state` has 8 words, and starts with the member's seed.
#if PARK

// The state and the mix hash wait in local memory, which leaves the registers to the rounds.
#define BOARD_WORDS 17
#define PARKED_STATE(item, word) ((volatile __local uint *)board + (1 + (word)) * GROUP_SIZE + (item))
#define PARKED_MIX(item, word) PARKED_STATE(item, 8 + (word))

INLINE void mix_team(uint *state, uint *mix, L1View l1, Table table, PIECES, __local uint *board)
{
    uint item = get_local_id(0), lane = item % LANES, leader = item - lane;
    UNROLLED for (uint word = 0; word < 8; word++) {
        *PARKED_STATE(item, word) = state[word];
        *PARKED_MIX(item, word) = 0;
    }
    team_barrier();
    ROLLED for (uint owner = 0; owner < LANES; owner++) {
        uint seed[2] = {*PARKED_STATE(leader + owner, 0), *PARKED_STATE(leader + owner, 1)};
        uint folded = mix_lane(seed, l1, table, ALL_PIECES, board);
        // Two lanes go into each word. The owner does the last multiplication.
        atomic_xor(PARKED_MIX(leader + owner, lane % 8), lane < 8 ? FNV1A(FNV_BASIS, folded) : folded);
    }
    team_barrier();
    UNROLLED for (uint word = 0; word < 8; word++) {
        state[word] = *PARKED_STATE(item, word);
        mix[word] = FNV1A(*PARKED_MIX(item, word), 0);
    }
}

#else

#define BOARD_WORDS 1

INLINE void mix_team(uint *state, uint *mix, L1View l1, Table table, PIECES, __local uint *board)
{
    ROLLED for (uint owner = 0; owner < LANES; owner++) {
        uint seed[2] = {state[0], state[1]};
        team_share(seed, 2, owner, LANES, board);
        uint folded = mix_lane(seed, l1, table, ALL_PIECES, board);
        UNROLLED for (uint word = 0; word < 8; word++) {
            uint low = folded, high = folded;
            team_share(&low, 1, word, LANES, board);
            team_share(&high, 1, word + 8, LANES, board);
            if (owner == get_local_id(0) % LANES)
                mix[word] = FNV1A(FNV1A(FNV_BASIS, low), high);
        }
    }
}

#endif

INLINE bool clears(uint8 header, ulong nonce, uint threshold, L1View l1, Table table, PIECES, __local uint *board)
{
    uint first[25] = {header.s0, header.s1, header.s2, header.s3, header.s4, header.s5, header.s6, header.s7,
                      (uint)nonce, (uint)(nonce >> 32), FIRST_PADDING};
    keccak_800(first);
#if IS_EARLY_REVISION
    uint crossed = swap_bytes(first[0]);
    first[0] = swap_bytes(first[1]);
    first[1] = crossed;
#endif

    uint mix[8] = {0};
    mix_team(first, mix, l1, table, ALL_PIECES, board);

#if IS_EARLY_REVISION
    uint last[25] = {header.s0, header.s1, header.s2, header.s3, header.s4, header.s5, header.s6, header.s7,
                     first[0], first[1], mix[0], mix[1], mix[2], mix[3], mix[4], mix[5], mix[6], mix[7]};
#else
    uint last[25] = {first[0], first[1], first[2], first[3], first[4], first[5], first[6], first[7],
                     mix[0], mix[1], mix[2], mix[3], mix[4], mix[5], mix[6], mix[7], LAST_PADDING};
#endif
    keccak_800(last);
    return swap_bytes(last[0]) <= threshold;
}

// A work-item may take several nonces, so that a group fills its L1 once for them all.
KERNEL void search(uint8 header, ulong first, uint count, uint threshold, volatile __global uint *results,
                   uint l1_stride, Table table, PIECES)
{
    // The copies are interleaved, so lanes that read different copies never want the same bank.
    __local uint l1[L1_WORDS * L1_COPIES];
    __local uint board[GROUP_SIZE * BOARD_WORDS];
    table.split_bits = SPLIT_BITS;
    for (uint i = get_local_id(0); i < L1_WORDS * L1_COPIES; i += GROUP_SIZE) {
        uint word = i / L1_COPIES, item_words = 4 * ITEM_QUADS;
        l1[i] = ((__global const uint *)row_at(word / item_words, ITEM_QUADS, table, ALL_PIECES))[word % item_words];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    L1View view = {(__local const char *)(l1 + get_local_id(0) % L1_COPIES), factor(4 * L1_COPIES, l1_stride)};

    // Surplus work-items go on with their group, because their teams need them.
    for (uint start = get_group_id(0) * GROUP_SIZE; start < count; start += get_global_size(0)) {
        uint offset = start + get_local_id(0);
        if (clears(header, first + offset, threshold, view, table, ALL_PIECES, board) && offset < count)
            report(results, offset);
    }
}

#endif
