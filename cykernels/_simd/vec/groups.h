/* Loops that take GROUP vectors at a time, so that no step waits for the one before it. */
#pragma once

#include "vec.h"

/* A CPU with a small scheduler does not look far enough ahead to find the next vector's step by itself. */
#define GROUP 4

/* Runs `body` for each `i` in steps of GROUP vectors, and then `rest` as EACH_VECTOR does. */
#define EACH_GROUP(i, n, count, body, rest)                           \
    do {                                                              \
        int64_t i = 0;                                                \
        for (; i + GROUP * LANES <= (count); i += GROUP * LANES) body \
        for (const int64_t n = LANES; i + n <= (count); i += n) rest  \
        if (i < (count)) {                                            \
            const int64_t n = (count) - i;                            \
            rest                                                      \
        }                                                             \
    } while (0)
#define IN_GROUP(k) UNROLLED for (int k = 0; k < GROUP; k++)

INLINE vec group_sum(const vec v[GROUP]) { return (v[0] + v[1]) + (v[2] + v[3]); }

INLINE vec group_max(const vec v[GROUP]) {
    return maximum(maximum(v[0], v[1]), maximum(v[2], v[3]));
}
