// SHA-256d of an 80-byte header, as far as the hash's top word. Both blocks are mostly padding, so
// the first words of each schedule are written out without their zero terms.

// What the host precomputes for each header. `Head` in head.rs has the same layout.
typedef struct {
    uint midstate[8];
    uint state[8];  // after round 3, had the nonce been zero
    uint tail[3];   // message words 0 to 2
    uint w16, w17;
    uint w18_part, w19_part, w31_part, w32_part;  // the terms that no nonce touches
} Head;

#define SIGMA0_OF_640 0x00a00055u
#define SIGMA0_OF_256 0x00400022u
#define SIGMA1_OF_256 0x00a00000u
#define SIGMA0_OF_PAD 0x11002000u

// Round i, for a word that is the same for all nonces, and for one that is not.
// Round constants get a plain addition: `add`'s multiplication is slower for them.
#define FIXED_ROUND(i, word) sha256_round(s, s[7] + (SHA256_K[i] + (word)), one)
#define ROUND(i) sha256_round(s, add(w[i], s[7] + SHA256_K[i], one), one)
#define ADD(a, b) add(a, b, one)

// Finishes SHA-256 of the header. `nonce` is message word 3.
INLINE void first_hash(uint *digest, const Head *head, uint nonce, uint one)
{
    uint s[8], w[64];
    UNROLLED for (int i = 0; i < 8; i++)
        s[i] = head->state[i];
    s[0] += nonce;
    s[4] += nonce;

    FIXED_ROUND(4, SHA256_PAD);
    UNROLLED for (int i = 5; i < 15; i++)
        FIXED_ROUND(i, 0);
    FIXED_ROUND(15, 640);
    FIXED_ROUND(16, head->w16);
    FIXED_ROUND(17, head->w17);

    w[18] = ADD(sigma0(nonce), head->w18_part);
    w[19] = nonce + head->w19_part;
    w[20] = sigma1(w[18]) + SHA256_PAD;
    w[21] = sigma1(w[19]);
    w[22] = sigma1(w[20]) + 640;
    w[23] = sigma1(w[21]) + head->w16;
    w[24] = sigma1(w[22]) + head->w17;
    UNROLLED for (int i = 25; i < 30; i++)
        w[i] = ADD(sigma1(w[i - 2]), w[i - 7]);
    w[30] = ADD(sigma1(w[28]), w[23] + SIGMA0_OF_640);
    w[31] = ADD(sigma1(w[29]), w[24] + head->w31_part);
    w[32] = ADD(sigma1(w[30]), w[25] + head->w32_part);
    w[33] = ADD(sigma1(w[31]), ADD(sigma0(w[18]), w[26] + head->w17));

    UNROLLED for (int i = 18; i < 64; i++) {
        if (i > 33)
            w[i] = sha256_expand(w, i, one);
        ROUND(i);
    }
    UNROLLED for (int i = 0; i < 8; i++)
        digest[i] = ADD(s[i], head->midstate[i]);
}

INLINE uint sha256d_top_word(const Head *head, uint nonce, uint one)
{
    uint w[61];
    first_hash(w, head, swap_bytes(nonce), one);

    // Round 0 from the initial state only adds word 0 to two constants.
    uint s[8] = {
        w[0] + 0xfc08884du, SHA256_IV[0], SHA256_IV[1], SHA256_IV[2],
        w[0] + 0x98c7e2a2u, SHA256_IV[4], SHA256_IV[5], SHA256_IV[6],
    };
    UNROLLED for (int i = 1; i < 4; i++)
        FIXED_ROUND(i, w[i]);
    UNROLLED for (int i = 4; i < 8; i++)
        ROUND(i);
    FIXED_ROUND(8, SHA256_PAD);
    UNROLLED for (int i = 9; i < 15; i++)
        FIXED_ROUND(i, 0);
    FIXED_ROUND(15, 256);

    w[16] = ADD(sigma0(w[1]), w[0]);
    w[17] = ADD(sigma0(w[2]), w[1] + SIGMA1_OF_256);
    UNROLLED for (int i = 18; i < 22; i++)
        w[i] = ADD(sigma1(w[i - 2]), ADD(sigma0(w[i - 15]), w[i - 16]));
    w[22] = ADD(sigma1(w[20]), ADD(sigma0(w[7]), w[6] + 256));
    w[23] = ADD(sigma1(w[21]), ADD(w[16], w[7] + SIGMA0_OF_PAD));
    w[24] = ADD(sigma1(w[22]), w[17] + SHA256_PAD);
    UNROLLED for (int i = 25; i < 30; i++)
        w[i] = ADD(sigma1(w[i - 2]), w[i - 7]);
    w[30] = ADD(sigma1(w[28]), w[23] + SIGMA0_OF_256);
    w[31] = ADD(sigma1(w[29]), ADD(sigma0(w[16]), w[24] + 256));

    // The digest's last word is the e of round 60, which the last three rounds only move along.
    UNROLLED for (int i = 16; i <= 60; i++) {
        if (i > 31)
            w[i] = sha256_expand(w, i, one);
        ROUND(i);
    }
    return swap_bytes(s[4] + SHA256_IV[7]);
}

SCAN_KERNEL(sha256d, Head, sha256d_top_word)
