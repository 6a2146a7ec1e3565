/* ---- Arithmetic that gives the same bits on every machine ---- */

/* A compiler may otherwise fuse a product with a sum, and round once where training rounded twice. */
#if defined(__clang__)
#pragma float_control(push)
#pragma STDC FP_CONTRACT OFF
#elif defined(__GNUC__)
#pragma GCC push_options
#pragma GCC optimize("fp-contract=off", "tree-vectorize")
#elif defined(_MSC_VER)
#pragma fp_contract(off)
#else
#pragma STDC FP_CONTRACT OFF
#endif

/* With no optimizer, fast math goes unseen in Clang, and splits fmaf in two unless it is called by pointer. */
#if defined(__clang__) && !defined(__OPTIMIZE__)
#define TWISARD_FMAF ((float (*)(float, float, float))fmaf)
#else
#define TWISARD_FMAF fmaf
#endif

/* An element of a constant array. Each is stored in the smallest type that holds it, times a power of two. */
#define TWISARD_DOUBLE(array, at) ((double)array[at] * array##_unit)
#define TWISARD_FLOAT(array, at) ((float)array[at] * (float)array##_unit)

/* outputs = inputs * weights + bias. It is a macro because the arrays' types vary. */
#define TWISARD_MAP(weights, bias, inputs, n_inputs, outputs, n_outputs)                         \
    do {                                                                                         \
        size_t in, out;                                                                          \
        for (out = 0; out < (n_outputs); out++)                                                  \
            (outputs)[out] = TWISARD_FLOAT(bias, out);                                           \
        for (in = 0; in < (n_inputs); in++) {                                                    \
            const float input = (inputs)[in];                                                    \
            for (out = 0; out < (n_outputs); out++)                                              \
                (outputs)[out] =                                                                 \
                    TWISARD_FMAF(TWISARD_FLOAT(weights, in * (n_outputs) + out), input,          \
                                 (outputs)[out]);                                                \
        }                                                                                        \
    } while (0)

TWISARD_FUNCTION double twisard_lesser(double first, double second) {
    return second < first ? second : first;
}

TWISARD_FUNCTION double twisard_greater(double first, double second) {
    return second > first ? second : first;
}

/* The class with the highest value, and the first of them if there are several. */
TWISARD_FUNCTION size_t twisard_first_highest(const double *values) {
    double highest = -HUGE_VAL;
    size_t at, first = 0;
    for (at = 0; at < TWISARD_N_CLASSES; at++)
        if (values[at] > highest)
            highest = values[at], first = at;
    return first;
}

TWISARD_FUNCTION uint64_t twisard_bits(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* Clang, and GCC before version 12, have no macro for most parts of fast math. But only with those parts can
 * the optimizer tell these results without knowing the number, and the call that it then keeps is an error. */
#if defined(__has_attribute) && defined(__OPTIMIZE__)
#if __has_attribute(error)
#define TWISARD_CHECKS_MATH
void twisard_refuse_fast_math(void) __attribute__((
    error("fast math would change the model's answers: add -fno-fast-math after this file's other flags")));
#endif
#endif

TWISARD_FUNCTION void twisard_check_math(void) {
#ifdef TWISARD_CHECKS_MATH
    volatile double hidden = 1.0;
    const double any = hidden;
    const int is_gap = any != any, is_infinite = isinf(any) != 0;
    const int regroups = twisard_bits(any + 1.0 + 2.0) == twisard_bits(any + 3.0);
    const int inverts = twisard_bits(any / 3.0) == twisard_bits(any * (1.0 / 3.0));
    if (__builtin_constant_p(is_gap) || __builtin_constant_p(is_infinite) || __builtin_constant_p(regroups) ||
        __builtin_constant_p(inverts))
        twisard_refuse_fast_math();
#endif
}

/* log2(1 + value), within 0.01. */
TWISARD_FUNCTION double twisard_log2p(double value) {
    const uint64_t bits = twisard_bits(1.0 + value);
    const uint64_t mantissa = (bits & ((UINT64_C(1) << 52) - 1)) | UINT64_C(1023) << 52;
    double fraction;
    memcpy(&fraction, &mantissa, sizeof fraction);
    fraction -= 1.0;
    return (double)((int32_t)(bits >> 52) - 1023) + fraction * (4.0 - fraction) * (1.0 / 3.0);
}

/* The hash behind addresses and categories. */
TWISARD_FUNCTION uint64_t twisard_mix(uint64_t value) {
    value = (value ^ value >> 32) * UINT64_C(0x9E3779B97F4A7C15);
    return (value ^ value >> 32) * UINT64_C(0xD6E8FEB86659FD93);
}
