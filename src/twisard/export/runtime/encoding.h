/* ---- A row to its cells, channels, features and levels ---- */

/* The numbers and then the categories' codes, with a gap for each value that the model has no use for. */
TWISARD_FUNCTION void twisard_read(const double *numbers, const char *const *categories, double *cells) {
    size_t cell;
    (void)numbers, (void)categories;
#if TWISARD_N_NUMBERS
    for (cell = 0; cell < TWISARD_N_NUMBERS; cell++)
        if (!isinf(cells[cell] = numbers[cell]))
            continue;
        else
            cells[cell] = twisard_infinity_is_gap[cell] ? (double)NAN : copysign(TWISARD_FAR, numbers[cell]);
#endif
#if TWISARD_N_CATEGORIES
    for (cell = 0; cell < TWISARD_N_CATEGORIES; cell++)
        cells[TWISARD_N_NUMBERS + cell] = twisard_code(categories[cell], cell);
#endif
#if TWISARD_N_MOVING
    for (cell = 0; cell < TWISARD_N_MOVING;
         cell++) { /* A column that moves on has ranges of usable values. */
        double *value = cells + twisard_moving[cell];
        size_t at = twisard_usable_starts[cell];
        while (at < twisard_usable_starts[cell + 1] && !(TWISARD_DOUBLE(twisard_usable, at) <= *value &&
                                                         *value <= TWISARD_DOUBLE(twisard_usable, at + 1)))
            at += 2;
        *value = at < twisard_usable_starts[cell + 1] ? *value : (double)NAN;
    }
#endif
}

/* The numbers, then random numbers drawn from each category's code, then flags for gaps that tell. */
TWISARD_FUNCTION void twisard_spread(const double *cells, double *channels) {
    size_t at, channel = TWISARD_N_NUMBERS;
    memcpy(channels, cells, TWISARD_N_NUMBERS * sizeof *cells);
#if TWISARD_N_CATEGORIES
    for (at = 0; at < TWISARD_N_CATEGORIES; at++) {
        const double code = cells[TWISARD_N_NUMBERS + at];
        const uint64_t seed = twisard_mix(twisard_bits(code) + twisard_category_seeds[at]);
        for (; channel < TWISARD_N_NUMBERS + (at + 1) * TWISARD_CATEGORY_CHANNELS; channel++)
            channels[channel] =
                isnan(code) ? code : (double)(int32_t)(twisard_mix(seed + channel) >> 40) / 16777216.0;
    }
#endif
    for (at = 0; channel < TWISARD_N_CHANNELS; at++)
        channels[channel++] = isnan(cells[twisard_flagged[at]]) ? 1.0 : 0.0;
}

/* Fills the gaps from the nearest centroid, which is a mean of some training rows. */
TWISARD_FUNCTION void twisard_fill(double *channels) {
    size_t centroid, channel, nearest = 0;
    double least = HUGE_VAL;
    for (centroid = 0; centroid < TWISARD_N_CENTROIDS * TWISARD_N_CHANNELS; centroid += TWISARD_N_CHANNELS) {
        double distance = 0.0;
        for (channel = 0; channel < TWISARD_N_CHANNELS; channel++)
            if (!isnan(channels[channel]) && twisard_distance_weights[channel] > 0) {
                double gap = fabs(channels[channel] - TWISARD_DOUBLE(twisard_centroids, centroid + channel));
                gap = twisard_lesser(gap * TWISARD_DOUBLE(twisard_distance_weights, channel), 4.0);
                distance += gap * gap;
            }
        if (distance < least)
            least = distance, nearest = centroid;
    }
    for (channel = 0; channel < TWISARD_N_CHANNELS; channel++)
        if (isnan(channels[channel]))
            channels[channel] = TWISARD_DOUBLE(twisard_centroids, nearest + channel);
}

/* The channels with their training range from 0 to 1 and long tails drawn in, and then linear mixtures of
 * those. */
TWISARD_FUNCTION void twisard_view(const double *channels, float *features) {
    size_t at;
    for (at = 0; at < TWISARD_N_CHANNELS; at++) {
        const double inside = twisard_lesser(TWISARD_DOUBLE(twisard_high, at),
                                             twisard_greater(TWISARD_DOUBLE(twisard_low, at), channels[at]));
        const double offset = inside - TWISARD_DOUBLE(twisard_pivot, at), excess = channels[at] - inside;
        const double bent = copysign(twisard_log2p(fabs(offset) * TWISARD_DOUBLE(twisard_bend, at)), offset);
        const double further =
            copysign(twisard_log2p(fabs(excess) * TWISARD_DOUBLE(twisard_beyond, at)), excess);
        features[at] = (float)(bent * TWISARD_DOUBLE(twisard_gain, at) + TWISARD_DOUBLE(twisard_shift, at) +
                               further * 0.6931471805599453);
    }
#if TWISARD_N_LINEAR
    TWISARD_MAP(twisard_linear, twisard_linear_bias, features, TWISARD_N_CHANNELS,
                features + TWISARD_N_CHANNELS, TWISARD_N_LINEAR);
#endif
#if TWISARD_N_KERNEL /* A model from format 1 has a third view: mixtures of the similarity to some points. \
                      */
    {
        const float *linear = features + TWISARD_N_CHANNELS;
        float alike[TWISARD_N_POINTS], sums[2] = {0, 0};
        TWISARD_MAP(twisard_points, twisard_points_bias, linear, TWISARD_N_LINEAR, alike, TWISARD_N_POINTS);
        for (at = 0; at < TWISARD_N_LINEAR; at += at % 2 ? 3 : 1)
            sums[at % 2] += linear[at] * linear[at] + linear[at + 2] * linear[at + 2];
        for (at = 0; at < TWISARD_N_POINTS; at++) {
            alike[at] = 1.0f / (1.0f + fabsf(alike[at] + (sums[0] + sums[1])));
            alike[at] = (alike[at] * alike[at]) * (alike[at] * alike[at]);
        }
        TWISARD_MAP(twisard_mixing, twisard_mixing_bias, alike, TWISARD_N_POINTS,
                    features + TWISARD_N_CHANNELS + TWISARD_N_LINEAR, TWISARD_N_KERNEL);
    }
#endif
}

/* A feature's level: a whole number, which is from 0 to the resolution within the training range. */
TWISARD_FUNCTION double twisard_level(const float *features, size_t at) {
    double low = 0.0, span = 1.0;
#if TWISARD_N_LINEAR
    if (at >= TWISARD_N_CHANNELS) {
        low = TWISARD_DOUBLE(twisard_mapped_low, at - TWISARD_N_CHANNELS);
        span = TWISARD_DOUBLE(twisard_mapped_span, at - TWISARD_N_CHANNELS);
    }
#endif
    return floor(((double)features[at] - low) * (TWISARD_RESOLUTION / span) + 0.5);
}
