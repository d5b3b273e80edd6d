// The two PBKDF2-HMAC-SHA256 steps around scrypt's mixing. Both have the header as their password.
// Their SHA-256 must be inlined: as a function call, it costs a sixth of the rate.

// What the host precomputes for each header. `Head` in pbkdf2.rs has the same layout.
typedef struct {
    uint midstate[8];
    uint words[19];  // all but the nonce, big-endian
} Head;

// The inner and outer SHA-256 states, after absorbing the padded key.
typedef struct {
    uint inner[8], outer[8];
} Hmac;

INLINE void copy_state(uint *to, const uint *from)
{
    UNROLLED for (int i = 0; i < 8; i++)
        to[i] = from[i];
}

// The password is longer than a block, so the key is its hash.
INLINE void hmac_start(Hmac *hmac, const Head *head, uint nonce, uint one)
{
    uint key[8];
    uint tail[16] = { head->words[16], head->words[17], head->words[18], nonce, SHA256_PAD, [15] = 640 };
    copy_state(key, head->midstate);
    sha256_compress(key, tail, one);

    uint inner_pad[16], outer_pad[16];
    UNROLLED for (int i = 0; i < 16; i++) {
        inner_pad[i] = (i < 8 ? key[i % 8] : 0) ^ 0x36363636;
        outer_pad[i] = (i < 8 ? key[i % 8] : 0) ^ 0x5c5c5c5c;
    }
    UNROLLED for (int i = 0; i < 8; i++)
        hmac->inner[i] = hmac->outer[i] = SHA256_IV[i];
    sha256_compress(hmac->inner, inner_pad, one);
    sha256_compress(hmac->outer, outer_pad, one);
}

// Turns the inner digest into the HMAC.
INLINE void hmac_finish(const Hmac *hmac, uint *digest, uint one)
{
    uint block[16] = { [8] = SHA256_PAD, [15] = 768 };
    copy_state(block, digest);
    copy_state(digest, hmac->outer);
    sha256_compress(digest, block, one);
}

// Stretches the header to the 32 words that are mixed.
INLINE void pbkdf2_expand(uint *x, const Head *head, uint nonce, uint one)
{
    Hmac hmac;
    hmac_start(&hmac, head, nonce, one);
    uint block[16];
    UNROLLED for (int i = 0; i < 16; i++)
        block[i] = head->words[i];
    sha256_compress(hmac.inner, block, one);

    UNROLLED for (uint part = 0; part < 4; part++) {
        uint digest[8];
        uint tail[16] = { head->words[16], head->words[17], head->words[18], nonce, part + 1, SHA256_PAD, [15] = 1184 };
        copy_state(digest, hmac.inner);
        sha256_compress(digest, tail, one);
        hmac_finish(&hmac, digest, one);
        UNROLLED for (int i = 0; i < 8; i++)
            x[8 * part + i] = swap_bytes(digest[i]);
    }
}

// The top word of the hash, from the mixed words. Keying again is cheaper than sixteen registers
// held through the mixing.
INLINE uint pbkdf2_top_word(const uint *x, const Head *head, uint nonce, uint one)
{
    Hmac hmac;
    hmac_start(&hmac, head, nonce, one);
    UNROLLED for (int part = 0; part < 2; part++) {
        uint block[16];
        UNROLLED for (int i = 0; i < 16; i++)
            block[i] = swap_bytes(x[16 * part + i]);
        sha256_compress(hmac.inner, block, one);
    }
    uint tail[16] = { 1, SHA256_PAD, [15] = 1568 };
    sha256_compress(hmac.inner, tail, one);
    hmac_finish(&hmac, hmac.inner, one);
    return swap_bytes(hmac.inner[7]);
}
