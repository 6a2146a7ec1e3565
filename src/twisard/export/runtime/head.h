/* ---- The head: closeness to landmarks, and ridge regression on the similarity to them ---- */

TWISARD_FUNCTION float twisard_similarity(float squared_distance) {
    float alike = 1.0f / (1.0f + squared_distance * ((float)TWISARD_SHARPNESS / 8.0f));
    alike *= alike;
    alike *= alike;
    return alike * alike;
}

/* Adds products to 32 running sums, each in turn. */
#define TWISARD_ADD_PRODUCTS(sums, count, left, right)                          \
    do {                                                                        \
        size_t run, term;                                                       \
        for (run = 0; run + 32 <= (count); run += 32)                           \
            for (term = run; term < run + 32; term++)                           \
                sums[term - run] = TWISARD_FMAF(left, right, sums[term - run]); \
        for (term = run; term < run + (count) % 32; term++)                     \
            sums[term - run] = TWISARD_FMAF(left, right, sums[term - run]);     \
    } while (0)

TWISARD_FUNCTION float twisard_total(const float *sums) {
    float total = 0.0f;
    size_t at;
    for (at = 0; at < 32; at += 4)
        total += (sums[at] + sums[at + 1]) + (sums[at + 2] + sums[at + 3]);
    return total;
}

/* Minus the logarithm of the distance to a class's nearest landmark. */
TWISARD_FUNCTION double twisard_closeness(const float *distances, size_t number) {
    int32_t least = 0x7F000000, bits; /* Floats that are not negative have the order of their bits. */
    size_t at;
    float distance;
    for (at = twisard_landmark_starts[number]; at < twisard_landmark_starts[number + 1]; at++) {
        memcpy(&bits, distances + at, sizeof bits);
        least = bits < least ? bits : least;
    }
    memcpy(&distance, &least, sizeof distance);
    return -twisard_log2p((double)distance / TWISARD_NEAR);
}

#if TWISARD_N_CANDIDATES
TWISARD_FUNCTION double twisard_regress(const float *similarities, const float *slopes, size_t number) {
    const size_t first = number * (TWISARD_N_LANDMARKS + TWISARD_N_DIRECTIONS);
    float sums[32] = {0};
    TWISARD_ADD_PRODUCTS(sums, TWISARD_N_LANDMARKS, similarities[term],
                         TWISARD_FLOAT(twisard_weights, first + term));
    TWISARD_ADD_PRODUCTS(sums, TWISARD_N_DIRECTIONS, slopes[term],
                         TWISARD_FLOAT(twisard_weights, first + TWISARD_N_LANDMARKS + term));
    return (double)twisard_total(sums);
}
#endif

/* Fills each class's closeness, and the regression of the few classes that match best and lie closest. */
TWISARD_FUNCTION void twisard_head(const float *features, const uint16_t *hits, double *closeness,
                                   double *regression) {
    float point[TWISARD_N_DIRECTIONS], terms[TWISARD_N_LANDMARKS], sums[32] = {0}, norm;
    size_t at;
    TWISARD_MAP(twisard_metric, twisard_metric_bias, features, TWISARD_N_CHANNELS, point,
                TWISARD_N_DIRECTIONS);
    TWISARD_MAP(twisard_landmarks, twisard_landmarks_bias, point, TWISARD_N_DIRECTIONS, terms,
                TWISARD_N_LANDMARKS);
    TWISARD_ADD_PRODUCTS(sums, TWISARD_N_DIRECTIONS, point[term], point[term]);
    norm = twisard_total(sums);
    for (at = 0; at < TWISARD_N_LANDMARKS; at++)
        terms[at] = fabsf(terms[at] + norm);
    for (at = 0; at <= TWISARD_N_CLASSES; at++)
        closeness[at] = twisard_closeness(terms, at);
#if TWISARD_N_CANDIDATES
    {
        const float fading = twisard_similarity(norm) * sqrtf(2.0f * (float)TWISARD_SHARPNESS);
        double support[TWISARD_N_CLASSES];
        size_t turn;
        for (at = 0; at < TWISARD_N_CLASSES; at++) {
            support[at] = TWISARD_DOUBLE(twisard_score_weights, 0) * hits[at] +
                          TWISARD_DOUBLE(twisard_score_weights, 1) * closeness[at];
            regression[at] = TWISARD_HAS_PROBABILITIES ? 0.0 : -HUGE_VAL;
        }
        for (at = 0; at < TWISARD_N_LANDMARKS; at++)
            terms[at] = twisard_similarity(terms[at]);
        for (at = 0; at < TWISARD_N_DIRECTIONS; at++)
            point[at] *= fading;
        for (turn = 0; turn < TWISARD_N_CANDIDATES; turn++) {
            at = twisard_first_highest(support);
            support[at] = -HUGE_VAL;
            regression[at] = twisard_lesser(twisard_regress(terms, point, at), 1.0);
        }
    }
#else
    (void)hits, (void)regression;
#endif
}
