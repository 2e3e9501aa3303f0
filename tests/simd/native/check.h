/* What the tests of the vector layer share. They need no Python, so an emulator runs them fast. */
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "screen/api.h"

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

/* The tests are compiled once for each working type. */
#if CK_BITS == 32
typedef float real;
typedef int32_t key;
#define REAL_FORMAT CK_F32
#define EPSILON FLT_EPSILON
#define SMALLEST_NORMAL FLT_MIN
#else
typedef double real;
typedef int64_t key;
#define REAL_FORMAT CK_F64
#define EPSILON DBL_EPSILON
#define SMALLEST_NORMAL DBL_MIN
#endif

static inline ck_tile tile_of(void *data, int64_t n_rows, int64_t n_cols) {
    return (ck_tile){data, n_rows, n_cols, n_cols * sizeof(real), REAL_FORMAT};
}

/* Equal with the same sign, or both NaN. */
static inline int same(double a, double b) {
    return isnan(a) ? isnan(b) : a == b && !signbit(a) == !signbit(b);
}

/* An array is valid until the next start, which also says at which end arrays get their fence. */
void start_fences(int at_end);
void *fenced(int64_t bytes);

typedef void test(const ck_simd *math);
test exp_accuracy, log1p_accuracy, half_conversions, tails, output_head, block_formats, transformer_layer;
void screen_bounds(const ck_screen *screen);
