/* ---- Raw samples to a signal's vector ---- */

/* Define these two before the header to pass other samples, such as int16_t and (1.0 / 32768) for a sound. */
#ifndef TWISARD_SAMPLE
#define TWISARD_SAMPLE double
#endif
#ifndef TWISARD_SAMPLE_SCALE
#define TWISARD_SAMPLE_SCALE 1.0
#endif
#define TWISARD_VALUE(samples, at) ((double)(samples)[at] * TWISARD_SAMPLE_SCALE)

/* How many int32_t of working space a signal of so many samples needs. */
#define TWISARD_WORK(n_samples) ((TWISARD_MOST_SIGNAL_CHANNELS + 2) * (n_samples))

/* Writes one channel as whole numbers, with its gaps bridged. Returns its deviation, or NAN if it has none. */
TWISARD_FUNCTION double twisard_standardize(const TWISARD_SAMPLE *samples, size_t step, size_t count,
                                            int32_t *levels, double *mean) {
    double origin = 0.0, total = 0.0, squares = 0.0, value, deviation, scale;
    size_t at, gap, n_present = 0, next = 0; /* The samples before `next` are written. */
    for (at = 0; at < count; at++)
        if (value = TWISARD_VALUE(samples, at * step), !isnan(value)) {
            origin = n_present++ ? origin : value;
            total += value - origin;
        }
    if (TWISARD_GAPS_ONE_IN * (count - n_present) > count)
        return (double)NAN;
    *mean = origin + total / (double)n_present;
    for (at = 0; at < count; at++)
        if (value = TWISARD_VALUE(samples, at * step), !isnan(value))
            squares += (value - *mean) * (value - *mean);
    if (!((deviation = sqrt(squares / (double)n_present)) <= DBL_MAX))
        return (double)NAN;
    scale = deviation * TWISARD_FINEST > 1 ? TWISARD_UNIT / deviation : 0.0;
    for (at = 0; at < count; at++)
        if (value = TWISARD_VALUE(samples, at * step), !isnan(value)) {
            levels[at] = (int32_t)twisard_lesser(twisard_greater((value - *mean) * scale, -TWISARD_LOUDEST),
                                                 TWISARD_LOUDEST);
            value = levels[next ? next - 1 : at];
            for (gap = next; gap < at; gap++)
                levels[gap] = (int32_t)(value + (levels[at] - value) * (double)(gap + 1 - next) /
                                                    (double)(at + 1 - next));
            next = at + 1;
        }
    for (gap = next; gap < count; gap++)
        levels[gap] = levels[next - 1];
    return deviation;
}

/* The mean, the log deviation, the extremes, two higher moments, and the mean of each segment. */
TWISARD_FUNCTION void twisard_outline(const int32_t *levels, size_t count, double mean, double deviation,
                                      int is_sound, double *out) {
    double cubes = 0.0, fourths = 0.0;
    size_t at, segment;
    out[2] = out[3] = 0.0;
    for (at = 0; at < count; at++) {
        const double value = (double)levels[at] / TWISARD_UNIT;
        out[2] = twisard_lesser(out[2], value), out[3] = twisard_greater(out[3], value);
        cubes += value * value * value, fourths += (value * value) * (value * value);
    }
    out[1] = twisard_log2p(twisard_lesser(deviation, TWISARD_FINEST) * TWISARD_FINEST);
    out[4] = cubes / (double)count, out[5] = twisard_log2p(fourths / (double)count);
    if (is_sound)
        mean = 0.0, deviation = 1.0;
    out[0] = mean;
    for (segment = 0; segment < TWISARD_N_SEGMENTS; segment++) {
        const size_t start = segment * count / TWISARD_N_SEGMENTS;
        int64_t total = levels[start];
        for (at = start + 1; at < (segment + 1) * count / TWISARD_N_SEGMENTS; at++)
            total += levels[at];
        out[TWISARD_N_MOMENTS + segment] =
            mean + deviation * ((double)total / (double)(at - start) / TWISARD_UNIT);
    }
}

/* The Fourier transform of `size` levels under a Hann window. Those from `count` on are 0. */
TWISARD_FUNCTION void twisard_transform(const int32_t *levels, size_t count, size_t size, float *real,
                                        float *imaginary) {
    const size_t stride = TWISARD_LONGEST_FRAME / size;
    size_t at, bit, half, offset, place = 0;
    for (at = 0; at < size; at++, place |= bit) {
        real[place] = (at < count ? (float)levels[at] : 0.0f) * (1.0f - TWISARD_FLOAT(twisard_cosines, at * stride));
        imaginary[place] = 0.0f;
        for (bit = size >> 1; place & bit; bit >>= 1)
            place ^= bit;
    }
    for (half = 1; half < size; half *= 2)
        for (offset = 0; offset < half; offset++) {
            const size_t turn = offset * (TWISARD_LONGEST_FRAME / (2 * half));
            const float cosine = TWISARD_FLOAT(twisard_cosines, turn);
            const float sine = TWISARD_FLOAT(twisard_cosines, turn + TWISARD_LONGEST_FRAME / 4);
            for (at = offset; at < size; at += 2 * half) {
                const float along = real[at + half] * cosine - imaginary[at + half] * sine;
                const float across = real[at + half] * sine + imaginary[at + half] * cosine;
                real[at + half] = real[at] - along, imaginary[at + half] = imaginary[at] - across;
                real[at] += along, imaginary[at] += across;
            }
        }
}

/* For each band: its mean log energy, the spread of that, and each third of the signal against the whole. */
TWISARD_FUNCTION void twisard_bands(size_t signal, const int32_t *levels, size_t count, double *out) {
    const size_t size = twisard_signal_frames[signal], n_bands = twisard_signal_bands[signal];
    const size_t spare = count > size ? count - size : 0, third = (2 * spare / size + 3) / 3;
    const size_t first_edge = twisard_edge_starts[signal];
    const double scale = TWISARD_FAINTEST_BAND / (0.75 * (double)(size * size) * TWISARD_UNIT * TWISARD_UNIT);
    float real[TWISARD_LONGEST_FRAME], imaginary[TWISARD_LONGEST_FRAME];
    size_t frame, band, at;
    for (at = 0; at < 5 * n_bands; at++)
        out[at] = 0.0;
    for (frame = 0; frame < 3 * third; frame++) {
        const size_t start = (size_t)((uint64_t)frame * spare / (3 * third - 1));
        twisard_transform(levels + start, count - start, size, real, imaginary);
        for (band = 0; band < n_bands; band++) {
            float energy = 0.0f;
            double level;
            for (at = twisard_edges[first_edge + band]; at < twisard_edges[first_edge + band + 1]; at++)
                energy += real[at] * real[at] + imaginary[at] * imaginary[at];
            level = twisard_log2p((double)energy * scale);
            out[5 * band + 1] += level * level, out[5 * band + 2 + frame / third] += level;
        }
    }
    for (band = 0; band < n_bands; band++, out += 5) {
        out[0] = (out[2] + out[3] + out[4]) / (double)(3 * third);
        out[1] = sqrt(twisard_greater(out[1] / (double)(3 * third) - out[0] * out[0], 0.0));
        for (at = 2; at < 5; at++)
            out[at] = out[at] / (double)third - out[0];
    }
}

/* Adds to each total `weight` times the level that one of a filter's nine taps meets. Past the ends is 0. */
TWISARD_FUNCTION void twisard_add_tap(const int32_t *levels, size_t count, size_t dilation, size_t tap,
                                      int32_t weight, int32_t *totals) {
    const size_t shift = (tap < 4 ? 4 - tap : tap - 4) * dilation;
    size_t at;
    if (shift >= count)
        return;
    levels += tap < 4 ? 0 : shift, totals += tap < 4 ? shift : 0;
    for (at = 0; at < count - shift; at++)
        totals[at] += weight * levels[at];
}

/* For each pattern from `first` on, the share of positions at which its filter passes its threshold. */
TWISARD_FUNCTION void twisard_patterns(size_t first, size_t n_patterns, const int32_t *levels, size_t count,
                                       int32_t *work, double *out) {
    int32_t *const sums = work, *const outputs = work + count;
    size_t number, at, taps, summed = 0;
    for (number = first; number < first + n_patterns; number++) {
        int64_t size = 0;
        int32_t bound, passed = 0;
        if (summed != twisard_dilations[number]) {
            summed = twisard_dilations[number];
            memset(sums, 0, count * sizeof *sums);
            for (at = 0; at < 9; at++)
                twisard_add_tap(levels, count, summed, at, -1, sums);
        }
        memcpy(outputs, sums, count * sizeof *sums);
        for (at = 0, taps = twisard_taps[number]; at < 3; at++, taps /= 9)
            twisard_add_tap(levels, count, summed, taps % 9, 3, outputs);
        for (at = 0; at < count; at++)
            size += outputs[at] < 0 ? -outputs[at] : outputs[at];
        bound = (int32_t)((double)size / (double)count * twisard_pattern_thresholds[number] / TWISARD_THRESHOLD_UNIT);
        for (at = 0; at < count; at++)
            passed += outputs[at] > bound;
        *out++ = passed / (double)count;
    }
}

/* Whether any channel of one sample is there, and is at least `quiet` in size. */
TWISARD_FUNCTION int twisard_is_heard(const TWISARD_SAMPLE *sample, size_t n_channels, double quiet) {
    while (n_channels--)
        if (fabs(TWISARD_VALUE(sample, n_channels)) >= quiet)
            return 1;
    return 0;
}

/* Returns whether the signal could be described. */
TWISARD_FUNCTION int twisard_features(size_t signal, const TWISARD_SAMPLE *samples, size_t count,
                                      int32_t *work, double *out) {
    const size_t n_channels = twisard_signal_channels[signal], n_patterns = twisard_signal_patterns[signal];
    double quiet = 0.0, mean = 0.0, deviation;
    size_t channel, other, at;
    for (at = 0; twisard_is_sound[signal] && at < count * n_channels; at++)
        quiet = twisard_greater(quiet, fabs(TWISARD_VALUE(samples, at)));
    quiet /= TWISARD_SILENCE;
    while (count && !twisard_is_heard(samples, n_channels, quiet))
        samples += n_channels, count--;
    while (count && !twisard_is_heard(samples + (count - 1) * n_channels, n_channels, quiet))
        count--;
    for (channel = 0; count && channel < n_channels; channel++) {
        int32_t *const levels = work + (channel + 2) * count;
        if (deviation = twisard_standardize(samples + channel, n_channels, count, levels, &mean), isnan(deviation))
            return 0;
        twisard_outline(levels, count, mean, deviation, twisard_is_sound[signal], out);
        twisard_bands(signal, levels, count, out += TWISARD_N_MOMENTS + TWISARD_N_SEGMENTS);
        out += 5 * (size_t)twisard_signal_bands[signal];
        twisard_patterns(twisard_pattern_starts[signal] + channel * n_patterns, n_patterns, levels, count, work, out);
        out += n_patterns;
    }
    for (channel = 0; count && channel < n_channels; channel++)
        for (other = channel < TWISARD_N_LINKS ? 0 : channel - TWISARD_N_LINKS; other < channel; other++) {
            int64_t total = 0;
            for (at = 0; at < count; at++)
                total += (int64_t)work[(channel + 2) * count + at] * work[(other + 2) * count + at];
            *out++ = (double)total / (double)count / TWISARD_UNIT / TWISARD_UNIT;
        }
    return count > 0;
}

/* Writes the vector of a signal to its place among `numbers`. `signal` is an index of twisard_signal_columns.
 * `samples` has all the channels of the first sample, then those of the second, and so on. A gap is NAN.
 * `work` has room for TWISARD_WORK(n_samples) numbers.
 * A model with a TWISARD_WINDOW takes so many samples, or down to half as many. Any other signal is missing. */
TWISARD_FUNCTION void twisard_describe(size_t signal, const TWISARD_SAMPLE *samples, size_t n_samples,
                                       int32_t *work, double *numbers) {
    double *const vector = numbers + twisard_signal_places[signal];
    int is_whole = n_samples <= TWISARD_MOST_SAMPLES;
    size_t at;
#if TWISARD_WINDOW
    is_whole &= 2 * n_samples >= TWISARD_WINDOW;
#endif
    is_whole = is_whole && twisard_features(signal, samples, n_samples, work, vector);
    for (at = 0; at < twisard_signal_widths[signal]; at++)
        vector[at] = is_whole ? (double)(float)twisard_lesser(twisard_greater(vector[at], -TWISARD_LARGEST_FEATURE),
                                                             TWISARD_LARGEST_FEATURE)
                              : (double)NAN;
}

#if TWISARD_IS_SIGNAL
TWISARD_FUNCTION twisard_answer twisard_recognize(const double *numbers, const char *const *categories);

/* The answer for a signal, from a model that takes nothing else. The arguments are as for twisard_describe. */
TWISARD_FUNCTION twisard_answer twisard_recognize_signal(const TWISARD_SAMPLE *samples, size_t n_samples,
                                                         int32_t *work) {
    double numbers[TWISARD_N_NUMBERS];
    twisard_describe(0, samples, n_samples, work, numbers);
    return twisard_recognize(numbers, NULL);
}
#endif
