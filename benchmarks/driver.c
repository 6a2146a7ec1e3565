/* Answers the rows in a file with an exported model, and writes four doubles for each.
 *
 *     driver ROWS_FILE N_ROWS [SECONDS]
 *
 * A row is its numbers, and then for each category an int32 length, or -1 for NULL, and its bytes. For a
 * model of one signal it is an int32 number of samples, and then their channels as doubles. With
 * SECONDS it answers the rows over and over for so long, and prints only the seconds that one took.
 */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "model.h"

typedef struct {
    double *numbers;
    char **categories;
    int32_t n_samples, *work;
} row;

#if defined(TWISARD_IS_SIGNAL) && TWISARD_IS_SIGNAL
#define RECOGNIZE(each) twisard_recognize_signal((each).numbers, (size_t)(each).n_samples, (each).work)
#else
#define RECOGNIZE(each) twisard_recognize((each).numbers, (const char *const *)(each).categories)
#endif

/* Exactly as large as asked, so that a sanitizer sees any step past the end. */
static void *take(FILE *file, size_t size, size_t room) {
    void *bytes = room ? calloc(room, 1) : NULL;
    if ((room && !bytes) || (size && fread(bytes, 1, size, file) != size))
        exit(1);
    return bytes;
}

int main(int argc, char **argv) {
    FILE *file = fopen(argv[1], "rb");
    const size_t n_rows = (size_t)atol(argv[2]);
    size_t numbers = TWISARD_N_NUMBERS * sizeof(double);
    row *rows = (row *)take(file, 0, n_rows * sizeof *rows);
    size_t at, column, answered = 0;
    volatile double sink;
    clock_t start;
    for (at = 0; at < n_rows; at++) {
#if defined(TWISARD_IS_SIGNAL) && TWISARD_IS_SIGNAL
        if (fread(&rows[at].n_samples, sizeof(int32_t), 1, file) != 1)
            return 1;
        numbers = (size_t)rows[at].n_samples * TWISARD_MOST_SIGNAL_CHANNELS * sizeof(double);
        rows[at].work = (int32_t *)take(file, 0, TWISARD_WORK((size_t)rows[at].n_samples) * sizeof(int32_t));
#endif
        rows[at].numbers = (double *)take(file, numbers, numbers);
        rows[at].categories = (char **)take(file, 0, TWISARD_N_CATEGORIES * sizeof(char *));
        for (column = 0; column != TWISARD_N_CATEGORIES; column++) {
            int32_t length;
            if (fread(&length, sizeof length, 1, file) == 1 && length >= 0)
                rows[at].categories[column] = (char *)take(file, (size_t)length, (size_t)length + 1);
        }
    }
    start = clock();
    do {
        for (at = 0; at < n_rows; at++, answered++) {
            const twisard_answer answer = RECOGNIZE(rows[at]);
            const double fields[5] = {(double)answer.nearest, (double)answer.known, answer.p_value,
                                      answer.score, answer.confidence};
            sink = fields[0] + fields[1] + fields[2] + fields[3] + fields[4];
            if (argc < 4)
                fwrite(fields, sizeof fields, 1, stdout);
        }
    } while (argc > 3 && (double)(clock() - start) < atof(argv[3]) * CLOCKS_PER_SEC);
    if (argc > 3)
        printf("%g\n", (double)(clock() - start) / CLOCKS_PER_SEC / (double)answered);
    (void)sink;
    fflush(stdout);
    _Exit(0); /* The rows are not freed. */
}
