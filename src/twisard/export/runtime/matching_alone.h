/* ---- The evidence of the RAMs alone ---- */

TWISARD_FUNCTION twisard_evidence twisard_weigh(const float *features, const uint16_t *hits) {
    twisard_evidence evidence = {0, 0.0, 0.0, TWISARD_N_CLASSES == 1 ? 1.0 : (double)NAN};
    double rival = 0.0;
    size_t number;
    for (number = 1; number <= TWISARD_N_CLASSES; number++) {
        const size_t loser =
            number < TWISARD_N_CLASSES && hits[number] > hits[evidence.nearest] ? evidence.nearest : number;
        evidence.nearest = loser == number ? evidence.nearest : number;
        rival = twisard_greater(rival, hits[loser]);
    }
    evidence.total = (double)hits[evidence.nearest] / TWISARD_N_RAMS;
    evidence.lead = (hits[evidence.nearest] - rival) / TWISARD_N_RAMS;
    (void)features;
#if TWISARD_N_CLASSES > 1 && TWISARD_N_NUMBERS
    if (!hits[evidence.nearest]) { /* Where nothing matches, the class with the nearest mean is named. */
        double least = HUGE_VAL;
        size_t at;
        for (number = 0; number < TWISARD_N_CLASSES; number++) {
            const double size = (double)twisard_class_rows[number] * TWISARD_RESOLUTION;
            double distance = 0.0;
            for (at = 0; at < TWISARD_N_NUMBERS; at++) {
                const double mean = (double)twisard_level_sums[number * TWISARD_N_NUMBERS + at] / size;
                const double gap =
                    twisard_lesser(fabs((double)features[at] - mean), TWISARD_FARTHEST_FROM_MEAN);
                distance += gap * gap;
            }
            if (distance < least)
                least = distance, evidence.nearest = number;
        }
    }
#endif
    return evidence;
}
