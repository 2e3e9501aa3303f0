/* Cuts the ranking of a row's values, by count (top-k) or by weight (top-p), without a sort.
 *
 * Bisection narrows down the value at the cut with vector passes. Every few passes the values that
 * are still in question are copied out, so most passes are short. No value may be NaN or +inf.
 */
#pragma once

#include "../vec/groups.h"
#include "../vec/shuffle.h"
#include "../vec/vec.h"

/* Sums of more vectors than this go on in double, so that their error does not grow with a row. */
#define SUM_BLOCK (64 * LANES)

typedef struct {
    double weight;
    int64_t count;
} tally;

/* The values above `limit`. Without `weights`, each weighs 1. */
INLINE tally tally_above(const real *values, const real *weights, int64_t count, real limit) {
    tally total = {0, 0};
    for (int64_t first = 0; first < count; first += SUM_BLOCK) {
        vec sums[GROUP] = {0};
#define TALLY(at, n, sum)                                                               \
    {                                                                                   \
        const mask above = less(splat(limit), load_n(values + first + at, n, -INFINITY)); \
        total.count += __builtin_popcount(mask_bits(above));                            \
        if (weights) sum = add_where(above, sum, load_n(weights + first + at, n, 0));   \
    }
        EACH_GROUP(i, n, least(SUM_BLOCK, count - first),
                   { IN_GROUP(k) TALLY(i + k * LANES, LANES, sums[k]) }, TALLY(i, n, sums[0]));
        if (weights) total.weight += horizontal_sum(group_sum(sums));
    }
    if (!weights) total.weight = total.count;
    return total;
}

/* A bit for each of the first 64 values that lies in (low, high]. */
INLINE uint64_t bits_between(const real *values, int64_t count, real low, real high) {
#define BITS(v) (uint64_t)mask_bits(less(splat(low), v) & ~less(splat(high), v))
    uint64_t bits = 0;
    if (count >= 64) {
        UNROLLED for (int i = 0; i < 64; i += LANES) bits |= BITS(load(values + i)) << i;
    } else
        EACH_VECTOR(i, n, count, { bits |= BITS(load_n(values + i, n, -INFINITY)) << i; });
    return bits;
}

/* The shortest prefix of the ranking that weighs `target` > 0 is every value above `value`, and
 * the first `ties` that equal it. */
typedef struct {
    real value;
    int64_t ties;
} cutoff;

/* `high` is the largest value, and `low` a guess at how far down the cut may lie. `work` has room
 * for 2 * count values. */
INLINE cutoff find_cutoff(const real *values, const real *weights, int64_t count, real low,
                          real high, double target, real *work) {
    real *const kept_values = work, *const kept_weights = work + count;
    for (;;) {
        /* The cut lies in (limit, high], and `passed` is what lies above that. */
        real limit = -INFINITY;
        tally passed = {0, 0};
        int64_t n_above = count;
        for (int pass = 0; pass < 8 && 16 * (n_above - passed.count) > count; pass++) {
            real middle = low / 2 + high / 2;
            if (!(low <= middle && middle < high)) middle = low;
            const tally above = tally_above(values, weights, count, middle);
            if (above.weight >= target) limit = low = middle, n_above = above.count;
            else high = middle, passed = above;
            if (low == high || n_above - passed.count < 2) break;
        }
        int64_t kept = 0;
        real smallest = INFINITY, largest = -INFINITY;
        for (int64_t first = 0; first < count; first += 64)
            for (uint64_t hits = bits_between(values + first, count - first, limit, high); hits;
                 hits &= hits - 1) {
                const int64_t at = first + __builtin_ctzll(hits);
                const real value = values[at];
                smallest = value < smallest ? value : smallest;
                largest = value > largest ? value : largest;
                if (weights) kept_weights[kept] = weights[at];
                kept_values[kept++] = value;
            }
        if (!kept) return (cutoff){high, 0}; /* The whole row weighs less than the target. */
        target -= passed.weight;
        if (smallest == largest) {
            const double ties = weights ? ceil(target / kept_weights[0]) : target;
            return (cutoff){largest, ties < kept ? ties : kept};
        }
        values = kept_values, weights = weights ? kept_weights : NULL, count = kept;
        low = smallest, high = largest;
    }
}

/* Sets `dst` to `fill` wherever the value comes after the cut. `dst` may be `values`. */
INLINE void fill_after(cutoff cut, const real *values, int64_t count, real fill, real *dst) {
    EACH_VECTOR(i, n, count, {
        const vec v = load_n(values + i, n, -INFINITY);
        store_n(dst + i, n, choose(less(v, splat(cut.value)), splat(fill), load_n(dst + i, n, 0)));
        for (unsigned ties = mask_bits(equal(v, splat(cut.value))); ties; ties &= ties - 1)
            if (cut.ties-- <= 0 && __builtin_ctz(ties) < n) dst[i + __builtin_ctz(ties)] = fill;
    });
}
