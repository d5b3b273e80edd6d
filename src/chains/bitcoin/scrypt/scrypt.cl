// scrypt with N = 1024, r = 1, p = 1. A work-item mixes one hash, and memory sets the pace: each
// hash writes 1024 rows of 128 bytes and reads 1024 at random.
//
// So that a row moves as one transaction, it goes through local memory, and a team of eight
// work-items carries 16 bytes of it each. With LOOKUP_GAP above 1, only every so many rows are
// stored, and the others are mixed again when they are needed. With enough memory, storing
// every row is faster than any gap, even one for only some of the hashes.

#define ROWS 1024
#define PARTS 8
#define TEAMS (GROUP_SIZE / PARTS)

// A row for each work-item. The spare column avoids local-memory bank conflicts.
typedef struct {
    uint4 parts[GROUP_SIZE][PARTS + 1];
    uint wanted_row[GROUP_SIZE];
} Tile;

#define QUARTER_ROUND(a, b, c, d)                                                              \
    x[b] ^= rotate_right(x[a] + x[d], 32 - 7);                                                 \
    x[c] ^= rotate_right(x[b] + x[a], 32 - 9);                                                 \
    x[d] ^= rotate_right(x[c] + x[b], 32 - 13);                                                \
    x[a] ^= rotate_right(x[d] + x[c], 32 - 18)

// block = Salsa20/8(block ^ other)
INLINE void salsa(uint *block, const uint *other)
{
    uint x[16];
    UNROLLED for (int i = 0; i < 16; i++)
        x[i] = block[i] ^= other[i];
    UNROLLED for (int round = 0; round < 8; round += 2) {
        QUARTER_ROUND(0, 4, 8, 12);
        QUARTER_ROUND(5, 9, 13, 1);
        QUARTER_ROUND(10, 14, 2, 6);
        QUARTER_ROUND(15, 3, 7, 11);
        QUARTER_ROUND(0, 1, 2, 3);
        QUARTER_ROUND(5, 6, 7, 4);
        QUARTER_ROUND(10, 11, 8, 9);
        QUARTER_ROUND(15, 12, 13, 14);
    }
    UNROLLED for (int i = 0; i < 16; i++)
        block[i] += x[i];
}

INLINE void mix_row(uint *x)
{
    salsa(x, x + 16);
    salsa(x + 16, x);
}

// A work-item reads back only the parts that it wrote itself, so global memory needs no fence.
INLINE void store_row(__global uint4 *scratch, __local Tile *tile, uint row, const uint *x)
{
    uint item = get_local_id(0), part = item % PARTS;
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLLED for (int i = 0; i < PARTS; i++)
        tile->parts[item][i] = (uint4)(x[4 * i], x[4 * i + 1], x[4 * i + 2], x[4 * i + 3]);
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLLED for (int turn = 0; turn < PARTS; turn++) {
        uint owner = turn * TEAMS + item / PARTS;
        scratch[(row * GROUP_SIZE + owner) * PARTS + part] = tile->parts[owner][part];
    }
}

INLINE void load_row(__global const uint4 *scratch, __local Tile *tile, uint row, uint *x)
{
    uint item = get_local_id(0), part = item % PARTS;
    tile->wanted_row[item] = row;
    barrier(CLK_LOCAL_MEM_FENCE);
    // Issue all eight reads before waiting for the first.
    uint4 carried[PARTS];
    UNROLLED for (int turn = 0; turn < PARTS; turn++) {
        uint owner = turn * TEAMS + item / PARTS;
        carried[turn] = scratch[(tile->wanted_row[owner] * GROUP_SIZE + owner) * PARTS + part];
    }
    UNROLLED for (int turn = 0; turn < PARTS; turn++)
        tile->parts[turn * TEAMS + item / PARTS][part] = carried[turn];
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLLED for (int i = 0; i < PARTS; i++) {
        uint4 words = tile->parts[item][i];
        x[4 * i] = words.x, x[4 * i + 1] = words.y, x[4 * i + 2] = words.z, x[4 * i + 3] = words.w;
    }
}

// Drivers limit the size of a buffer, so the scratch comes in up to four pieces.
// Surplus work-items in the last group run too: the others need them to carry rows.
KERNEL void scrypt(Head head, uint first, uint count, uint threshold, uint one,
                   __global uint *results, uint groups_per_piece, __global uint4 *piece0,
                   __global uint4 *piece1, __global uint4 *piece2, __global uint4 *piece3)
{
    __local Tile tile;
    uint piece = get_group_id(0) / groups_per_piece;
    __global uint4 *scratch = piece == 0 ? piece0 : piece == 1 ? piece1 : piece == 2 ? piece2 : piece3;
    scratch += (size_t)(get_group_id(0) % groups_per_piece) * (ROWS / LOOKUP_GAP * GROUP_SIZE * PARTS);

    uint offset = get_global_id(0), nonce = swap_bytes(first + offset), x[32];
    pbkdf2_expand(x, &head, nonce, one);

    ROLLED for (uint row = 0; row < ROWS / LOOKUP_GAP; row++) {
        store_row(scratch, &tile, row, x);
        ROLLED for (uint step = 0; step < LOOKUP_GAP; step++)
            mix_row(x);
    }
    ROLLED for (uint round = 0; round < ROWS; round++) {
        uint row = x[16] % ROWS, earlier[32];
        load_row(scratch, &tile, row / LOOKUP_GAP, earlier);
        ROLLED for (uint step = 0; step < row % LOOKUP_GAP; step++)
            mix_row(earlier);
        UNROLLED for (int i = 0; i < 32; i++)
            x[i] ^= earlier[i];
        mix_row(x);
    }

    if (pbkdf2_top_word(x, &head, nonce, one) <= threshold && offset < count)
        report(results, offset);
}
