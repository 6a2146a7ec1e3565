/* ---- The forest, and the layer that combines a classifier's terms ---- */

#if TWISARD_N_TREES
/* A leaf holds a class in place of a channel, and that class's share of its rows in place of a threshold. */
TWISARD_FUNCTION void twisard_vote(const float *features, double *votes) {
    size_t tree;
    for (tree = 0; tree < TWISARD_N_TREES; tree++) {
        size_t node = twisard_tree_roots[tree];
        while (twisard_tree_children[node])
            node += (size_t)twisard_tree_children[node] +
                    (features[twisard_tree_channels[node]] > TWISARD_FLOAT(twisard_tree_values, node));
        votes[twisard_tree_channels[node]] += 1.0 / TWISARD_N_TREES * TWISARD_DOUBLE(twisard_tree_values, node);
    }
}
#endif

/* Two to a power from -60 to 0, to one part in 200,000. */
TWISARD_FUNCTION double twisard_exp2(double power) {
    const int whole = (int)power - (power < (int)power);
    const double part = power - whole;
    const uint64_t bits = (uint64_t)(whole + 1023) << 52;
    double scale;
    memcpy(&scale, &bits, sizeof scale);
    return (1.0 + part * (0.69304401 + part * (0.24128269 + part * (0.05224090 + part * 0.01342655)))) * scale;
}

/* The logits choose the class and give its probability. The score is another sum of the same terms. */
TWISARD_FUNCTION twisard_evidence twisard_weigh(const float *features, const uint16_t *hits) {
    double closeness[TWISARD_N_CLASSES + 1] = {0}, regression[TWISARD_N_CLASSES] = {0};
    double votes[TWISARD_N_CLASSES + 1] = {0}, logits[TWISARD_N_CLASSES], odds = 0.0, support;
    twisard_evidence evidence = {0, 0.0, 0.0, 0.0};
    size_t at, best;
    (void)features;
#if TWISARD_N_LANDMARKS
    twisard_head(features, hits, closeness, regression);
#endif
#if TWISARD_N_TREES
    twisard_vote(features, votes);
#endif
#define TWISARD_SUPPORT(weights, at) \
    (TWISARD_DOUBLE(weights, 0) * hits[at] + TWISARD_DOUBLE(weights, 1) * closeness[at])
#define TWISARD_SUM(weights, at)                                                  \
    (TWISARD_SUPPORT(weights, at) + TWISARD_DOUBLE(weights, 2) * regression[at] + \
     TWISARD_DOUBLE(weights, 3) * votes[at])
    for (at = 0; at < TWISARD_N_CLASSES; at++)
        logits[at] = TWISARD_SUM(twisard_logit_weights, at) + TWISARD_DOUBLE(twisard_class_biases, at);
    evidence.nearest = best = twisard_first_highest(logits);
    for (at = 0; at < TWISARD_N_CLASSES; at++)
        odds += twisard_exp2(twisard_greater(TWISARD_LOWEST_LOGIT, logits[at] - logits[best]));
    evidence.confidence = TWISARD_HAS_PROBABILITIES ? 1.0 / odds : (double)NAN;
    evidence.total =
        TWISARD_SUM(twisard_score_weights, best) - TWISARD_CONFIDENCE_WEIGHT * twisard_log2p(odds - 1.0);
    if (TWISARD_HAS_RIVAL) { /* The examples of what to reject, which may be too few for a landmark. */
        at = TWISARD_RIVAL_HAS_LANDMARK ? TWISARD_N_CLASSES : best;
        support = TWISARD_SUPPORT(twisard_score_weights, best) -
                  TWISARD_DOUBLE(twisard_score_weights, 0) * hits[TWISARD_N_CLASSES];
        evidence.lead = twisard_lesser(support - TWISARD_DOUBLE(twisard_score_weights, 1) * closeness[at], 0.0);
    }
    return evidence;
}
