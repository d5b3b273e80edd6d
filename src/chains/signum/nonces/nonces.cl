// Makes nonces, one for each work-item, and turns them into a plot's rows.
//
// A nonce is a chain of digests, written from its end to its start. Each is the Shabal-256 of the
// 4 KiB after it. Memory holds quads (16 bytes), with the same quad of a group's nonces side by side.

#define DIGESTS 8192
#define WINDOW_BLOCKS 64
// After the digests come the seed and its padding, which end every message that reaches them, and
// then the key: the digest of the whole.
#define SEED_QUAD (2 * DIGESTS)
#define KEY_QUAD (SEED_QUAD + 4)
#define NONCE_QUADS (KEY_QUAD + 2)
// The offset of a nonce's quad from its first quad.
#define QUAD(number) ((number) * GROUP_SIZE)

__constant uint START[44] = {
    0x52f84552, 0xe54b7999, 0x2d8ee3ec, 0xb9645191, 0xe0078b86, 0xbb7c44c9, 0xd2b5c1ca, 0xb0d2eb8c,
    0x14ce5a45, 0x22af50dc, 0xeffdbc6b, 0xeb21b74a, 0xb555c6ee, 0x3e710596, 0xa72a652f, 0x9301515f,
    0xda28c1fa, 0x696fd868, 0x9cb6bf72, 0x0afe4002, 0xa6e03615, 0x5138c1d4, 0xbe216306, 0xb38b8890,
    0x3ea8b96b, 0x3299ace4, 0x30924dd4, 0x55cb34a5, 0xb405f031, 0xc4233eba, 0xb3733979, 0xc0dd9d55,
    0xc51c28ae, 0xa327b8e1, 0x56c56167, 0xed614433, 0x88b59d60, 0x60e2ceba, 0x758b4b8b, 0x83e82a7f,
    0xbc968828, 0xe6e00bf7, 0xba839e55, 0x9b491c60,
};

// The index of a nonce's first quad. It needs 64 bits, because a batch is larger than 4 GiB.
INLINE ulong first_quad(uint nonce)
{
    return (ulong)(nonce / GROUP_SIZE) * QUAD(NONCE_QUADS) + nonce % GROUP_SIZE;
}

// x times 3 or 5. The factor is not a literal, or each compiler would choose what suits the other's
// cards: NVIDIA has a multiplier that idles, and AMD shifts and adds in a quarter of the time.
INLINE uint times(uint x, uint three_or_five)
{
#if defined(VENDOR_NVIDIA)
    return x * three_or_five;
#else
    return (x << three_or_five / 2) + x;
#endif
}

INLINE void permute(uint *a, uint *b, const uint *c, const uint *m, uint counter, uint three, uint five)
{
    a[0] ^= counter;
    UNROLLED for (uint i = 0; i < 16; i++)
        b[i] = rotate_right(b[i], 15);
    UNROLLED for (uint step = 0; step < 48; step++) {
        uint i = step % 16, j = step % 12;
        uint mixed = xor3(a[j], times(rotate_right(a[(j + 11) % 12], 17), five), c[(24 - i) % 16]);
        uint others = xor_and_not(b[(i + 13) % 16], b[(i + 9) % 16], b[(i + 6) % 16]);
        a[j] = xor3(times(mixed, three), others, m[i]);
        b[i] = xnor3(rotate_right(b[i], 31), a[j], 0);
    }
    // Each word of a gains three of four words of c, so sum the four once and subtract one.
    UNROLLED for (uint j = 0; j < 4; j++) {
        uint all = c[j] + c[j + 4] + c[j + 8] + c[j + 12];
        UNROLLED for (uint k = (j + 1) % 4; k < 12; k += 4)
            a[k] += all - c[(k + 7) % 16];
    }
}

INLINE void read_block(uint *m, __global const uint4 *block)
{
    UNROLLED for (uint i = 0; i < 4; i++) {
        uint4 quad = load_streaming(block + QUAD(i));
        m[4 * i] = quad.x, m[4 * i + 1] = quad.y, m[4 * i + 2] = quad.z, m[4 * i + 3] = quad.w;
    }
}

// Hashes `blocks` full blocks, and then the next as the last: or bare padding, after a full window.
INLINE void shabal(__global uint4 *digest, __global const uint4 *message, uint blocks, uint three, uint five)
{
    uint a[12], b[16], c[16], m[16];
    UNROLLED for (uint i = 0; i < 16; i++) {
        a[i % 12] = START[i % 12];
        b[i] = START[12 + i];
        c[i] = START[28 + i];
    }
    read_block(m, message);
    UNROLLED_TWICE for (uint block = 1; block <= blocks; block++) {
        message += QUAD(4);
        // Prefetch the next block. Neighbours share cache lines, so each of four asks for another quad.
        expect_read(message + QUAD(4 + get_local_id(0) % 4));
        UNROLLED for (uint i = 0; i < 16; i++)
            b[i] += m[i];
        permute(a, b, c, m, block, three, five);
        UNROLLED for (uint i = 0; i < 16; i++) {
            uint swapped = b[i];
            b[i] = c[i] - m[i];
            c[i] = swapped;
        }
        read_block(m, message);
    }
    UNROLLED for (uint i = 0; i < 16; i++) {
        if (blocks == WINDOW_BLOCKS)
            m[i] = i == 0 ? 0x80 : 0;
        b[i] += m[i];
    }
    ROLLED for (uint turn = 0; turn < 4; turn++) {
        permute(a, b, c, m, blocks + 1, three, five);
        UNROLLED for (uint i = 0; i < 16; i++) {
            uint swapped = b[i];
            b[i] = c[i];
            c[i] = swapped;
        }
    }
    digest[0] = (uint4)(c[8], c[9], c[10], c[11]);
    digest[QUAD(1)] = (uint4)(c[12], c[13], c[14], c[15]);
}

// Makes the digests from `first` up to `end`. The one numbered DIGESTS is the key.
KERNEL void make_digests(ulong account, ulong first_nonce, uint count, uint first, uint end,
                         uint three, uint five, __global uint4 *nonces)
{
    if (get_global_id(0) >= count)
        return;
    __global uint4 *own = nonces + first_quad(get_global_id(0));
    if (first == 0) {
        ulong number = first_nonce + get_global_id(0);
        own[QUAD(SEED_QUAD)] = (uint4)(swap_bytes(account >> 32), swap_bytes(account),
                                       swap_bytes(number >> 32), swap_bytes(number));
        own[QUAD(SEED_QUAD + 1)] = (uint4)(0x80, 0, 0, 0);
        own[QUAD(SEED_QUAD + 2)] = own[QUAD(SEED_QUAD + 3)] = 0;
    }
    ROLLED for (uint made = first; made < end; made++) {
        uint start = SEED_QUAD - 2 * made;
        uint place = made < DIGESTS ? start - 2 : KEY_QUAD;
        uint blocks = made < DIGESTS ? min(made / 2, (uint)WINDOW_BLOCKS) : DIGESTS / 2;
        shabal(own + QUAD(place), own + QUAD(start), blocks, three, five);
    }
}

// A work-item for each quad of the `count` scoops in each of `row_count` rows.
KERNEL void make_rows(uint count, uint first_row, uint row_count, uint is_poc2,
                      __global const uint4 *nonces, __global uint4 *rows)
{
    uint quad = get_global_id(0) % 4, scoop = get_global_id(0) / 4;
    if (scoop >= row_count * count)
        return;
    uint row = first_row + scoop / count;
    uint source = 4 * (is_poc2 && quad >= 2 ? DIGESTS / 2 - 1 - row : row) + quad;
    __global const uint4 *own = nonces + first_quad(scoop % count);
    rows[get_global_id(0)] = own[QUAD(source)] ^ own[QUAD(KEY_QUAD + quad % 2)];
}
