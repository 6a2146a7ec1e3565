/* A twisard model: it names the classes that it knows, and answers "unknown" for the rest.
 *
 *     twisard_answer answer = twisard_recognize(numbers, categories);
 *     puts(answer.known ? twisard_classes[answer.nearest] : "unknown");
 *
 * numbers     TWISARD_N_NUMBERS doubles, in the order of twisard_number_columns. A gap is NAN, and a time is
 *             seconds since 1970. After those come the vectors of twisard_vector_columns, one after another,
 *             whose lengths are in twisard_vector_lengths. They count among the TWISARD_N_NUMBERS.
 *             One from a pretrained model has a length of 1, and a missing one is all NAN.
 * categories  TWISARD_N_CATEGORIES strings of UTF-8, in the order of twisard_category_columns. A gap is
 *             NULL or a blank string.
 *
 * Either may be NULL if the model takes none. This is C99 and C++, and needs only the math library. It
 * allocates nothing and keeps no state, so threads and interrupts may call it at any time.
 *
 * A model of signals takes raw samples: see twisard_recognize_signal and twisard_describe.
 * twisard_events_update, at the end of this file, turns the answers on a log into events.
 */
#ifndef TWISARD_MODEL_H
#define TWISARD_MODEL_H

#include <float.h>
#include <limits.h>

/* A row must round just as it did in training, or it would land on other addresses. */
#if DBL_MANT_DIG != 53
#error "the model needs a 64-bit double, and an 8-bit Arduino's has 32 bits: use a 32-bit board"
#endif
#if INT_MAX < 2147483647
#error "the model needs a 32-bit int, and an 8-bit or 16-bit processor's has 16 bits: use a 32-bit board"
#endif
#if defined(FLT_EVAL_METHOD) && (FLT_EVAL_METHOD == 1 || FLT_EVAL_METHOD == 2 || \
                                 (FLT_EVAL_METHOD < 0 && (defined(__i386__) || defined(__x86_64__))))
#error "excess precision would change the model's answers: on x86, use -msse2 -mfpmath=sse"
#endif
#if defined(__FAST_MATH__) || defined(__ASSOCIATIVE_MATH__) || defined(__RECIPROCAL_MATH__) || \
    (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__) || defined(_M_FP_FAST)
#error "fast math would change the model's answers: add -fno-fast-math after this file's other flags"
#endif
/* -fsingle-precision-constant, the default on Teensy, has no macro. It shows in the size of a constant. */
#define TWISARD_SINGLE "single constants would change the model's answers: add -fno-single-precision-constant"
#if defined(__cplusplus) && __cplusplus >= 201103L
static_assert(sizeof(0.1) == sizeof(double), TWISARD_SINGLE);
#elif !defined(__cplusplus) && defined(__GNUC__) && !defined(_Static_assert)
__extension__ _Static_assert(sizeof(0.1) == sizeof(double), TWISARD_SINGLE);
#else
typedef char twisard_needs_fno_single_precision_constant[sizeof(0.1) == sizeof(double) ? 1 : -1];
#endif

#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef __GNUC__
#define TWISARD_DATA __attribute__((unused)) static const
#define TWISARD_FUNCTION static inline __attribute__((unused))
#else
#define TWISARD_DATA static const
#define TWISARD_FUNCTION static inline
#endif

typedef struct {
    int32_t
        nearest; /* The best known class, whether or not the row is accepted: an index of twisard_classes. */
    int known; /* 1 if the row is given that class, and 0 if it is unknown or its class is in doubt. */
    double p_value; /* The share of known rows that look at most as familiar. */
    double score; /* Higher is more familiar. */
    double confidence; /* The chance that nearest is right, if the row is of a known class. */
    int is_empty; /* 1 if the row is unknown because too many of its cells are gaps. */
} twisard_answer;
