/* The maximum of each row of a tile. */
#pragma once

#include "../vec/groups.h"
#include "../vec/vec.h"
#include "matrix.h"

/* The lane-wise maximum of `count` vectors of `n` lanes. NaN may be kept or dropped. */
INLINE vec lane_maxima(const char *p, int64_t stride, int64_t count, int64_t n, vec top) {
    int64_t i = 0;
    if (count >= 4) {
        vec tops[4] = {top, top, top, top};
        for (; i + 4 <= count; i += 4)
            UNROLLED for (int k = 0; k < 4; k++)
                tops[k] = maximum(tops[k], load_n(p + (i + k) * stride, n, -INFINITY));
        top = maximum(maximum(tops[0], tops[1]), maximum(tops[2], tops[3]));
    }
    for (; i < count; i++) top = maximum(top, load_n(p + i * stride, n, -INFINITY));
    return top;
}

INLINE void store_maxima(real *result, int64_t rows, const vec tops[LANES]) {
    /* Adding 0 settles which zero is the larger, which the order of the loads must not decide. */
    store_part(result, rows, fold_each(FOLD_MAX, tops) + 0);
}

INLINE vec long_row_maximum(const char *row, int64_t cols) {
    if (cols < LANES) return load_part(row, cols, splat(-INFINITY));
    /* Aligned loads between the two ends, which they may overlap. */
    const vec ends = maximum(load(row), load(row + (cols - LANES) * REAL_BYTES));
    const int64_t skip = -(uintptr_t)row % VEC_BYTES;
    return lane_maxima(row + skip, VEC_BYTES, (cols * REAL_BYTES - skip) / VEC_BYTES, LANES, ends);
}

INLINE void row_maxima(const matrix a, real *result) {
    for (int64_t first = 0; first < a.rows; first += LANES) {
        const int64_t rows = least(LANES, a.rows - first);
        vec tops[LANES];
        if (rows == LANES && a.cols < SHORT_ROW) {
            UNROLLED for (int r = 0; r < LANES; r++)
                tops[r] = a.cols < LANES ? load_part(place(&a, first + r, 0), a.cols, splat(-INFINITY))
                                         : load(place(&a, first + r, a.cols - LANES));
            for (int64_t col = 0; col < a.cols - LANES; col += LANES)
                UNROLLED for (int r = 0; r < LANES; r++)
                    tops[r] = maximum(tops[r], load(place(&a, first + r, col)));
            store_maxima(result + first, LANES, tops);
            continue;
        }
        for (int64_t r = 0; r < LANES; r++)
            tops[r] = r < rows ? long_row_maximum(place(&a, first + r, 0), a.cols) : splat(0);
        store_maxima(result + first, rows, tops);
    }
}

INLINE void column_maxima(const matrix a, real *result) {
    int64_t done = 0;
    for (; done + GROUP * LANES <= a.cols; done += GROUP * LANES) { /* Whole cache lines. */
        vec tops[GROUP];
        UNROLLED for (int k = 0; k < GROUP; k++) tops[k] = splat(-INFINITY);
        for (int64_t r = 0; r < a.rows; r++)
            UNROLLED for (int k = 0; k < GROUP; k++)
                tops[k] = maximum(tops[k], load(place(&a, r, done + k * LANES)));
        UNROLLED for (int k = 0; k < GROUP; k++) store(result + done + k * LANES, tops[k] + 0);
    }
    EACH_VECTOR(i, n, a.cols - done, {
        vec top = lane_maxima(place(&a, 0, done + i), a.stride, a.rows, n, splat(-INFINITY));
        store_n(result + done + i, n, top + 0);
    });
}

static void row_max(ck_tile x, real *maxima) {
    if (x.column_major) column_maxima(as_matrix(x), maxima);
    else row_maxima(as_matrix(x), maxima);
}
