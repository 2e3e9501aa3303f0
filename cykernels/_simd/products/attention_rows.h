/* Attention for a few queries, as in decoding. The lanes run along the rows of keys and values. */
#pragma once

#include "../vec/exp.h"
#include "../vec/shuffle.h"
#include "../vec/vec.h"
#include "attention_masks.h"
#include "multiply.h"
#include "score_rows.h"

INLINE void pack_query_rows(const ck_tile queries, real scale, real *packed) {
    const int64_t length = packed_length(REAL_FORMAT, queries.n_cols);
    for (int64_t q = 0; q < queries.n_rows; q++, packed += length) {
        pack_query(row_of(queries, q), queries.n_cols, REAL_FORMAT, packed);
        for (int64_t i = 0; i < length; i += LANES) store(packed + i, load(packed + i) * scale);
    }
}

/* Turns one query's scores into weights, and brings its running values up to date. */
INLINE void weigh_row(const ck_attention *state, const ck_masking *masking, int64_t q, real *scores, int64_t n_keys) {
    real *maxima = state->maxima, *sums = state->sums, *totals = (real *)state->totals + q * state->value_width;
    const int64_t n_visible = count_visible(masking, q, n_keys);
    const vec old = splat(maxima[q]);
    vec top = old, added = splat(0);
    EACH_VECTOR(k, n, n_keys, {
        vec score = load_n(scores + k, n, 0) * (real)masking->scale;
        if (masking->mask.data) score = masked(masking, score, load_n(row_of(masking->mask, q) + k, n, 0));
        score = choose(key_greater(splat_key(n_visible - k), lane_numbers()), score, splat(-INFINITY));
        store(scores + k, score), top = maximum(top, score);
    });
    top = splat(horizontal_max(top));
    const vec shift = shift_for(top), factor = rescaling(old, top);
    for (int64_t k = 0; k < n_keys; k += LANES) {
        const vec weight = exponential(load(scores + k) - shift);
        store(scores + k, weight), added += weight;
    }
    maxima[q] = top[0], sums[q] = sums[q] * factor[0] + horizontal_sum(added);
    if (factor[0] != 1) EACH_VECTOR(i, n, state->value_width, { store_n(totals + i, n, load_n(totals + i, n, 0) * factor); });
}

INLINE void attend_in_rows(const ck_attention *state, const ck_tile keys, const ck_tile values,
                           const ck_masking *masking) {
    const int64_t n_keys = keys.n_rows, step = whole_vectors(n_keys), n_whole = values.n_cols & -LANES;
    real *scores = state->scores;
    score_rows(state->queries, state->n_queries, &(ck_rows){keys.data, n_keys, keys.n_cols, keys.stride, REAL_FORMAT}, scores, step);
    for (int64_t q = 0; q < state->n_queries; q++) weigh_row(state, masking, q, scores + q * step, n_keys);
    /* The product loads whole vectors, which must not pass the end of a row. */
    real *ends = state->spare;
    for (int64_t k = 0; n_whole < values.n_cols && k < n_keys; k++)
        store(ends + k * LANES, load_part(row_of(values, k) + n_whole, values.n_cols - n_whole, splat(0)));
    product_tile tile = {{NULL, step * REAL_BYTES, REAL_BYTES}, n_keys, .c_stride = values.n_cols * REAL_BYTES,
                         .adds = 1, .ahead = (uintptr_t)after(keys), .ahead_step = least(CACHE_LINE, bytes_to_prefetch(keys))};
    for (int64_t col = 0; col < values.n_cols; col += tile.n_cols) {
        tile.n_cols = col < n_whole ? least(PANEL_ROWS, n_whole - col) : values.n_cols - col;
        tile.panel = col < n_whole ? row_of(values, 0) + col : ends;
        tile.panel_step = col < n_whole ? values.stride / REAL_BYTES : LANES;
        for (int64_t q = 0; q < state->n_queries; q += tile.n_rows) {
            tile.n_rows = queries_in_tile(state->n_queries - q);
            tile.a.data = (char *)(scores + q * step);
            tile.c = (char *)((real *)state->totals + q * values.n_cols + col);
            multiply_any_tile(&tile);
            tile.ahead += n_keys * tile.ahead_step;
        }
    }
}

INLINE void scale_total_rows(const ck_attention *state, const real *factors, const ck_tile out) {
    for (int64_t q = 0; q < out.n_rows; q++) {
        const real *totals = (real *)state->totals + q * out.n_cols;
        EACH_VECTOR(i, n, out.n_cols, { store_n(row_of(out, q) + i, n, load_n(totals + i, n, 0) * factors[q]); });
    }
}
