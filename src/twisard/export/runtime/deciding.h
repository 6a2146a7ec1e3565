/* ---- The decision ---- */

/* How empty a row is. A vector is one cell, which weighs more than all the plain cells together. */
TWISARD_FUNCTION size_t twisard_gaps(const double *cells) {
    size_t at, cell = TWISARD_N_PLAIN_NUMBERS, gaps = 0;
    for (at = 0; at < TWISARD_N_CELLS; at++)
        gaps += isnan(cells[at]) && (at + 1 <= TWISARD_N_PLAIN_NUMBERS || at + 1 > TWISARD_N_NUMBERS);
    for (at = 0; at != TWISARD_N_VECTORS; cell += twisard_vector_lengths[at++])
        gaps += isnan(cells[cell]) ? TWISARD_N_PLAIN_NUMBERS + TWISARD_N_CATEGORIES + 1U : 0U;
    return gaps;
}

/* The share of known rows whose held-out score is at most as high. */
TWISARD_FUNCTION double twisard_p_value(double score) {
    size_t reached = 0, left = TWISARD_N_SCORES;
    while (left) {
        const size_t half = left - left / 2;
        reached += TWISARD_DOUBLE(twisard_scores, reached + half - 1) <= score ? half : 0;
        left -= half;
    }
    return TWISARD_DOUBLE(twisard_shares, reached);
}

TWISARD_FUNCTION twisard_answer twisard_decide(const double *numbers, const char *const *categories) {
    double cells[TWISARD_N_CELLS], channels[TWISARD_N_CHANNELS], penalty, score;
    float features[TWISARD_N_FEATURES];
    uint16_t hits[TWISARD_N_CLASSES + 1];
    twisard_evidence evidence;
    twisard_answer answer;
    size_t at;
    int has_gap = 0, is_matched = 0, is_ruled_out = 0;

    twisard_check_math();
    twisard_read(numbers, categories, cells);
    twisard_spread(cells, channels);
    for (at = 0; at < TWISARD_N_CELLS; at++)
        has_gap |= isnan(cells[at]) != 0;
    if (has_gap)
        twisard_fill(channels);
    twisard_view(channels, features);
    twisard_match(features, hits);
    evidence = twisard_weigh(features, hits);

    penalty = twisard_invariant_penalty(cells);
#if TWISARD_N_BINS
    penalty += twisard_marginal_penalty(cells, features);
#endif
#if TWISARD_N_COMPONENTS
    penalty += twisard_mahalanobis_penalty(cells);
#endif
#if TWISARD_N_CENTRES
    penalty += twisard_centre_penalty(features);
#endif
    /* A row is ruled out if it is past the outer bound, is too empty, or matches no class at all. */
    for (at = 0; at != TWISARD_N_NUMBERS; at++)
        is_ruled_out |= cells[at] < TWISARD_DOUBLE(twisard_bound_low, at) ||
                        cells[at] > TWISARD_DOUBLE(twisard_bound_high, at);
    for (at = 0; at < TWISARD_N_CLASSES; at++)
        is_matched |= hits[at];
    answer.is_empty = has_gap && twisard_gaps(cells) > TWISARD_MOST_GAPS;
    is_ruled_out |= !is_matched || answer.is_empty;

    score = evidence.total - (TWISARD_DOUBLE(twisard_offsets, evidence.nearest) + penalty) +
            TWISARD_LEAD_WEIGHT * twisard_lesser(evidence.lead, TWISARD_LEAD_CAP);
    answer.score = twisard_lesser(twisard_greater(score, TWISARD_LOWEST), TWISARD_HIGHEST) +
                   2 * TWISARD_LOWEST * is_ruled_out;
    answer.nearest = (int32_t)evidence.nearest;
    answer.p_value = is_ruled_out ? 0.0 : twisard_p_value(answer.score);
#if TWISARD_HAS_CLASS_RATES
    answer.known = (float)answer.score >= TWISARD_FLOAT(twisard_thresholds, evidence.nearest);
#else
    answer.known = answer.p_value > TWISARD_FALSE_REJECT_RATE;
#endif
    answer.confidence = evidence.confidence;
    answer.known &= !((float)answer.confidence < (float)TWISARD_LEAST_CONFIDENCE);
    return answer;
}

/* A plain x86-64 build has to call a library for each fmaf, so it gets a second copy for newer processors. */
#if defined(__GNUC__) && defined(__x86_64__) && !defined(_MSC_VER) && !defined(__FMA__) && \
    defined(__OPTIMIZE__) && !defined(__OPTIMIZE_SIZE__)
__attribute__((target("avx2,fma"), flatten, unused)) static twisard_answer
twisard_decide_fused(const double *numbers, const char *const *categories) {
    return twisard_decide(numbers, categories);
}
#define TWISARD_DECIDE \
    (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") ? twisard_decide_fused : twisard_decide)
#else
#define TWISARD_DECIDE twisard_decide
#endif

TWISARD_FUNCTION twisard_answer twisard_recognize(const double *numbers, const char *const *categories) {
    return TWISARD_DECIDE(numbers, categories);
}

#if defined(__clang__)
#pragma float_control(pop)
#elif defined(__GNUC__)
#pragma GCC pop_options
#endif
