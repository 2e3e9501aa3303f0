/* Attention of a block of queries to one block of keys at a time, by the online softmax.
 *
 * A few queries take the layout of attention_rows.h, and more that of attention_panels.h.
 */
#pragma once

#include "../vec/vec.h"
#include "attention_masks.h"
#include "attention_panels.h"
#include "attention_rows.h"

/* Beyond this, a lane for each query is faster, though some lanes are idle. */
INLINE int has_few_queries(const ck_attention *state) { return state->n_queries <= LANES / 2; }

static void start_attention(ck_attention *state, ck_tile queries, double scale) {
    const int64_t n_queries = state->n_queries = queries.n_rows;
    for (int64_t q = 0; q < n_queries; q += LANES) {
        store((real *)state->maxima + q, splat(-INFINITY));
        store((real *)state->sums + q, splat(0));
    }
    const int64_t n_kept = has_few_queries(state) ? n_queries : whole_vectors(n_queries);
    memset(state->totals, 0, n_kept * state->value_width * REAL_BYTES);
    if (has_few_queries(state)) pack_query_rows(queries, scale, state->queries);
    else pack_query_panels(queries, scale, state->queries);
}

INLINE int is_finite(const ck_tile x) {
    vec zeros = splat(0);
    for (int64_t r = 0; r < x.n_rows; r++)
        EACH_VECTOR(i, n, x.n_cols, {
            const vec v = load_n(row_of(x, r) + i, n, 0);
            zeros = (vec)((ivec)zeros | (ivec)(v - v));
        });
    return all_lanes(is_number(zeros));
}

/* A weight of 0 would not cancel NaN or an infinity. So those are added here, for the queries that
 * keep their key, and the product gets a copy of the values with zeros in their place. */
NOINLINE ck_tile take_non_finite(const ck_attention *state, ck_tile values, const ck_masking *masking) {
    ck_tile finite = values;
    finite.data = state->finite_values, finite.stride = values.n_cols * REAL_BYTES;
    for (int64_t k = 0; k < values.n_rows; k++) {
        const real *value = row_of(values, k);
        EACH_VECTOR(i, n, values.n_cols, {
            const vec v = load_n(value + i, n, 0);
            store_n(row_of(finite, k) + i, n, choose(is_number(v - v), v, splat(0)));
        });
        if (is_finite((ck_tile){(char *)value, 1, values.n_cols})) continue;
        for (int64_t q = 0; q < state->n_queries; q++) {
            if (!keeps_key(masking, q, k)) continue;
            for (int64_t col = 0; col < values.n_cols; col++) {
                const int64_t at = has_few_queries(state) ? q * values.n_cols + col : place_in_panels(state, q, col);
                if (!isfinite(value[col])) ((real *)state->totals)[at] += value[col];
            }
        }
    }
    return finite;
}

static void attend(const ck_attention *state, ck_tile keys, ck_tile values, const ck_masking *masking) {
    if ((masking->mask.data || masking->n_visible) && !is_finite(values))
        values = take_non_finite(state, values, masking);
    if (has_few_queries(state)) attend_in_rows(state, keys, values, masking);
    else attend_in_panels(state, keys, values, masking);
}

static void finish_attention(const ck_attention *state, double without_keys, ck_tile out) {
    real *factors = state->scores;
    for (int64_t q = 0; q < state->n_queries; q += LANES) {
        const vec sum = load((real *)state->sums + q);
        store(factors + q, choose(equal(sum, splat(0)), splat(without_keys), 1 / sum));
    }
    if (has_few_queries(state)) scale_total_rows(state, factors, out);
    else scale_total_panels(state, factors, out);
}
