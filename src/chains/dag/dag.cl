// Makes the DAG's nodes from the cache: a node for each work-item.

// The pages that the search reads at once. They stay together in one buffer.
#ifndef ROW_PAGES
#define ROW_PAGES 1
#endif
#define ROW_NODES (2 * ROW_PAGES)
#define NODE_TEAM TEAM(NODE_QUADS)
#define NODE_QUADS_HELD (NODE_QUADS / NODE_TEAM)

KERNEL void generate(uint first, uint count, uint parents, Table cache_table, __global uint4 *cache,
                     Table dag_table, PIECES)
{
    __local uint4 nodes[GROUP_SIZE][NODE_QUADS];
    __local uint board[GROUP_SIZE];
    uint item = get_local_id(0), member = item % NODE_TEAM, leader = item - member;
    uint index = first + get_global_id(0);
    // A constant here lets the compiler drop the choice among buffers.
    cache_table.split_bits = 0;

    ulong state[25];
    __global const ulong *start = (__global const ulong *)(cache + modulo_rows(index, cache_table) * NODE_QUADS);
    UNROLLED for (uint lane = 0; lane < 8; lane++)
        state[lane] = start[lane];
    state[0] ^= index;
    keccak(state, 8, KECCAK_512_RATE);
    write_quads(nodes[item], state, NODE_QUADS);
    team_barrier();

    uint4 mixes[NODE_QUADS];
    uint salts[NODE_TEAM];
    UNROLLED for (uint i = 0; i < NODE_TEAM; i++)
        salts[i] = index - member + i;
    UNROLLED for (uint i = 0; i < NODE_QUADS; i++)
        mixes[i] = nodes[leader + i / NODE_QUADS_HELD][member + i % NODE_QUADS_HELD];
    walk(mixes, salts, NODE_TEAM, parents, NODE_QUADS, cache_table, cache, cache, cache, cache, board);
    UNROLLED for (uint i = 0; i < NODE_QUADS; i++)
        nodes[leader + i / NODE_QUADS_HELD][member + i % NODE_QUADS_HELD] = mixes[i];
    team_barrier();

    read_quads(state, nodes[item], NODE_QUADS);
    keccak(state, 8, KECCAK_512_RATE);
    // Surplus work-items come this far because their teams need them.
    if (get_global_id(0) < count) {
        __global uint4 *node = row_at(index / ROW_NODES, ROW_NODES * NODE_QUADS, dag_table, ALL_PIECES)
            + index % ROW_NODES * NODE_QUADS;
        UNROLLED for (uint i = 0; i < NODE_QUADS; i++)
            node[i] = as_uint4((ulong2)(state[2 * i], state[2 * i + 1]));
    }
}
