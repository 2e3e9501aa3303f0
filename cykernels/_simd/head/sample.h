/* The steps of drawing a token from one row of logits.
 *
 * A token's weight is its probability over the likeliest token's: exp((logit - max) / temperature).
 */
#pragma once

#include "../vec/exp.h"
#include "../vec/groups.h"
#include "../vec/shuffle.h"
#include "../vec/vec.h"
#include "cutoff.h"

/* The lane-wise maxima of GROUP vectors. `numbers` loses the lanes that met a NaN. */
INLINE void group_maxima(const real *logits, int64_t count, vec maxima[GROUP], mask *numbers) {
    IN_GROUP(k) maxima[k] = splat(-INFINITY);
    EACH_GROUP(i, n, count, {
        vec v[GROUP];
        IN_GROUP(k) v[k] = in_register(load(logits + i + k * LANES));
        IN_GROUP(k) maxima[k] = maximum(maxima[k], v[k]);
        /* A sum is also NaN for +inf and -inf, but then the row is refused anyway. */
        *numbers &= is_number(v[0] + v[1]) & is_number(v[2] + v[3]);
    }, {
        const vec v = load_n(logits + i, n, -INFINITY);
        maxima[0] = maximum(maxima[0], v);
        *numbers &= is_number(v);
    });
}

static double largest_logit(const real *logits, int64_t count) {
    vec maxima[GROUP];
    mask numbers = is_number(splat(0));
    group_maxima(logits, count, maxima, &numbers);
    return all_lanes(numbers) ? horizontal_max(group_max(maxima)) : NAN;
}

static int64_t find_first(const real *logits, int64_t count, double value) {
    EACH_VECTOR(i, n, count, {
        const unsigned hits = mask_bits(equal(load_n(logits + i, n, NAN), splat(value)));
        if (hits) return i + __builtin_ctz(hits);
    });
    return 0;
}

NOINLINE cutoff cut_by_count(const real *values, int64_t count, real max, int64_t k, real *work) {
    return find_cutoff(values, NULL, count, max, max, k, work);
}

/* Of any k disjoint groups of logits, each has one that is as large as the least of their maxima.
 * So that is a threshold for the top k, and with several times k groups few others reach it. */
static double list_top_k(const real *logits, int64_t *count, int64_t k, real *kept, int64_t *ids,
                       real *work) {
    const int64_t group = GROUP * LANES, chunks = (4 * k + group - 1) / group;
    const int64_t chunk = (*count / chunks + group) / group * group;
    mask numbers = is_number(splat(0));
    vec maxima[GROUP], overall = splat(-INFINITY);
    int64_t found = 0;
    for (int64_t first = 0; first < *count; first += chunk, found += group) {
        group_maxima(logits + first, least(chunk, *count - first), maxima, &numbers);
        IN_GROUP(i) store(kept + found + i * LANES, maxima[i]);
        overall = maximum(overall, group_max(maxima));
    }
    const real max = all_lanes(numbers) ? horizontal_max(overall) : NAN;
    if (!isfinite(max)) return max;

    real limit = -INFINITY;
    if (chunk > 2 * group) {
        const cutoff threshold = cut_by_count(kept, found, max, k, work);
        /* With fewer than k maxima above -inf, the cut is no threshold. */
        if (tally_above(kept, NULL, found, -INFINITY).count >= k) limit = just_below(threshold.value);
    }
    found = 0;
    for (int64_t first = 0, n = *count; first < n; first += 64) {
        if (found + 64 > CK_LIST_CAPACITY(k)) { /* Later tokens then have to beat the k-th. */
            const cutoff cut = cut_by_count(kept, found, max, k, work);
            fill_after(cut, kept, found, -INFINITY, kept);
            int64_t left = 0;
            for (int64_t i = 0; i < found; i++)
                if (kept[i] > -INFINITY) kept[left] = kept[i], ids[left++] = ids[i];
            found = left, limit = cut.value;
        }
        uint64_t hits = bits_between(logits + first, n - first, limit, INFINITY);
        for (; hits; hits &= hits - 1, found++) {
            ids[found] = first + __builtin_ctzll(hits);
            kept[found] = logits[ids[found]];
        }
    }
    if (found > k)
        fill_after(cut_by_count(kept, found, max, k, work), kept, found, -INFINITY, kept);
    *count = found;
    return max;
}

/* 1 / temperature as three factors, since it may lie far outside the working type's range.
 *
 * `before` halves the logits if their difference could overflow and still matter. `coarse` is a
 * power of two. No factor is 0 or inf, which would turn a difference of -inf or 0 into NaN. */
typedef struct {
    vec before, coarse, fine;
} inverse_temperature;

INLINE inverse_temperature invert_temperature(double temperature) {
    const double before = temperature > 1 ? 0.5 : 1;
    const double coarse = temperature < 0x1p-100 ? 0x1p64 : temperature > 0x1p100 ? 0x1p-64 : 1;
    const double fine = 1 / (temperature * coarse * before);
    return (inverse_temperature){
        splat(before), splat(coarse),
        splat(fine > REAL_MAX ? REAL_MAX : fine < SMALLEST_NORMAL ? SMALLEST_NORMAL : fine)};
}

INLINE vec exponent(vec logit, vec max, inverse_temperature factor) {
    return mul_add(logit, factor.before, -max * factor.before) * factor.coarse * factor.fine;
}

static double weigh(const real *logits, int64_t count, double max, double temperature,
                    real *weights) {
    const inverse_temperature factor = invert_temperature(temperature);
    double total = 0;
    for (int64_t first = 0; first < count; first += SUM_BLOCK) {
        const real *src = logits + first;
        real *dst = weights + first;
        vec v[GROUP], sum = splat(0);
        EACH_GROUP(i, n, least(SUM_BLOCK, count - first), {
            IN_GROUP(k) v[k] = exponent(load(src + i + k * LANES), splat(max), factor);
            exponentiate(v, GROUP);
            IN_GROUP(k) store(dst + i + k * LANES, v[k]);
            sum += group_sum(v);
        }, {
            v[0] = exponential(exponent(load_n(src + i, n, -INFINITY), splat(max), factor));
            store_n(dst + i, n, v[0]);
            sum += v[0];
        });
        total += horizontal_sum(sum);
    }
    return total;
}

static void keep_top_p(const real *logits, int64_t count, double max, double temperature, double p,
                       double total, real *weights, real *work) {
    /* Together, the tokens below this weigh too little to be needed. */
    const real low = fmax(max - temperature * log(count / (total * (1 - p)) + 1), -REAL_MAX);
    const cutoff cut = find_cutoff(logits, weights, count, low, max, p * total, work);
    fill_after(cut, logits, count, 0, weights);
}

static void keep_min_p(real *weights, int64_t count, double p) {
    EACH_VECTOR(i, n, count, {
        const vec v = load_n(weights + i, n, 0);
        store_n(weights + i, n, zero_where(less(v, splat(p)), v));
    });
}

INLINE double sum_of(const real *weights, int64_t count) {
    double total = 0;
    for (int64_t first = 0; first < count; first += SUM_BLOCK) {
        vec sums[GROUP] = {0};
        EACH_GROUP(i, n, least(SUM_BLOCK, count - first),
                   { IN_GROUP(k) sums[k] += load(weights + first + i + k * LANES); },
                   { sums[0] += load_n(weights + first + i, n, 0); });
        total += horizontal_sum(group_sum(sums));
    }
    return total;
}

/* The first part whose running sum exceeds `target`, which loses the sums before it. If rounding
 * leaves none, the last part that weighs anything. */
INLINE int64_t find_part(const double *sums, int64_t count, double *target) {
    int64_t last = 0;
    for (int64_t i = 0; i < count; i++) {
        if (sums[i] > *target) return i;
        *target -= sums[i];
        last = sums[i] > 0 ? i : last;
    }
    *target = INFINITY;
    return last;
}

/* Goes down a tree of partial sums, since a running sum over the row would not vectorise. */
static int64_t draw(const real *weights, int64_t count, double u) {
    enum { PARTS = 16 };
    double sums[PARTS], target = NAN;
    int64_t start = 0;
    while (count > 1) {
        const int64_t size = count <= PARTS ? 1 : ((count - 1) / (PARTS * PARTS) + 1) * PARTS;
        int64_t parts = 0;
        double total = 0;
        for (int64_t at = 0; at < count; at += size, parts++) {
            const real *part = weights + start + at;
            total += sums[parts] = size == 1 ? *part : sum_of(part, least(size, count - at));
        }
        if (isnan(target)) target = u * total;
        const int64_t part = find_part(sums, parts, &target);
        start += part * size, count = least(size, count - part * size);
    }
    return start;
}
