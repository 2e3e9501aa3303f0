/* layer_norm and rms_norm. */
#pragma once

#include "../vec/groups.h"
#include "../vec/shuffle.h"
#include "../vec/vec.h"
#include "matrix.h"

enum { NORM_BATCH = 16 };                 /* Rows. */
enum { NORM_CHUNK = 16 * GROUP * LANES }; /* Longer rows are summed pairwise. */

/* The sums or the means of x - centre, and of its square. */
typedef struct {
    double first, second;
} moments;

INLINE moments sum_chunk(const real *x, int64_t count, real centre) {
    vec sums[GROUP] = {0}, squares[GROUP] = {0};
    EACH_GROUP(i, n, count, {
        IN_GROUP(k) {
            const vec d = load(x + i + k * LANES) - centre;
            sums[k] += d;
            squares[k] = mul_add(d, d, squares[k]);
        }
    }, {
        const vec d = load_n(x + i, n, centre) - centre;
        sums[0] += d;
        squares[0] = mul_add(d, d, squares[0]);
    });
    return (moments){horizontal_sum(group_sum(sums)), horizontal_sum(group_sum(squares))};
}

NOINLINE moments sum_pairwise(const real *x, int64_t count, real centre) {
    if (count <= NORM_CHUNK) return sum_chunk(x, count, centre);
    const int64_t half = (count / 2 + NORM_CHUNK - 1) & -NORM_CHUNK;
    const moments a = sum_pairwise(x, half, centre), b = sum_pairwise(x + half, count - half, centre);
    return (moments){a.first + b.first, a.second + b.second};
}

INLINE moments moments_about(const real *x, int64_t count, real centre) {
    const moments sums = count <= NORM_CHUNK ? sum_chunk(x, count, centre) : sum_pairwise(x, count, centre);
    return (moments){sums.first * (1.0 / count), sums.second * (1.0 / count)};
}

/* About the first value, so that a constant row's mean is exact. */
INLINE real rough_mean(int centres, const real *x, int64_t count) {
    return centres ? x[0] + moments_about(x, count, x[0]).first : 0;
}

/* A row's mean is centre + rest, which has more digits than the working type. */
typedef struct {
    real centre, rest;
    double variance; /* With eps. */
} row_statistics;

INLINE row_statistics measure_row(int centres, const real *x, int64_t count, real centre, double eps) {
    const moments m = moments_about(x, count, centre);
    return (row_statistics){centre, m.first, m.second - (centres ? m.first * m.first : 0) + eps};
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

/* Each step is a long chain of dependent operations. So it is done for several rows before the next. */
INLINE void normalize_batch(int centres, const matrix x, const real *weight, const real *bias, double eps, const matrix out) {
    const double least_variance = ldexp(SMALLEST_NORMAL, MANTISSA_BITS); /* Under it, underflows could matter. */
    const real *sources[NORM_BATCH];
    row_statistics rows[NORM_BATCH];
    real factors[NORM_BATCH];
    for (int r = 0; r < x.rows; r++) {
        sources[r] = (const real *)place(&x, r, 0);
        rows[r].centre = rough_mean(centres, sources[r], x.cols);
    }
    for (int r = 0; r < x.rows; r++) rows[r] = measure_row(centres, sources[r], x.cols, centres ? rows[r].centre : 0, eps);
    for (int r = 0; r < x.rows; r++) {
        if (!(rows[r].variance >= least_variance && rows[r].variance <= REAL_MAX)) {
            real *dst = (real *)place(&out, r, 0);
            const real unit = bring_into_range(sources[r], x.cols, eps, dst);
            sources[r] = dst, rows[r] = measure_row(centres, dst, x.cols, rough_mean(centres, dst, x.cols), eps * unit * unit);
        }
        /* A constant row with no eps to speak of gives zeros. */
        factors[r] = rows[r].variance < least_variance ? 0 : 1 / sqrt(rows[r].variance);
    }
    for (int r = 0; r < x.rows; r++) {
        const real *src = sources[r], centre = rows[r].centre, rest = rows[r].rest, factor = factors[r];
        real *dst = (real *)place(&out, r, 0);
        EACH_VECTOR(i, n, x.cols, {
            vec y = load_n(src + i, n, 0);
            prefetch_near(src + i, x.rows * x.stride);
            y = (centres ? y - centre - rest : y) * factor;
            if (weight) y *= load_n(weight + i, n, 0);
            if (centres && bias) y += load_n(bias + i, n, 0);
            store_n(dst + i, n, y);
        });
    }
}

static void normalize(ck_tile x, int centres, const real *weight, const real *bias, double eps, ck_tile out) {
    for (int64_t first = 0; first < x.n_rows; first += NORM_BATCH) {
        const int64_t count = least(NORM_BATCH, x.n_rows - first);
        const matrix from = as_matrix(some_rows(x, first, count)), to = as_matrix(some_rows(out, first, count));
        if (centres) normalize_batch(1, from, weight, bias, eps, to);
        else normalize_batch(0, from, weight, bias, eps, to);
    }
}
