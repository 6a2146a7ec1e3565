/* ---- What a row loses for its values alone ---- */

/* An empty cell is no change, nor is rounding, nor the same fraction in single precision. */
TWISARD_FUNCTION int twisard_differs(double value, double usual) {
    if (!(fabs(value - usual) > TWISARD_ROUNDING * fabs(usual)))
        return 0;
    return usual == floor(usual) || fabs(value) > 2.0 * (double)FLT_MAX ||
           (value != (double)(float)usual && (double)(float)value != usual);
}

/* For a length that is unlike any known row's, or for changing a column that never varied. */
TWISARD_FUNCTION double twisard_invariant_penalty(const double *cells) {
    double length = 0.0;
    size_t at;
    for (at = 0; at != TWISARD_N_NUMBERS; at++)
        length += cells[at] * cells[at];
    if (sqrt(length) < TWISARD_SHORTEST || sqrt(length) > TWISARD_LONGEST)
        return TWISARD_LENGTH_PENALTY;
    for (at = 0; at != TWISARD_N_CONSTANTS; at++)
        if (twisard_differs(cells[twisard_constant_cells[at]], TWISARD_DOUBLE(twisard_constant_values, at)))
            return TWISARD_CHANGE_PENALTY;
    return 0.0;
}

#if TWISARD_N_BINS
TWISARD_FUNCTION int twisard_is_used(size_t column, int bin) {
    return bin >= 0 && bin < TWISARD_N_BINS &&
           (twisard_used_bins[column * (TWISARD_N_BINS / 8) + (size_t)bin / 8] >> (7 - bin % 8) & 1);
}

/* For values in stretches that their columns have never used. */
TWISARD_FUNCTION double twisard_marginal_penalty(const double *cells, const float *features) {
    float total = 0.0f;
    size_t column;
    for (column = 0; column < TWISARD_N_NUMBERS; column++) {
        const double place = (double)features[column] * (TWISARD_N_BINS / 2 - 1) + (TWISARD_N_BINS / 4 + 0.5);
        const int bin = (int)twisard_lesser(twisard_greater(place, 0.0), TWISARD_N_BINS - 1.0);
        int distance = 0;
        while (distance < TWISARD_FARTHEST_BIN && !isnan(cells[column]) &&
               !twisard_is_used(column, bin - distance) && !twisard_is_used(column, bin + distance))
            distance++;
        total += (float)distance * TWISARD_FLOAT(twisard_bin_scales, column);
    }
    return TWISARD_MARGINAL_WEIGHT * log1p((double)total / TWISARD_USUAL_MARGINAL);
}
#endif

#if TWISARD_N_COMPONENTS
/* For the Mahalanobis distance from the one class. A row with a gap pays nothing. */
TWISARD_FUNCTION double twisard_mahalanobis_penalty(const double *cells) {
    double projected[TWISARD_N_COMPONENTS] = {0}, residual = 0.0, distance = 0.0;
    size_t column, at;
    for (column = 0; column < TWISARD_N_NUMBERS; column++) {
        const double scale = TWISARD_DOUBLE(twisard_column_scales, column);
        double value = (cells[column] - TWISARD_DOUBLE(twisard_column_means, column)) * scale;
        if (isnan(cells[column]))
            return 0.0;
        value = twisard_lesser(TWISARD_FARTHEST_DEVIATION, twisard_greater(-TWISARD_FARTHEST_DEVIATION, value));
        value *= scale > 0.0;
        residual += value * value;
        for (at = 0; at < TWISARD_N_COMPONENTS; at++)
            projected[at] += value * TWISARD_DOUBLE(twisard_components, column * TWISARD_N_COMPONENTS + at);
    }
    for (at = 0; at < TWISARD_N_COMPONENTS; at++) {
        distance += TWISARD_DOUBLE(twisard_precisions, at) * (projected[at] * projected[at]);
        residual -= projected[at] * projected[at];
    }
    distance += TWISARD_DOUBLE(twisard_precisions, TWISARD_N_COMPONENTS) * twisard_greater(residual, 0.0);
    return TWISARD_MAHALANOBIS_WEIGHT * twisard_log2p(twisard_greater(distance - 1.0, 0.0));
}
#endif

#if TWISARD_N_CENTRES
/* For the distance to the nearest of a few cluster means, in a detector from format 2. */
TWISARD_FUNCTION double twisard_centre_penalty(const float *features) {
    float least = HUGE_VALF;
    size_t centre, at;
    for (centre = 0; centre < TWISARD_N_CENTRES; centre++) {
        float squared = 0.0f;
        for (at = 0; at < TWISARD_CENTRE_WIDTH; at++) {
            const float gap = features[TWISARD_CENTRE_FIRST + at] -
                              TWISARD_FLOAT(twisard_centres, centre * TWISARD_CENTRE_WIDTH + at);
            squared += gap * gap;
        }
        least = squared < least ? squared : least;
    }
    return TWISARD_CENTRE_WEIGHT * log1p((double)sqrtf(least) / TWISARD_USUAL_CENTRE);
}
#endif
