/* The steps of softmax before and after the sum of exponentials. */
#pragma once

#include "../vec/exp.h"
#include "../vec/vec.h"
#include "matrix.h"
#include "maxima.h"
#include "sums.h"

INLINE void mask_block(const matrix x, const ck_masking how, int scale_only, const matrix dst) {
    const vec clip = splat(how.clip), scale = splat(how.scale), dropped = splat(-INFINITY);
    const matrix masks = as_matrix(how.mask);
    for (int64_t r = 0; r < x.rows; r++) {
        int64_t visible = x.cols;
        if (how.n_visible) visible = least(visible, how.n_visible[r * how.visible_step] - how.first_col);
        if (visible < 0) visible = 0;
        EACH_VECTOR(col, n, visible, {
            vec z = load_n(place(&x, r, col), n, 0);
            if (!scale_only) z = minimum(clip, maximum(-clip, z));
            z *= scale;
            if (!scale_only && masks.data) {
                vec m = load_n(place(&masks, r, col), n, 0);
                z = how.mask_is_bool ? choose(equal(m, splat(0)), dropped, z)
                                     : choose(equal(m, dropped), dropped, z + m);
            }
            store_n(place(&dst, r, col), n, z);
        });
        EACH_VECTOR(i, n, x.cols - visible, { store_n(place(&dst, r, visible + i), n, dropped); });
    }
}

static void clip_scale_mask(ck_tile x, const ck_masking *how, ck_tile out) {
    if (how->clip == INFINITY && !how->mask.data) mask_block(as_matrix(x), *how, 1, as_matrix(out));
    else mask_block(as_matrix(x), *how, 0, as_matrix(out));
}

static void merge_exp_sums(ck_tile chunk_maxima, ck_tile chunk_sums, ck_tile weights, real *maxima,
                           real *sums) {
    row_max(chunk_maxima, maxima);
    row_exp_sum(chunk_maxima, maxima, weights, (ck_strided){weights.data}, sums);
    row_dot(weights, chunk_sums, sums);
}

static void merge_exp_sums_minus_one(ck_tile chunk_maxima, ck_tile chunk_sums, ck_tile weights,
                                     real *maxima, real *sums) {
    /* Each chunk left a 1 out of its sum, and only one of those stays out. */
    row_max(chunk_maxima, maxima);
    row_exp_sum_minus_one(chunk_maxima, maxima, weights, (ck_strided){weights.data}, sums);
    real *weighted_sums = (real *)chunk_maxima.data;
    row_dot(weights, chunk_sums, weighted_sums);
    for (int64_t r = 0; r < weights.n_rows; r++) sums[r] += weighted_sums[r];
}

static void reciprocal(const real *sums, int64_t count, double of_zero, real *factors) {
    EACH_VECTOR(i, n, count, {
        vec sum = load_n(sums + i, n, 1);
        store_n(factors + i, n, choose(equal(sum, splat(0)), splat(of_zero), 1 / sum));
    });
}

static void add_log1p(const real *maxima, const real *sums, int64_t count, real *result) {
    EACH_VECTOR(i, n, count, {
        store_n(result + i, n, log_one_plus(load_n(sums + i, n, 0)) + load_n(maxima + i, n, 0));
    });
}

static void log_normalizers(real *maxima, const real *sums, int64_t count, int masked, real *logs) {
    EACH_VECTOR(i, n, count, {
        vec top = load_n(maxima + i, n, 0);
        if (masked) top = zero_where(equal(top, splat(-INFINITY)), top);
        store_n(maxima + i, n, top);
        store_n(logs + i, n, log_one_plus(load_n(sums + i, n, 0)) + (top - top));
    });
}
