/* ---- The RAMs: in how many each class has seen the row's address ----
 *
 * A RAM lists its keys in rising order. A key's leading bits choose a bucket, and a record holds its other
 * bits and then a class.
 */

/* Beyond the training range the cuts repeat, and each wire's further cells are hashed into the key. */
TWISARD_FUNCTION uint64_t twisard_continue(uint64_t key, size_t ram, const float *features,
                                           const int16_t *levels) {
    const double farthest = 1152921504606846976.0;
    size_t wire;
    for (wire = twisard_wire_starts[ram]; wire < twisard_wire_starts[ram + 1]; wire++) {
        const size_t feature = twisard_wire_features[wire];
        if (levels[feature] < 0 || levels[feature] > TWISARD_RESOLUTION) {
            const double level =
                twisard_lesser(twisard_greater(twisard_level(features, feature), -farthest), farthest);
            /* Division goes toward 0, so the two cells about the cut, which the key tells apart already, give
             * 0. */
            const int64_t past = (int64_t)level - twisard_wire_cuts[wire];
            const uint64_t cell = (uint64_t)((past + (past < 0)) / TWISARD_RESOLUTION);
            if (cell)
                key = twisard_mix(key + cell * (twisard_mix(wire + 1) | 1)) >> TWISARD_DROPPED_BITS
                                                                                   << TWISARD_DROPPED_BITS;
        }
    }
    return key;
}

/* A wire reads one bit: whether its feature's level reaches its cut. */
TWISARD_FUNCTION uint64_t twisard_key(size_t ram, const int16_t *levels) {
    const size_t end = twisard_wire_starts[ram + 1];
    uint64_t key = 0;
    size_t first;
    for (first = twisard_wire_starts[ram]; first < end; first += 64) {
        size_t wire = end - first < 64 ? end : first + 64;
        uint64_t bits = 0;
#define TWISARD_BIT(at) (uint64_t)(levels[twisard_wire_features[at]] >= twisard_wire_cuts[at])
        for (; wire >= first + 4; wire -= 4)
            bits = 16 * bits + 4 * (2 * TWISARD_BIT(wire - 1) + TWISARD_BIT(wire - 2)) +
                   (2 * TWISARD_BIT(wire - 3) + TWISARD_BIT(wire - 4));
        for (; wire > first; wire--)
            bits = 2 * bits + TWISARD_BIT(wire - 1);
        key = twisard_mix(key ^ bits);
    }
    return key >> TWISARD_DROPPED_BITS << TWISARD_DROPPED_BITS;
}

/* Fills hits, which has room for each class and, last, for the rows that were examples of what to reject. */
TWISARD_FUNCTION void twisard_match(const float *features, uint16_t *hits) {
    int16_t levels[TWISARD_N_FEATURES]; /* Any level outside the range is held just outside it. */
    uint64_t wanted[TWISARD_N_RAMS];
    uint32_t buckets[TWISARD_N_RAMS];
    size_t at, ram;
    int is_outside = 0;
    for (at = 0; at < TWISARD_N_FEATURES; at++) {
        levels[at] =
            (int16_t)twisard_lesser(TWISARD_RESOLUTION + 1, twisard_greater(-1, twisard_level(features, at)));
        is_outside |= levels[at] < 0 || levels[at] > TWISARD_RESOLUTION;
    }
    for (ram = 0; ram < TWISARD_N_RAMS; ram++) {
        const unsigned bits = twisard_bucket_bits[ram];
        uint64_t key = twisard_key(ram, levels);
        key = is_outside ? twisard_continue(key, ram, features, levels) : key;
        buckets[ram] = twisard_ram_buckets[ram] + (uint32_t)(key >> 1 >> (63 - bits));
        wanted[ram] = key << bits >> bits >> TWISARD_DROPPED_BITS;
    }
#if defined(__GNUC__) && !defined(__OPTIMIZE_SIZE__)
    for (ram = 0; ram < TWISARD_N_RAMS; ram++) /* So that all the RAMs' waits for memory overlap. */
        __builtin_prefetch(twisard_records + twisard_ram_records[ram] + twisard_buckets[buckets[ram]]);
#endif
    memset(hits, 0, (TWISARD_N_CLASSES + 1) * sizeof *hits);
    for (ram = 0; ram < TWISARD_N_RAMS; ram++)
        for (at = twisard_buckets[buckets[ram]]; at < twisard_buckets[buckets[ram] + 1]; at++) {
            const uint64_t record = twisard_records[twisard_ram_records[ram] + at];
            uint16_t *count = hits + (record & ((1U << TWISARD_CLASS_BITS) - 1));
            *count = (uint16_t)(*count + (record >> TWISARD_CLASS_BITS == wanted[ram]));
        }
#if TWISARD_SUSPECTS_CAP /* Addresses that only a detector's suspects have are listed again, under class 1. */
    hits[0] = (uint16_t)twisard_greater(hits[0] - hits[1], twisard_lesser(hits[0], TWISARD_SUSPECTS_CAP));
    hits[1] = 0;
#endif
}

/* What speaks for a row's best class. */
typedef struct {
    size_t nearest;
    double total, lead, confidence;
} twisard_evidence;
