/* What the tests of the vector layer share. They need no Python, so an emulator runs them fast. */
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "api.h"

#define COUNT(array) ((int64_t)(sizeof(array) / sizeof *(array)))

/* Fails the current test, and leaves the calling function, unless `condition` holds. */
#define CHECK(condition, ...)                                       \
    do {                                                            \
        if (!(condition)) {                                         \
            printf("\n%s:%d: %s: ", __FILE__, __LINE__, #condition); \
            printf(__VA_ARGS__);                                    \
            failures++;                                             \
            return;                                                 \
        }                                                           \
    } while (0)

extern int failures;

static inline double get(const ck_reals *reals, const void *values, int64_t i) {
    return reals->size == 4 ? ((const float *)values)[i] : ((const double *)values)[i];
}

static inline void set(const ck_reals *reals, void *values, int64_t i, double x) {
    if (reals->size == 4) ((float *)values)[i] = x;
    else ((double *)values)[i] = x;
}

static inline double epsilon(const ck_reals *reals) {
    return reals->size == 4 ? FLT_EPSILON : DBL_EPSILON;
}

static inline ck_block block_of(const ck_reals *reals, void *data, int64_t rows, int64_t cols) {
    return (ck_block){.data = data, .pitch = cols * reals->size, .rows = rows, .cols = cols};
}

/* Equal with the same sign, or both NaN. */
static inline int same(double a, double b) {
    return isnan(a) ? isnan(b) : a == b && !signbit(a) == !signbit(b);
}

typedef void test(const ck_moves *moves, const ck_reals *reals);
test exp_accuracy, log1p_accuracy, half_conversions, tails;
