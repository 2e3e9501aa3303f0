/* Formulas of one or two tiles, a and b, and of up to two values for each row, p and q. `formula`
 * is always a constant, so each is compiled into a loop of its own. */
#pragma once

#include "../vec/exp.h"
#include "../vec/groups.h"
#include "../vec/vec.h"
#include "conversions.h"
#include "matrix.h"
#include "subnormals.h"

typedef enum { SCALE, SHIFT, FILL, SCALED_DIFFERENCE, SOFTMAX_GRAD, LOG_SOFTMAX_GRAD } formula_kind;

typedef struct {
    const real *a, *b;
    const real *p, *q; /* For a column-major tile. */
    vec row_p, row_q, scalar;
} operands;

INLINE vec evaluate(formula_kind formula, int column_major, const operands *o, int64_t i, int64_t n) {
    const int uses_q = formula == SCALE || formula == SHIFT || formula == SCALED_DIFFERENCE;
    vec p = column_major ? load_n(o->p + i, n, 0) : o->row_p;
    vec q = column_major && uses_q ? load_n(o->q + i, n, 0) : o->row_q;
    if (formula == FILL) return choose(is_number(p), o->scalar, p);
    vec a = load_n(o->a + i, n, 0);
    if (formula == SCALE) return zero_where(less(a, q), a) * p;
    if (formula == SHIFT) return (a - p) - q;
    vec b = load_n(o->b + i, n, 0);
    if (formula == SCALED_DIFFERENCE) return flushed_product(a, p) - flushed_product(b, q);
    if (formula == SOFTMAX_GRAD) return zero_where(equal(a, splat(0)), a * (b - p) * o->scalar);
    vec e = exponential(minimum(splat(EXP_HIGHEST), a));
    return zero_where(equal(a, splat(-INFINITY)), (b - e * p) * o->scalar);
}

#define EVALUATE(i, n) evaluate(formula, column_major, o, i, n)

/* For a vector or more. The last one overlaps the one before, and is computed first because `dst`
 * may be an operand. */
INLINE void store_row(formula_kind formula, int column_major, const operands *o, int64_t cols,
                      real *dst) {
    const int64_t last = cols - LANES;
    const vec end = EVALUATE(last, LANES);
    int64_t i = 0;
    for (; i + (GROUP - 1) * LANES < last; i += GROUP * LANES)
        UNROLLED for (int k = 0; k < GROUP * LANES; k += LANES)
            store(dst + i + k, EVALUATE(i + k, LANES));
    for (; i < last; i += LANES) store(dst + i, EVALUATE(i, LANES));
    store(dst + last, end);
}

INLINE void stream_row(formula_kind formula, int column_major, const operands *o, int64_t cols,
                       real *dst) {
    const whole_lines lines = find_whole_lines(dst, cols, REAL_BYTES);
    EACH_VECTOR(i, n, lines.first, { store_n(dst + i, n, EVALUATE(i, n)); });
    _Pragma("GCC unroll 2") for (int64_t i = lines.first; i < lines.end; i += LANES)
        store_streaming(dst + i, EVALUATE(i, LANES));
    EACH_VECTOR(i, n, cols - lines.end, { store_n(dst + lines.end + i, n, EVALUATE(lines.end + i, n)); });
}

INLINE void map_block(formula_kind formula, int column_major, const matrix a, const matrix b,
                      const real *p, const real *q, real scalar, const matrix dst, int stream) {
    operands o = {.p = p, .q = q, .scalar = splat(scalar)};
    for (int64_t r = 0; r < dst.rows; r++) {
        real *row = (real *)place(&dst, r, 0);
        o.a = (const real *)place(&a, r, 0);
        o.b = (const real *)place(&b, r, 0);
        if (!column_major) {
            o.row_p = splat(p[r]);
            o.row_q = splat(q[r]);
        }
        if (dst.cols < LANES) store_part(row, dst.cols, evaluate(formula, column_major, &o, 0, dst.cols));
        else if (stream) stream_row(formula, column_major, &o, dst.cols, row);
        else store_row(formula, column_major, &o, dst.cols, row);
    }
}

INLINE void map(formula_kind formula, ck_tile a, ck_tile b, const real *p, const real *q,
                real scalar, ck_tile out) {
    const matrix x = as_matrix(a), y = as_matrix(b), dst = as_matrix(out);
    if (out.column_major) map_block(formula, 1, x, y, p, q, scalar, dst, out.stream);
    else map_block(formula, 0, x, y, p, q, scalar, dst, out.stream);
}

/* Under this, a product with `factor` would be subnormal, which is slow. */
INLINE vec product_threshold(vec factor) { return SMALLEST_NORMAL / minimum(splat(1), magnitude(factor)); }

static void row_scale(ck_tile exps, const real *factors, ck_tile out) {
    enum { BATCH = 2048 / REAL_BYTES };
    for (int64_t first = 0; first < out.n_rows; first += BATCH) {
        const int64_t count = least(BATCH, out.n_rows - first);
        real thresholds[BATCH];
        EACH_VECTOR(i, n, count, { store(thresholds + i, product_threshold(load_n(factors + first + i, n, 1))); });
        const ck_tile a = some_rows(exps, first, count);
        map(SCALE, a, a, factors + first, thresholds, 0, some_rows(out, first, count));
    }
}

static void row_shift(ck_tile z, const real *maxima, const real *logs, ck_tile out) {
    map(SHIFT, z, z, maxima, logs, 0, out);
}

static void row_fill(double value, const real *factors, ck_tile out) {
    map(FILL, out, out, factors, factors, value, out);
}

static void row_scaled_difference(ck_tile a, const real *a_factors, ck_tile b,
                                  const real *b_factors, ck_tile out) {
    map(SCALED_DIFFERENCE, a, b, a_factors, b_factors, 0, out);
}

static void row_softmax_grad(ck_tile y, ck_tile grad, const real *sums, double scale, ck_tile out) {
    map(SOFTMAX_GRAD, y, grad, sums, sums, scale, out);
}

static void row_log_softmax_grad(ck_tile y, ck_tile grad, const real *sums, double scale, ck_tile out) {
    map(LOG_SOFTMAX_GRAD, y, grad, sums, sums, scale, out);
}
