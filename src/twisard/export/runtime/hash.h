/* ---- BLAKE2b with a digest of six bytes (RFC 7693), a byte at a time ---- */

typedef struct {
    uint64_t state[8], block[16];
    size_t length;
} twisard_hash;

TWISARD_DATA uint64_t twisard_hash_start[8] = {UINT64_C(0x6A09E667F3BCC908), UINT64_C(0xBB67AE8584CAA73B),
                                               UINT64_C(0x3C6EF372FE94F82B), UINT64_C(0xA54FF53A5F1D36F1),
                                               UINT64_C(0x510E527FADE682D1), UINT64_C(0x9B05688C2B3E6C1F),
                                               UINT64_C(0x1F83D9ABFB41BD6B), UINT64_C(0x5BE0CD19137E2179)};

/* The order in which each round reads the block's words: a hexadecimal digit for each, from the left. */
TWISARD_DATA uint64_t twisard_hash_orders[10] = {UINT64_C(0x0123456789ABCDEF), UINT64_C(0xEA489FD61C02B753),
                                                 UINT64_C(0xB8C052FDAE367194), UINT64_C(0x7931DCBE265A40F8),
                                                 UINT64_C(0x905724AFE1BC683D), UINT64_C(0x2C6A0B834D75FE19),
                                                 UINT64_C(0xC51FED4A0763928B), UINT64_C(0xDB7EC13950F4862A),
                                                 UINT64_C(0x6FE9B308C2D714A5), UINT64_C(0xA2847615FB9E3CD0)};

TWISARD_FUNCTION uint64_t twisard_rotate(uint64_t word, unsigned bits) {
    return word >> bits | word << (64 - bits);
}

TWISARD_FUNCTION void twisard_hash_block(twisard_hash *hash, int is_last) {
    uint64_t words[16];
    unsigned turn, step;
    memcpy(words, hash->state, sizeof hash->state);
    memcpy(words + 8, twisard_hash_start, sizeof twisard_hash_start);
    words[12] ^= hash->length;
    words[14] = is_last ? ~words[14] : words[14];
    for (turn = 0; turn < 12; turn++) {
        uint64_t order = twisard_hash_orders[turn % 10];
        for (step = 0; step < 16;
             step++, order <<= 4) { /* Two steps for each column, and then each diagonal. */
            const unsigned first = step / 2 % 4, slant = step / 8;
            uint64_t *a = words + first, *b = words + 4 + (first + slant) % 4;
            uint64_t *c = words + 8 + (first + 2 * slant) % 4, *d = words + 12 + (first + 3 * slant) % 4;
            *a += *b + hash->block[order >> 60];
            *d = twisard_rotate(*d ^ *a, step % 2 ? 16 : 32);
            *c += *d;
            *b = twisard_rotate(*b ^ *c, step % 2 ? 63 : 24);
        }
    }
    for (step = 0; step < 8; step++)
        hash->state[step] ^= words[step] ^ words[step + 8];
    memset(hash->block, 0, sizeof hash->block);
}

TWISARD_FUNCTION void twisard_hash_begin(twisard_hash *hash) {
    memset(hash, 0, sizeof *hash);
    memcpy(hash->state, twisard_hash_start, sizeof hash->state);
    hash->state[0] ^= UINT64_C(0x01010006); /* No key, no tree, and six bytes. */
}

TWISARD_FUNCTION void twisard_hash_byte(twisard_hash *hash, uint32_t byte) {
    if (hash->length && hash->length % 128 == 0)
        twisard_hash_block(hash, 0);
    hash->block[hash->length % 128 / 8] |= (uint64_t)(byte & 0xFF) << hash->length % 8 * 8;
    hash->length++;
}

TWISARD_FUNCTION double twisard_hash_end(twisard_hash *hash) {
    twisard_hash_block(hash, 1);
    return (double)(hash->state[0] & ((UINT64_C(1) << 48) - 1));
}
