// The walk that makes both a DAG node and a hash: a word of the mix picks a row of a table, the
// row is mixed in, and so on.
//
// With COOPERATE, a team of work-items shares each mix, a quad (16 bytes) each, so that a row is
// one memory transaction. A team takes several walks side by side, since each read of one walk has
// to wait for the last.

#define FNV(a, b) ((a) * 0x01000193u ^ (b))
#define NODE_QUADS 4
#define PAGE_QUADS 8
#ifndef COOPERATE
#define COOPERATE 0
#endif
#define TEAM(row_quads) (COOPERATE ? (row_quads) : 1)

// A table's rows are dealt out in turn among 2^split_bits buffers.
typedef struct {
    // Negated, which saves an instruction in each step.
    uint minus_rows;
    // 2^32 / rows, rounded down.
    uint reciprocal;
    uint split_bits;
} Table;

#define PIECES __global uint4 *piece0, __global uint4 *piece1, __global uint4 *piece2, __global uint4 *piece3
#define ALL_PIECES piece0, piece1, piece2, piece3

// The estimated quotient is at most one short.
INLINE uint modulo_rows(uint x, Table table)
{
    uint rest = x + mul_hi(x, table.reciprocal) * table.minus_rows;
    return min(rest, rest + table.minus_rows);
}

INLINE __global uint4 *piece_with(uint row, Table table, PIECES)
{
    uint piece = row & ((1u << table.split_bits) - 1);
    return piece & 2 ? (piece & 1 ? piece3 : piece2) : (piece & 1 ? piece1 : piece0);
}

INLINE __global uint4 *row_at(uint row, uint row_quads, Table table, PIECES)
{
    // In 64 bits, because a DAG is larger than 4 GiB.
    return piece_with(row, table, ALL_PIECES) + (ulong)(row >> table.split_bits) * row_quads;
}

// `mixes` holds this work-item's quads of each walk in turn. `board` has a word for each work-item.
INLINE void walk(uint4 *mixes, const uint *salts, uint walks, uint steps, uint row_quads,
                 Table table, PIECES, __local uint *board)
{
    const uint team = TEAM(row_quads), held = row_quads / team;
    uint member = get_local_id(0) % team;
    ROLLED for (uint first_step = 0; first_step < steps; first_step += 4) {
        uint quad = first_step / 4 % row_quads;
        UNROLLED for (uint word = 0; word < 4; word++) {
            uint rows[PAGE_QUADS];
            UNROLLED for (uint i = 0; i < walks; i++) {
                uint4 own = mixes[i * held + quad % held];
                uint picker = word == 0 ? own.x : word == 1 ? own.y : word == 2 ? own.z : own.w;
                rows[i] = modulo_rows(FNV((first_step + word) ^ salts[i], picker), table);
            }
            if (COOPERATE)
                team_share(rows, walks, quad, team, board);
            uint4 read[PAGE_QUADS];
            UNROLLED for (uint i = 0; i < walks * held; i++)
                read[i] = load_fixed(row_at(rows[i / held], row_quads, table, ALL_PIECES) + member + i % held);
            UNROLLED for (uint i = 0; i < walks * held; i++)
                mixes[i] = FNV(mixes[i], read[i]);
        }
    }
}
