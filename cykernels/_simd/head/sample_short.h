/* Draws from short rows, a row to a lane, with the steps of sample.h. */
#pragma once

#include "../products/panels.h"
#include "../vec/exp.h"
#include "../vec/groups.h"
#include "../vec/vec.h"
#include "sample.h"

typedef double double_vec __attribute__((vector_size(LANES * sizeof(double))));

/* `share` of `total`, rounded up (1) or down (-1). Comparing a sum with that gives what comparing
 * it with the exact product would, which matters when equal weights put the cut on a boundary. */
INLINE vec share_of(const double share[LANES], vec total, int direction) {
    double_vec exact;
    memcpy(&exact, share, sizeof exact);
    exact *= __builtin_convertvector(total, double_vec);
    const vec nearest = __builtin_convertvector(exact, vec);
    const double_vec error = exact - __builtin_convertvector(nearest, double_vec);
    const mask wrong_way = less(splat(0), __builtin_convertvector(error, vec) * (real)direction);
    return choose(wrong_way, (vec)((ivec)nearest + direction), nearest);
}

/* For each of the GROUP tokens from j on, the sum of `amounts` over the tokens that rank before
 * it. Without `amounts`, their number. `n_cols` is a multiple of GROUP. */
INLINE void sums_before(const real *logits, const real *amounts, int64_t n_cols, int64_t j,
                        vec sums[GROUP]) {
    vec own[GROUP];
    IN_GROUP(k) own[k] = load(logits + (j + k) * LANES), sums[k] = splat(0);
#define ADD_IF_BEFORE(i, wins_ties)                                                          \
    IN_GROUP(k) {                                                                            \
        const vec other = load(logits + (i) * LANES);                                        \
        sums[k] = add_where(wins_ties ? ~less(other, own[k]) : less(own[k], other), sums[k], \
                            amounts ? load(amounts + (i) * LANES) : splat(1));               \
    }
    for (int64_t i = 0; i < j; i++) ADD_IF_BEFORE(i, 1)
    IN_GROUP(i) ADD_IF_BEFORE(j + i, i < k)
    for (int64_t i = j + GROUP; i < n_cols; i++) ADD_IF_BEFORE(i, 0)
}

INLINE vec column_sum(const real *weights, int64_t n_cols) {
    vec total = splat(0);
    for (int64_t j = 0; j < n_cols; j++) total += load(weights + j * LANES);
    return total;
}

typedef struct {
    inverse_temperature factor;
    vec top_k, min_p, is_greedy;
    double top_p[LANES];
    int any_top_k, any_top_p;
} lane_options;

INLINE lane_options spread_options(const ck_sampling *options, int64_t step, int64_t n_rows,
                                   int64_t n_cols) {
    lane_options lanes = {.any_top_k = 0};
    for (int r = 0; r < LANES; r++) {
        const ck_sampling row = options[least(r, n_rows - 1) * step];
        const int greedy = row.temperature == 0 || row.top_k == 1 || row.top_p == 0;
        lanes.is_greedy[r] = greedy;
        const inverse_temperature factor = invert_temperature(row.temperature);
        lanes.factor.before[r] = factor.before[0];
        lanes.factor.coarse[r] = factor.coarse[0];
        lanes.factor.fine[r] = factor.fine[0];
        lanes.top_k[r] = row.top_k;
        lanes.top_p[r] = row.top_p == 1 ? 2 : row.top_p; /* So that rounding drops no token. */
        lanes.min_p[r] = row.min_p;
        lanes.any_top_k |= !greedy && row.top_k < n_cols;
        lanes.any_top_p |= !greedy && row.top_p < 1;
    }
    return lanes;
}

/* Applies top_k and top_p, and returns whichever of `weights` and `spare` has the result. */
INLINE real *cut_lanes(const lane_options *lanes, const real *logits, int64_t n_cols, real *weights,
                       real *spare) {
    vec before[GROUP];
    for (int64_t j = 0; lanes->any_top_k && j < n_cols; j += GROUP) {
        sums_before(logits, NULL, n_cols, j, before);
        IN_GROUP(k) {
            real *weight = weights + (j + k) * LANES;
            store(weight, zero_where(~less(before[k], lanes->top_k), load(weight)));
        }
    }
    if (!lanes->any_top_p) return weights;
    const vec share = share_of(lanes->top_p, column_sum(weights, n_cols), 1);
    const vec enough = maximum(share, splat(SMALLEST_NORMAL)); /* The first token is always kept. */
    for (int64_t j = 0; j < n_cols; j += GROUP) {
        sums_before(logits, weights, n_cols, j, before);
        IN_GROUP(k) {
            const int64_t at = (j + k) * LANES;
            store(spare + at, zero_where(~less(before[k], enough), load(weights + at)));
        }
    }
    return spare;
}

/* Applies min_p and draws. A dropped token adds nothing, so it is never the first to exceed. */
INLINE vec draw_lanes(real *weights, int64_t n_cols, vec min_p, const double u[LANES]) {
    vec total = splat(0), drawn = splat(0);
    for (int64_t j = 0; j < n_cols; j++) {
        const vec weight = load(weights + j * LANES);
        total += zero_where(less(weight, min_p), weight);
        store(weights + j * LANES, total);
    }
    const vec target = share_of(u, total, -1);
    for (int64_t j = 0; j < n_cols - 1; j++) {
        const vec running = load(weights + j * LANES);
        drawn = add_where(~less(target, running) & less(running, total), drawn, splat(1));
    }
    return drawn;
}

static void sample_short_rows(const ck_rows *block, const ck_sampling *options,
                              int64_t options_step, const double *uniform, int64_t *ids,
                              int64_t step, real *work) {
    const int64_t n_cols = block->n_cols, padded = (n_cols + GROUP - 1) / GROUP * GROUP;
    real *const logits = work, *const weights = logits + padded * LANES;
    for (int64_t j = n_cols; j < padded; j++) store(logits + j * LANES, splat(-INFINITY));
    lane_options lanes = spread_options(options, 0, 1, n_cols);
    for (int64_t first = 0; first < block->n_rows; first += LANES) {
        const int64_t n_rows = least(LANES, block->n_rows - first);
        if (options_step)
            lanes = spread_options(options + first * options_step, options_step, n_rows, n_cols);
        double u[LANES] = {0};
        if (n_rows == LANES && step == 1) memcpy(u, uniform + first, sizeof u);
        else for (int64_t r = 0; r < n_rows; r++) u[r] = uniform[(first + r) * step];
        pack_panel(REAL_FORMAT, 1, block, first, logits);

        vec max = splat(-INFINITY), best = splat(CK_NOTHING_TO_DRAW), id = splat(0);
        mask valid = is_number(max);
        for (int64_t j = 0; j < n_cols; j++, id += 1) {
            const vec logit = load(logits + j * LANES);
            best = choose(less(max, logit), id, best);
            max = maximum(max, logit);
            valid &= less(logit, splat(INFINITY));
        }
        for (int64_t at = 0; at < padded * LANES; at += GROUP * LANES) {
            vec v[GROUP];
            IN_GROUP(k) v[k] = exponent(load(logits + at + k * LANES), max, lanes.factor);
            exponentiate(v, GROUP);
            IN_GROUP(k) store(weights + at + k * LANES, v[k]);
        }
        real *kept = cut_lanes(&lanes, logits, padded, weights, weights + padded * LANES);
        vec drawn = draw_lanes(kept, n_cols, lanes.min_p, u);
        drawn = choose(less(splat(0), lanes.is_greedy) | less(best, splat(0)), best, drawn);
        drawn = choose(valid, drawn, splat(CK_BAD_LOGIT));
        for (int64_t r = 0; r < n_rows; r++) ids[(first + r) * step] = drawn[r];
    }
}
