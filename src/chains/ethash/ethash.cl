// The search. Each work-item does the Keccaks of its own nonce, and between them its team walks the
// DAG for all of its members, IN_FLIGHT at a time.

#define ACCESSES 64
#define PAGE_TEAM TEAM(PAGE_QUADS)
#define PAGE_QUADS_HELD (PAGE_QUADS / PAGE_TEAM)

// The input of the final Keccak: the seed and the mix hash.
typedef struct {
    uint4 seed[NODE_QUADS];
    union {
        uint words[8];
        uint4 quads[2];
    } mix_hash;
} Halfway;

INLINE bool clears(ulong4 header, ulong nonce, uint threshold, Table table, PIECES,
                   __local Halfway *hashes, __local uint *board)
{
    uint item = get_local_id(0), member = item % PAGE_TEAM;

    ulong state[25] = {header.x, header.y, header.z, header.w, nonce};
    keccak(state, 5, KECCAK_512_RATE);
    write_quads(hashes[item].seed, state, NODE_QUADS);
    team_barrier();

    ROLLED for (uint done = 0; done < PAGE_TEAM; done += IN_FLIGHT) {
        __local Halfway *walking = &hashes[item - member + done];
        uint4 mixes[IN_FLIGHT * PAGE_QUADS_HELD];
        uint salts[IN_FLIGHT];
        UNROLLED for (uint i = 0; i < IN_FLIGHT; i++)
            salts[i] = walking[i].seed[0].x;
        UNROLLED for (uint i = 0; i < IN_FLIGHT * PAGE_QUADS_HELD; i++)
            mixes[i] = walking[i / PAGE_QUADS_HELD].seed[(member + i % PAGE_QUADS_HELD) % NODE_QUADS];
        walk(mixes, salts, IN_FLIGHT, ACCESSES, PAGE_QUADS, table, ALL_PIECES, board);
        UNROLLED for (uint i = 0; i < IN_FLIGHT * PAGE_QUADS_HELD; i++)
            walking[i / PAGE_QUADS_HELD].mix_hash.words[member + i % PAGE_QUADS_HELD] =
                FNV(FNV(FNV(mixes[i].x, mixes[i].y), mixes[i].z), mixes[i].w);
    }
    team_barrier();

    read_quads(state, hashes[item].seed, NODE_QUADS);
    read_quads(state + 8, hashes[item].mix_hash.quads, 2);
    keccak(state, 12, KECCAK_256_RATE);
    return swap_bytes((uint)state[0]) <= threshold;
}

#define SEARCH_KERNEL(name, known_split_bits)                                                  \
    KERNEL void name(ulong4 header, ulong first, uint count, uint threshold,                   \
                     volatile __global uint *results, Table table, PIECES)                     \
    {                                                                                          \
        __local Halfway hashes[GROUP_SIZE];                                                    \
        __local uint board[GROUP_SIZE];                                                        \
        uint offset = get_global_id(0);                                                        \
        table.split_bits = known_split_bits;                                                   \
        if (clears(header, first + offset, threshold, table, ALL_PIECES, hashes, board)        \
            && offset < count)                                                                 \
            report(results, offset);                                                           \
    }

SEARCH_KERNEL(search_whole, 0)
SEARCH_KERNEL(search_split, 2)
