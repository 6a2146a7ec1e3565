/* ---- A category's text to its code, so that 1 and 1.0, or "tcp" and " TCP", are one category ---- */

typedef struct {
    const char *start, *end;
} twisard_text;

/* Takes the first character off a text. A byte that is not UTF-8 stands for itself, past all of Unicode. */
TWISARD_FUNCTION uint32_t twisard_next(twisard_text *text) {
    const uint32_t first = (unsigned char)*text->start++;
    const int more = (first >= 0xC2) + (first >= 0xE0) + (first >= 0xF0);
    uint32_t point = first & (0x3FU >> more);
    int at;
    for (at = 0; at < more && text->start + at < text->end && (text->start[at] & 0xC0) == 0x80; at++)
        point = point << 6 | (uint32_t)(text->start[at] & 0x3F);
    if (!more || at < more)
        return first < 0x80 ? first : 0x200000 + first;
    text->start += more;
    return point;
}

TWISARD_FUNCTION void twisard_hash_character(twisard_hash *hash, uint32_t point) {
    int more = point >= 0x200000 ? 0 : (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    twisard_hash_byte(hash, more ? UINT32_C(0xFF80) >> more | point >> 6 * more : point);
    while (more--)
        twisard_hash_byte(hash, 0x80 | (point >> 6 * more & 0x3F));
}

/* Unicode's case folding: runs of letters that all move by one shift, and letters that become several. */
TWISARD_FUNCTION void twisard_hash_folded(twisard_hash *hash, uint32_t point) {
    size_t at, part;
    for (at = 0; point >= 0x80 && at < sizeof twisard_long_folds / sizeof *twisard_long_folds; at += 4)
        if (twisard_long_folds[at] == point) {
            for (part = 1; part < 4 && twisard_long_folds[at + part]; part++)
                twisard_hash_character(hash, twisard_long_folds[at + part]);
            return;
        }
    for (at = 0;
         at < sizeof twisard_fold_firsts / sizeof *twisard_fold_firsts && twisard_fold_firsts[at] <= point;
         at++) {
        const uint32_t place = point - twisard_fold_firsts[at];
        if (place <= twisard_fold_lasts[at] && place % twisard_fold_steps[at] == 0) {
            point += (uint32_t)twisard_fold_shifts[at];
            break;
        }
    }
    twisard_hash_character(hash, point);
}

TWISARD_FUNCTION twisard_text twisard_trimmed(const char *string) {
    twisard_text rest, text;
    rest.start = text.start = text.end = string;
    rest.end = string + strlen(string);
    while (rest.start < rest.end) {
        const uint32_t point = twisard_next(&rest);
        size_t at = 0;
        while (at < sizeof twisard_spaces / sizeof *twisard_spaces && twisard_spaces[at] != point)
            at++;
        if (at == sizeof twisard_spaces / sizeof *twisard_spaces)
            text.end = rest.start;
        else if (text.start == text.end)
            text.start = text.end = rest.start;
    }
    return text;
}

TWISARD_FUNCTION int twisard_is_digit(char byte) { return byte >= '0' && byte <= '9'; }

/* Takes a pattern off the start of a text, if it is there. A 9 stands for any digit, and a-z for either case.
 */
TWISARD_FUNCTION int twisard_take(twisard_text *text, const char *pattern) {
    const char *at = text->start;
    for (; *pattern; pattern++, at++)
        if (at == text->end ||
            !(*pattern == '9' ? twisard_is_digit(*at) : *pattern == (*pattern >= 'a' ? *at | 32 : *at)))
            return 0;
    text->start = at;
    return 1;
}

TWISARD_FUNCTION int twisard_take_digits(twisard_text *text) {
    const char *start = text->start;
    while (twisard_take(text, "9"))
        continue;
    return text->start > start;
}

TWISARD_FUNCTION int twisard_is(twisard_text text, const char *pattern) {
    return twisard_take(&text, pattern) && text.start == text.end;
}

TWISARD_FUNCTION int twisard_two_digits(const char *at) { return (at[0] - '0') * 10 + at[1] - '0'; }

/* Writes an ISO time with no zone, or in UTC, to room for 32 bytes in its one spelling. Returns its length or
 * 0. */
TWISARD_FUNCTION size_t twisard_spell_time(twisard_text text, char *room) {
    const char *start = text.start;
    size_t length = 19;
    int year, month, days, is_utc = 0;
    if (!twisard_take(&text, "9999-99-99"))
        return 0;
    memcpy(room, "0000-00-00 00:00:00.000000", 27);
    if ((twisard_take(&text, "T99:99") || twisard_take(&text, " 99:99")) && twisard_take(&text, ":99") &&
        twisard_take(&text, ".9"))
        twisard_take_digits(&text);
    memcpy(room, start, text.start - start < 26 ? (size_t)(text.start - start) : 26);
    room[10] = ' ';
    if (text.start - start > 10)
        is_utc = twisard_is(text, "Z") || twisard_is(text, "+00:00");
    year = 100 * twisard_two_digits(room) + twisard_two_digits(room + 2);
    month = twisard_two_digits(room + 5);
    days = month == 2 ? 28 + (year % (year % 100 ? 4 : 400) == 0) : 30 + (month + month / 8) % 2;
    if ((text.start < text.end && !is_utc) || !year || month < 1 || month > 12 ||
        !twisard_two_digits(room + 8) || twisard_two_digits(room + 8) > days ||
        twisard_two_digits(room + 11) > 23 || room[14] > '5' || room[17] > '5')
        return 0;
    length += memcmp(room + 20, "000000", 6) ? 7U : 0U;
    memcpy(room + length, "+00:00", 6);
    return length + (is_utc ? 6U : 0U);
}

/* Whether a text is such as "(0.0, 2.5]". */
TWISARD_FUNCTION int twisard_is_interval(twisard_text text) {
    const char *comma = (const char *)memchr(text.start, ',', (size_t)(text.end - text.start));
    return comma && comma > text.start + 1 && comma + 3 < text.end && comma[1] == ' ' &&
           !memchr(comma + 1, ',', (size_t)(text.end - comma - 1)) && strchr("([", *text.start) &&
           strchr(")]", text.end[-1]);
}

TWISARD_FUNCTION double twisard_hash_text(twisard_text text, int fold) {
    const int is_interval = !TWISARD_AS_TYPED && twisard_is_interval(text);
    twisard_text rest = text;
    twisard_hash hash;
    twisard_take(&rest, "-");
    if ((twisard_take(&rest, "0") || twisard_take_digits(&rest)) && twisard_is(rest, ".0"))
        text.end -= 2;
    twisard_hash_begin(&hash);
    while (text.start < text.end) {
        rest = text;
        if (is_interval && twisard_take(&rest, ".0") && !twisard_is_digit(*rest.start) &&
            *rest.start != '_' && ((*rest.start | 32) < 'a' || (*rest.start | 32) > 'z'))
            text = rest;
        else if (fold)
            twisard_hash_folded(&hash, twisard_next(&text));
        else
            twisard_hash_byte(&hash, (unsigned char)*text.start++);
    }
    return twisard_hash_end(&hash);
}

/* The code of a text in the categorical column with this number, or NAN for a gap. */
TWISARD_FUNCTION double twisard_code(const char *string, size_t column) {
    twisard_text text = twisard_trimmed(string ? string : ""), rest = text;
    const int is_true = twisard_is(text, "true"), is_truth = is_true || twisard_is(text, "false");
    char room[32];
    double code;
    size_t at;
    if (text.start == text.end)
        return (double)NAN;
    if (TWISARD_AS_TYPED) { /* Only True and TRUE are true, and not tRue. */
        at = (size_t)(text.end - text.start);
        return twisard_hash_text(text, is_truth && *text.start < 'a' &&
                                           (!memcmp(text.start + 1, is_true ? "rue" : "alse", at - 1) ||
                                            !memcmp(text.start + 1, is_true ? "RUE" : "ALSE", at - 1)));
    }
    if ((at = twisard_spell_time(text, room)) != 0 || is_truth) {
        text.start = at ? room : is_true ? "1" : "0";
        text.end = text.start + (at ? at : 1);
    } else if (twisard_take(&rest, "99:99:99.") && twisard_take_digits(&rest) && rest.start == rest.end) {
        while (text.end[-1] == '0')
            text.end--;
        text.end -= text.end[-1] == '.';
    }
    code = twisard_hash_text(text, 1);
    for (at = twisard_cased_starts[column]; at < twisard_cased_starts[column + 1]; at++)
        if (TWISARD_DOUBLE(twisard_cased, at) == code) /* Training had this word in several letter cases. */
            return twisard_hash_text(text, 0);
    return code;
}
