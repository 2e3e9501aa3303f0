/* Attention for many queries, each in a lane of its own.
 *
 * The scores are keys @ queries.T and the totals values.T @ weights. So keys and values are read
 * where they lie, only the queries and the result are transposed, and no sum crosses the lanes.
 */
#pragma once

#include "../vec/exp.h"
#include "../vec/groups.h"
#include "../vec/shuffle.h"
#include "../vec/vec.h"
#include "attention_masks.h"
#include "multiply.h"
#include "panels.h"

/* Of the panel that starts with query `first`. Only the last can be narrower than PANEL_ROWS. */
INLINE int64_t panel_width(int64_t n_queries, int64_t first) {
    return least(PANEL_ROWS, whole_vectors(n_queries - first));
}

INLINE int64_t place_in_panels(const ck_attention *state, int64_t query, int64_t col) {
    const int64_t lane = query % PANEL_ROWS, first = query - lane;
    return first * state->value_width + col * panel_width(state->n_queries, first) + lane;
}

NOINLINE void transpose_rows(const ck_tile x, int64_t first, real *panel) {
    const ck_rows rows = {x.data, x.n_rows, x.n_cols, x.stride, REAL_FORMAT};
    pack_panel(REAL_FORMAT, panel_width(x.n_rows, first) / LANES, &rows, first, panel);
}

INLINE void pack_query_panels(const ck_tile queries, real scale, real *panels) {
    for (int64_t first = 0; first < queries.n_rows; first += PANEL_ROWS)
        transpose_rows(queries, first, panels + first * queries.n_cols);
    for (int64_t i = 0; i < whole_vectors(queries.n_rows) * queries.n_cols; i += LANES)
        store(panels + i, load(panels + i) * scale);
}

/* c = a @ panel or, if it `adds`, c += a @ panel. A row of `panel` and of `c` has `width` values. */
INLINE void multiply_panel(ck_strided a, int64_t n_rows, int64_t depth, const real *panel, int64_t width,
                           real *c, int adds) {
    product_tile tile = {a, depth, 0, width, width * REAL_BYTES, panel, width, (char *)c, adds, (uintptr_t)c};
    for (int64_t row = 0; row < n_rows; row += tile.n_rows) {
        tile.n_rows = queries_in_tile(n_rows - row);
        tile.a.data = a.data + row * a.row_stride, tile.c = (char *)(c + row * width);
        multiply_any_tile(&tile);
    }
}

INLINE void mask_panel(const ck_attention *state, const ck_masking *masking, int64_t first, int64_t n_keys) {
    const int64_t width = panel_width(state->n_queries, first);
    real *scores = state->scores, *mask_values = state->spare;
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
    for (int64_t first = 0; first < state->n_queries; first += PANEL_ROWS) {
        const int64_t width = panel_width(state->n_queries, first);
        int64_t n_keys = 0; /* That any of these queries sees. */
        for (int64_t q = least(first + width, state->n_queries) - 1; q >= first && n_keys < keys.n_rows; q--)
            if (count_visible(masking, q, keys.n_rows) > n_keys) n_keys = count_visible(masking, q, keys.n_rows);
        if (!n_keys) continue;
        const real *queries = (real *)state->queries + first * keys.n_cols;
        real *totals = (real *)state->totals + first * values.n_cols;
        multiply_panel((ck_strided){keys.data, keys.stride, REAL_BYTES}, n_keys, keys.n_cols, queries, width, scores, 0);
        mask_panel(state, masking, first, n_keys);
        for (int64_t lane = 0; lane < width; lane += LANES)
            weigh_lanes(scores + lane, n_keys, width, (real *)state->maxima + first + lane,
                        (real *)state->sums + first + lane, totals + lane, values.n_cols);
        multiply_panel((ck_strided){values.data, REAL_BYTES, values.stride}, values.n_cols, n_keys, scores, width, totals, 1);
    }
}

INLINE void scale_total_panels(const ck_attention *state, const real *factors, const ck_tile out) {
    for (int64_t q = 0; q < out.n_rows; q += LANES) {
        const real *totals = (real *)state->totals + place_in_panels(state, q, 0);
        const int64_t width = panel_width(out.n_rows, q - q % PANEL_ROWS);
        const vec factor = load(factors + q);
        EACH_VECTOR(col, n, out.n_cols, {
            vec square[LANES];
            UNROLLED for (int i = 0; i < LANES; i++) square[i] = load(totals + (col + least(i, n - 1)) * width) * factor;
            transpose(square);
            UNROLLED for (int i = 0; i < LANES; i++)
                if (q + i < out.n_rows) store_n(row_of(out, q + i) + col, n, square[i]);
        });
    }
}
