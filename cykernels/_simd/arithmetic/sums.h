/* The sum of each row of a tile.
 *
 * Note [Summation order]: a lane adds the terms of a GROUP in turn, and then the groups of a RUN.
 * Runs are added by compensated summation, and a row's lanes are folded by one fixed tree. So a
 * sum does not depend on any other row, zeros at its end do not change it, and its error does not
 * grow with its length.
 */
#pragma once

#include "../vec/groups.h"
#include "../vec/vec.h"
#include "matrix.h"
#include "terms.h"

#define RUN (12 * GROUP)
_Static_assert(SHORT_ROW <= RUN * LANES, "interleaved_sums() adds one run");

INLINE void add_run(vec *total, vec *error, vec run) {
    const vec sum = *total + run, added = sum - *total;
    *error += (*total - (sum - added)) + (run - added);
    *total = sum;
}

/* An infinite total has NaN for its error. */
INLINE vec with_error(vec total, vec error) { return add_where(is_number(error), total, error); }

/* Adds `count` vectors of `n` lanes, then one of `tail` lanes. */
INLINE vec lane_sums(term_kind term, cursor *c, int64_t count, int64_t n, int64_t tail) {
    vec total = splat(0), error = splat(0);
    for (int64_t first = 0;; first += RUN) {
        const int is_last = count - first + (tail != 0) <= RUN;
        const int64_t end = is_last ? count : first + RUN;
        vec run = splat(0), rest = splat(0);
        int64_t i = first;
        for (; i + GROUP <= end; i += GROUP) run += add_terms(term, c, i, GROUP, n);
        for (; i < end; i++) rest += add_terms(term, c, i, 1, n);
        if (is_last && tail) rest += add_terms(term, c, count, 1, tail);
        run += rest;
        if (is_last && !first) return run;
        add_run(&total, &error, run);
        if (is_last) return with_error(total, error);
    }
}

INLINE vec with_ties(vec sum, vec ties) { return sum + maximum(splat(0), ties - 1); }

/* What lane_sums() gives for GROUP short rows from `first` on or, if `by_columns`, for as many
 * vectors of short columns. Interleaved, their steps need not wait for each other. */
INLINE_UNLESS_GENERIC void interleaved_sums(term_kind term, int by_columns, const matrix a, const matrix b,
                             int64_t first, const real *maxima, ck_strided ahead, vec *sums,
                             vec *ties) {
    cursor c;
    start_cursor(&c, by_columns, 1, &a, &b);
    const int64_t tail = by_columns ? 0 : a.cols % LANES, count = by_columns ? a.rows : a.cols / LANES;
    UNROLLED for (int k = 0; k < GROUP; k++) {
        if (is_exp(term))
            start_sum(term, &c, k, by_columns ? load(maxima + first + k * LANES) : splat(maxima[first + k]));
        sums[k] = splat(0);
    }
    for (int64_t start = 0; start < count + (tail != 0); start += GROUP) {
        vec groups[GROUP] = {{0}}, terms[GROUP];
#define ADD_INTERLEAVED(i, n)                                                                 \
    move_to(&c, &a, &b, ahead, by_columns ? i : first, by_columns ? first : i * LANES);       \
    find_terms(term, &c, 0, GROUP, n, terms);                                                 \
    UNROLLED for (int k = 0; k < GROUP; k++) groups[k] += terms[k]
        for (int64_t i = start; i < least(count, start + GROUP); i++) { ADD_INTERLEAVED(i, LANES); }
        if (tail && count < start + GROUP) { ADD_INTERLEAVED(count, tail); }
        UNROLLED for (int k = 0; k < GROUP; k++) sums[k] += groups[k];
    }
    if (counts_ties(term)) UNROLLED for (int k = 0; k < GROUP; k++) ties[k] = c.ties[k];
}

INLINE void row_sums(term_kind term, const matrix a, const matrix b, const real *maxima,
                     ck_strided ahead, real *result) {
    cursor c;
    start_cursor(&c, 1, 0, &a, &b);
    for (int64_t first = 0; first < a.rows; first += LANES) {
        const int64_t rows = least(LANES, a.rows - first);
        vec sums[LANES], ties[LANES];
        if (rows < LANES) UNROLLED for (int r = 0; r < LANES; r++) sums[r] = ties[r] = splat(0);
        int64_t r = 0;
        /* Without exp a sum waits for memory, which delivers rows faster one after another. */
        if (LANES >= GROUP && a.cols < (is_exp(term) ? SHORT_ROW : 3 * CACHE_LINE / REAL_BYTES))
            for (; r + GROUP <= rows; r += GROUP)
                interleaved_sums(term, 0, a, b, first + r, maxima, ahead, sums + r, ties + r);
        for (; r < rows; r++) {
            move_to(&c, &a, &b, ahead, first + r, 0);
            if (is_exp(term)) start_sum(term, &c, 0, splat(maxima[first + r]));
            sums[r] = lane_sums(term, &c, a.cols / LANES, LANES, a.cols % LANES);
            if (counts_ties(term)) ties[r] = c.ties[0];
        }
        vec sum = fold_each(FOLD_SUM, sums);
        if (counts_ties(term)) sum = with_ties(sum, fold_each(FOLD_SUM, ties));
        store_part(result + first, rows, sum);
    }
}

INLINE void column_sums(term_kind term, const matrix a, const matrix b, const real *maxima,
                        ck_strided ahead, real *result) {
    cursor c;
    start_cursor(&c, 0, 0, &a, &b);
    int64_t done = 0;
    for (; term != PLAIN && a.rows <= RUN && done + GROUP * LANES <= a.cols; done += GROUP * LANES) {
        vec sums[GROUP], ties[GROUP];
        interleaved_sums(term, 1, a, b, done, maxima, ahead, sums, ties);
        UNROLLED for (int k = 0; k < GROUP; k++)
            store(result + done + k * LANES, counts_ties(term) ? with_ties(sums[k], ties[k]) : sums[k]);
    }
    EACH_VECTOR(i, n, a.cols - done, {
        const int64_t col = done + i;
        move_to(&c, &a, &b, ahead, 0, col);
        if (is_exp(term)) start_sum(term, &c, 0, load_n(maxima + col, n, 0));
        vec sum = lane_sums(term, &c, a.rows, n, 0);
        store_n(result + col, n, counts_ties(term) ? with_ties(sum, c.ties[0]) : sum);
    });
}

INLINE void tile_sums(term_kind term, ck_tile a, ck_tile b, const real *maxima,
                      ck_strided ahead, real *result) {
    if (!a.column_major) return row_sums(term, as_matrix(a), as_matrix(b), maxima, ahead, result);
    ck_strided next = {ahead.data, ahead.col_stride, ahead.row_stride};
    /* The loops go down the matrix's columns, but a contiguous one is best fetched in order. */
    if (next.row_stride == a.n_rows * next.col_stride && next.row_stride > CACHE_LINE)
        next.row_stride = LANES * next.col_stride, next.col_stride *= a.n_cols;
    column_sums(term, as_matrix(a), as_matrix(b), maxima, next, result);
}

#define NOTHING_AHEAD ((ck_strided){0})

/* A plain sum waits only for memory, so this reads a wide matrix along its rows. It adds BAND rows
 * pairwise and the bands in turn, which is accurate enough for up to MAX_BANDS of them. */
enum { BAND = 8, MAX_BANDS = 128 };

INLINE vec add_band(const char *at, int64_t stride, int64_t rows, int64_t n) {
    vec v[BAND];
    UNROLLED for (int k = 0; k < BAND; k++) v[k] = k < rows ? load_n(at + k * stride, n, 0) : splat(0);
    return ((v[0] + v[1]) + (v[2] + v[3])) + ((v[4] + v[5]) + (v[6] + v[7]));
}

static void wide_column_sums(const matrix a, real *result) {
    /* The last vector overlaps the one before it, so it has a sum of its own. */
    const int64_t last = a.cols - LANES;
    vec last_sum = splat(0);
    for (int64_t first = 0; first < a.rows; first += BAND) {
#define ADD_BAND(rows)                                                         \
    for (int64_t col = 0; col < last; col += LANES) {                          \
        const vec band = add_band(place(&a, first, col), a.stride, rows, LANES); \
        store(result + col, first ? load(result + col) + band : band);         \
    }                                                                          \
    last_sum += add_band(place(&a, first, last), a.stride, rows, LANES)
        if (first + BAND <= a.rows) { ADD_BAND(BAND); }
        else { ADD_BAND(a.rows - first); }
    }
    store(result + last, last_sum);
}

static void row_sum(ck_tile x, real *sums) {
    if (x.column_major && x.n_rows >= 2 * LANES && x.n_cols <= BAND * MAX_BANDS)
        wide_column_sums(as_matrix(x), sums);
    else tile_sums(PLAIN, x, x, NULL, NOTHING_AHEAD, sums);
}

static void row_dot(ck_tile a, ck_tile b, real *sums) {
    tile_sums(PRODUCT, a, b, NULL, NOTHING_AHEAD, sums);
}

/* Skipping the zeros of y changes a sum only if it is NaN, so the quicker dot product goes first. */
static void row_dot_nonzero(ck_tile y, ck_tile grad, real *sums) {
    row_dot(y, grad, sums);
    int has_nan = 0;
    for (int64_t r = 0; r < y.n_rows; r++) has_nan |= sums[r] != sums[r];
    if (has_nan) tile_sums(NONZERO_PRODUCT, y, grad, NULL, NOTHING_AHEAD, sums);
}

static void row_sum_unmasked(ck_tile y, ck_tile grad, real *sums) {
    tile_sums(UNMASKED, y, grad, NULL, NOTHING_AHEAD, sums);
}

static void row_exp_sum(ck_tile z, const real *maxima, ck_tile exps, ck_strided ahead, real *sums) {
    tile_sums(STORED_EXP, z, exps, maxima, ahead, sums);
}

static void row_exp_sum_minus_one(ck_tile z, const real *maxima, ck_tile exps, ck_strided ahead,
                                  real *sums) {
    if (exps.data) tile_sums(STORED_EXP_BUT_ONE, z, exps, maxima, ahead, sums);
    else tile_sums(EXP_BUT_ONE, z, z, maxima, ahead, sums);
}
