/* Attention for many queries, each in a lane of its own.
 *
 * The scores are keys @ queries.T and the totals values.T @ weights. So keys and values are read
 * where they lie, only the queries and the result are transposed, and no sum crosses the lanes.
 */
#pragma once

#include "../vec/exp.h"
#include "../vec/groups.h"
#include "../vec/vec.h"
#include "attention_masks.h"
#include "query_panels.h"

INLINE int64_t place_in_panels(const ck_attention *state, int64_t query, int64_t col) {
    const int64_t lane = query % PANEL_ROWS, first = query - lane;
    return first * state->value_width + col * panel_width(state->n_queries, first) + lane;
}

INLINE void mask_panel(const ck_attention *state, const ck_masking *masking, int64_t first, int64_t n_keys) {
    const int64_t width = panel_width(state->n_queries, first);
    real *scores = state->scores, *mask_values = state->spare;
    for (int64_t i = 0; masking->scale != 1 && i < n_keys * width; i += LANES)
        store(scores + i, load(scores + i) * (real)masking->scale);
    if (masking->mask.data) {
        transpose_rows(masking->mask, first, mask_values);
        for (int64_t i = 0; i < n_keys * width; i += LANES)
            store(scores + i, masked(masking, load(scores + i), load(mask_values + i)));
    }
    for (int64_t lane = 0; masking->n_visible && lane < width; lane += LANES) {
        real counts[LANES];
        int64_t n_common = n_keys;
        for (int i = 0; i < LANES; i++) {
            const int64_t count = count_visible(masking, least(first + lane + i, state->n_queries - 1), n_keys);
            counts[i] = count, n_common = least(n_common, count);
        }
        for (int64_t k = n_common; k < n_keys; k++) {
            real *at = scores + k * width + lane;
            store(at, choose(less(splat(k), load(counts)), load(at), splat(-INFINITY)));
        }
    }
}

/* Turns the scores of a vector of queries into weights, and brings their running values up to date. */
INLINE void weigh_lanes(real *scores, int64_t n_keys, int64_t width, real *maxima, real *sums,
                        real *totals, int64_t n_totals) {
    const int64_t n_grouped = n_keys - n_keys % GROUP;
    const vec old = load(maxima);
    vec tops[GROUP], weights[GROUP], added[GROUP] = {0};
    IN_GROUP(g) tops[g] = old;
    for (int64_t k = 0; k < n_grouped; k += GROUP)
        IN_GROUP(g) tops[g] = maximum(tops[g], load(scores + (k + g) * width));
    for (int64_t k = n_grouped; k < n_keys; k++) tops[0] = maximum(tops[0], load(scores + k * width));
    const vec top = group_max(tops), shift = shift_for(top), factor = rescaling(old, top);
    for (int64_t k = 0; k < n_grouped; k += GROUP) {
        IN_GROUP(g) weights[g] = load(scores + (k + g) * width) - shift;
        exponentiate(weights, GROUP);
        IN_GROUP(g) store(scores + (k + g) * width, weights[g]), added[g] += weights[g];
    }
    for (int64_t k = n_grouped; k < n_keys; k++) {
        const vec weight = exponential(load(scores + k * width) - shift);
        store(scores + k * width, weight), added[0] += weight;
    }
    store(maxima, top);
    store(sums, mul_add(load(sums), factor, group_sum(added)));
    if (all_lanes(equal(factor, splat(1)))) return;
    for (int64_t i = 0; i < n_totals; i++) store(totals + i * width, load(totals + i * width) * factor);
}

INLINE void attend_in_panels(const ck_attention *state, const ck_tile keys, const ck_tile values,
                             const ck_masking *masking) {
    real *scores = state->scores;
    const char *next_keys = after(keys);
    const int64_t key_bytes = bytes_to_prefetch(keys);
    for (int64_t first = 0; first < state->n_queries; first += PANEL_ROWS) {
        const int64_t width = panel_width(state->n_queries, first);
        int64_t n_keys = 0; /* That any of these queries sees. */
        for (int64_t q = least(first + width, state->n_queries) - 1; q >= first && n_keys < keys.n_rows; q--)
            if (count_visible(masking, q, keys.n_rows) > n_keys) n_keys = count_visible(masking, q, keys.n_rows);
        if (!n_keys) continue;
        const real *queries = (real *)state->queries + first * keys.n_cols;
        real *totals = (real *)state->totals + first * values.n_cols;
        multiply_panel((ck_strided){keys.data, keys.stride, REAL_BYTES}, n_keys, keys.n_cols, queries, width,
                       scores, 0, values.data, bytes_to_prefetch(values));
        mask_panel(state, masking, first, n_keys);
        for (int64_t lane = 0; lane < width; lane += LANES)
            weigh_lanes(scores + lane, n_keys, width, (real *)state->maxima + first + lane,
                        (real *)state->sums + first + lane, totals + lane, values.n_cols);
        multiply_panel((ck_strided){values.data, REAL_BYTES, values.stride}, values.n_cols, n_keys, scores, width,
                       totals, 1, next_keys, n_keys * key_bytes / values.n_cols);
    }
}

INLINE void scale_total_panels(const ck_attention *state, const real *factors, const ck_tile out) {
    for (int64_t first = 0; first < out.n_rows; first += PANEL_ROWS)
        transpose_back((real *)state->totals + first * out.n_cols, factors, first, out);
}
