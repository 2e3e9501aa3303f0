/* layer_norm and rms_norm, a row at a time. */
#pragma once

#include "../vec/groups.h"
#include "../vec/shuffle.h"
#include "../vec/vec.h"
#include "matrix.h"

enum { NORM_CHUNK = 2048 }; /* The sums of such chunks are added in double. */

/* The means of x - centre, and of its square. */
typedef struct {
    double first, second;
} moments;

INLINE moments moments_about(const real *x, int64_t count, real centre) {
    moments total = {0, 0};
    for (int64_t start = 0; start < count; start += NORM_CHUNK) {
        vec sums[GROUP] = {0}, squares[GROUP] = {0};
        EACH_GROUP(i, n, least(NORM_CHUNK, count - start), {
            IN_GROUP(k) {
                const vec d = load(x + start + i + k * LANES) - centre;
                sums[k] += d;
                squares[k] = mul_add(d, d, squares[k]);
            }
        }, {
            const vec d = load_n(x + start + i, n, centre) - centre;
            sums[0] += d;
            squares[0] = mul_add(d, d, squares[0]);
        });
        total.first += horizontal_sum(group_sum(sums)), total.second += horizontal_sum(group_sum(squares));
    }
    return (moments){total.first / count, total.second / count};
}

/* A row's mean is centre + rest, which has more digits than the working type. */
typedef struct {
    real centre, rest;
    double variance; /* With eps. */
} row_statistics;

INLINE row_statistics measure_row(int centres, const real *x, int64_t count, double eps) {
    if (!centres) return (row_statistics){0, 0, moments_about(x, count, 0).second + eps};
    /* About the first value, so that a constant row's mean is exact. */
    const real centre = x[0] + moments_about(x, count, x[0]).first;
    const moments m = moments_about(x, count, centre);
    return (row_statistics){centre, m.first, m.second - m.first * m.first + eps};
}

/* Writes the row times a power of two that brings it, or the root of eps, near 1. Returns that power. */
NOINLINE real bring_into_range(const real *x, int64_t count, double eps, real *dst) {
    vec sizes = splat(0);
    EACH_VECTOR(i, n, count, { sizes = maximum(sizes, magnitude(load_n(x + i, n, 0))); });
    const double size = fmax(horizontal_max(sizes), sqrt(eps));
    const real unit = ldexp(1, -ilogb(fmin(fmax(size, SMALLEST_NORMAL), 1 / SMALLEST_NORMAL)));
    EACH_VECTOR(i, n, count, { store_n(dst + i, n, load_n(x + i, n, 0) * unit); });
    return unit;
}

INLINE void normalize_rows(int centres, const matrix x, const real *weight, const real *bias, double eps, const matrix out) {
    /* Under this, squares that underflowed could matter. */
    const double least_variance = ldexp(SMALLEST_NORMAL, MANTISSA_BITS);
    for (int64_t r = 0; r < x.rows; r++) {
        const real *src = (const real *)place(&x, r, 0);
        real *dst = (real *)place(&out, r, 0);
        row_statistics row = measure_row(centres, src, x.cols, eps);
        if (!(row.variance >= least_variance && row.variance <= REAL_MAX)) {
            const real unit = bring_into_range(src, x.cols, eps, dst);
            src = dst, row = measure_row(centres, dst, x.cols, eps * unit * unit);
        }
        /* A constant row with no eps to speak of gives zeros. */
        const real factor = row.variance < least_variance ? 0 : 1 / sqrt(row.variance);
        EACH_VECTOR(i, n, x.cols, {
            vec y = load_n(src + i, n, 0);
            y = (centres ? y - row.centre - row.rest : y) * factor;
            if (weight) y *= load_n(weight + i, n, 0);
            if (centres && bias) y += load_n(bias + i, n, 0);
            store_n(dst + i, n, y);
        });
    }
}

static void normalize(ck_tile x, int centres, const real *weight, const real *bias, double eps, ck_tile out) {
    if (centres) normalize_rows(1, as_matrix(x), weight, bias, eps, as_matrix(out));
    else normalize_rows(0, as_matrix(x), weight, bias, eps, as_matrix(out));
}
