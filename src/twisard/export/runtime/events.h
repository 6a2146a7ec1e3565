/* ---- Events ---- */

#define TWISARD_UNKNOWN TWISARD_N_CLASSES /* The label of an event of unknown rows. */
#define TWISARD_RAISED 1
#define TWISARD_ENDED 2

/* Rows count from 0, and begin again after 2^32 of them. */
typedef struct {
    int32_t label; /* An index of twisard_classes, or TWISARD_UNKNOWN. */
    uint32_t start; /* Its first row. */
} twisard_event;

/* Fill it with zeros to begin, and again after a break in the log. */
typedef struct {
    uint32_t n_rows;
    int is_ongoing;
    twisard_event current; /* The event that is going on. Once it has ended, `start` is the row after it. */
    twisard_event ended; /* The last event that ended. It lasted up to `current.start`. */
    int32_t leads[TWISARD_N_CLASSES + 1]; /* The evidence for each label, and the row at which that began. */
    uint32_t starts[TWISARD_N_CLASSES + 1];
} twisard_events;

/* Feeds the next answer of a log to `events`. Returns TWISARD_ENDED, TWISARD_RAISED, both or 0. */
TWISARD_FUNCTION int twisard_events_update(twisard_events *events, const twisard_answer *answer) {
    const int32_t label = events->is_ongoing ? events->current.label : -1;
    const int32_t vote = TWISARD_N_CLASSES > 1 && answer->known ? answer->nearest : -1;
    const uint32_t row = events->n_rows++;
    int32_t *const leads = events->leads;
    int32_t at, gain = -TWISARD_FREE_BITS, winner = vote;
    double p_value;
    int changes = 0;

    for (p_value = answer->p_value; p_value <= 0.5 && gain < TWISARD_MOST_GAIN; p_value += p_value)
        gain++;
    if (answer->is_empty)
        gain = TWISARD_EMPTY_GAIN;
    if (label == TWISARD_UNKNOWN)
        gain = -gain;
    for (at = 0; at <= TWISARD_UNKNOWN; at++) {
        /* Votes count only from the last unfamiliar row on. */
        if (label == TWISARD_UNKNOWN && !leads[TWISARD_UNKNOWN])
            leads[at] = 0;
        if (!leads[at])
            events->starts[at] = row;
        leads[at] += at == TWISARD_UNKNOWN ? gain : vote < 0 ? 0 : (vote == at) - (vote == label);
        if (leads[at] < 0)
            leads[at] = 0;
    }
    if (leads[TWISARD_UNKNOWN] >= (label == TWISARD_UNKNOWN ? TWISARD_CALM_LIMIT : TWISARD_UNKNOWN_LIMIT))
        winner = TWISARD_UNKNOWN;
    else if (label == TWISARD_UNKNOWN || vote < 0 || leads[TWISARD_UNKNOWN] || leads[vote] < TWISARD_VOTES_LIMIT)
        return 0;

    if (label >= 0) {
        events->ended = events->current;
        changes = TWISARD_ENDED;
    }
    events->current.label = winner;
    events->current.start = events->starts[winner];
    events->is_ongoing = winner != label;
    leads[TWISARD_UNKNOWN] = 0;
    if (winner == label)
        return changes;
    for (at = 0; at < TWISARD_UNKNOWN; at++)
        leads[at] = 0;
    return changes | TWISARD_RAISED;
}

#endif
