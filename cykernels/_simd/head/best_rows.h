/* One query's best rows so far. Rows must be offered in order, so that ties keep the lower index.
 *
 * A few rows are kept sorted. Many are appended to a buffer, which is cut back to the k best whenever it
 * fills. Either way, nearly all scores are dismissed by one vector comparison.
 */
#pragma once

#include "../vec/groups.h"
#include "../vec/shuffle.h"
#include "../vec/vec.h"

#define NAN_KEY (KEY_MIN + 1)

/* An integer that orders as the scores do, with NaN below everything. */
INLINE key key_of(real score) {
    const key bits = ((ivec)splat(score + 0))[0];
    return score == score ? bits ^ (bits >> (CK_BITS - 1) & KEY_MAX) : NAN_KEY;
}

INLINE real score_of(key k) { return ((vec)splat_key(k ^ (k >> (CK_BITS - 1) & KEY_MAX)))[0]; }

INLINE void insert_row(ck_best_rows *best, real score, int64_t row, const ck_filter *filter) {
    key *keys = best->keys;
    const key new = key_of(score);
    if (new <= best->key_to_beat || (filter && !ck_is_allowed(filter, row))) return;
    int64_t at = best->count;
    if (best->k <= CK_MAX_SORTED_ROWS) {
        at = least(at, best->k - 1);
        best->count = at;
        for (; at && keys[at - 1] < new; at--)
            keys[at] = keys[at - 1], best->rows[at] = best->rows[at - 1];
    }
    keys[at] = new, best->rows[at] = row, best->n_inserted++;
    if (++best->count == best->k && best->k <= CK_MAX_SORTED_ROWS && keys[best->k - 1] > best->key_to_beat)
        best->key_to_beat = keys[best->k - 1];
}

INLINE void raise_threshold(ck_best_rows *best, double threshold) {
    if (threshold > -INFINITY && key_of(just_below(threshold)) > best->key_to_beat)
        best->key_to_beat = key_of(just_below(threshold));
}

/* The least of any k scores is a threshold for the best k. If scores rise, the last k give the highest. */
INLINE void look_ahead(ck_best_rows *best, const real *scores, ck_selection rows, const ck_filter *filter) {
    const real to_beat = best->key_to_beat > NAN_KEY ? score_of(best->key_to_beat) : -INFINITY;
    real lowest = INFINITY;
    for (int64_t i = rows.count - 1, left = best->k; i >= 0 && scores[i] > to_beat; i--) {
        if (filter && !ck_is_allowed(filter, ck_number_at(&rows, i))) continue;
        lowest = scores[i] < lowest ? scores[i] : lowest;
        if (!--left) return raise_threshold(best, lowest);
    }
}

/* For k = 1, as in k-means. The best row would change at unpredictable places, which in a small table
 * takes longer than the products. So this finds the maximum, and then its place. It returns 0, with
 * nothing done, if no score is above -inf. */
INLINE int offer_largest(ck_best_rows *best, const real *scores, ck_selection rows) {
    vec v[GROUP];
    IN_GROUP(k) v[k] = splat(-INFINITY);
#define KEEP_LARGER(k, x) v[k] = choose(less(v[k], x), x, v[k]) /* NaN is never larger. */
    EACH_GROUP(i, n, rows.count, { IN_GROUP(k) KEEP_LARGER(k, load(scores + i + k * LANES)); },
               { KEEP_LARGER(0, load_n(scores + i, n, -INFINITY)); });
    const real top = horizontal_max(group_max(v));
    if (top == -INFINITY) return 0;
    for (int64_t first = 0; key_of(top) > best->key_to_beat; first += 64) {
        uint64_t hits = 0;
        EACH_VECTOR(i, n, least(rows.count - first, 64), {
            hits |= (uint64_t)mask_bits(equal(splat(top), load_n(scores + first + i, n, NAN))) << i;
        });
        if (!hits) continue;
        *(key *)best->keys = best->key_to_beat = key_of(top);
        best->rows[0] = ck_number_at(&rows, first + __builtin_ctzll(hits)), best->count = 1;
    }
    return 1;
}

static int64_t offer_scores(ck_best_rows *state, const real *scores, const ck_selection *offered,
                            const ck_filter *filter) {
    const ck_selection rows = *offered;
    const int64_t count = rows.count;
    if (state->k == 1 && !filter && count > 2 && offer_largest(state, scores, rows)) return count;
    ck_best_rows best = *state;
    if (count > 2 * best.k + 64) look_ahead(&best, scores, rows, filter);
    int64_t i = 0;
#define OFFER(at) insert_row(&best, scores[at], ck_number_at(&rows, at), filter)
    /* Until k numbers have been seen, even -inf and NaN have a chance. */
    for (; i < count && best.key_to_beat <= NAN_KEY && best.count < 2 * best.k; i++) OFFER(i);
    for (; i < count && best.count < 2 * best.k; i += GROUP * LANES) {
        const vec to_beat = splat(score_of(best.key_to_beat));
        uint64_t hits = 0;
        mask above[GROUP];
        for (; i + GROUP * LANES <= count; i += GROUP * LANES) {
            IN_GROUP(k) above[k] = less(to_beat, load(scores + i + k * LANES));
            if (!mask_bits(above[0] | above[1] | above[2] | above[3])) continue;
            IN_GROUP(k) hits |= (uint64_t)mask_bits(above[k]) << k * LANES;
            break;
        }
        if (!hits)
            EACH_VECTOR(j, n, count - i, {
                hits |= (uint64_t)mask_bits(less(to_beat, load_n(scores + i + j, n, NAN))) << j;
            });
        for (; hits; hits &= hits - 1) OFFER(i + __builtin_ctzll(hits));
    }
    *state = best;
    return least(i, count);
}

static void read_thresholds(const ck_best_rows *best, int64_t count, double *thresholds) {
    for (int64_t i = 0; i < count; i++)
        thresholds[i] = best[i].key_to_beat <= NAN_KEY ? -INFINITY : score_of(least(best[i].key_to_beat + 1, key_of(INFINITY)));
}

static void take_threshold(ck_best_rows *best, const ck_best_rows *sample) {
    if (sample->key_to_beat > NAN_KEY) raise_threshold(best, score_of(sample->key_to_beat));
}

static void read_best_rows(const ck_best_rows *best, const int64_t *order, real *scores, int64_t *rows) {
    const key *keys = best->keys;
    for (int64_t i = 0; i < best->count; i++) {
        const int64_t at = order ? order[i] : i;
        scores[i] = keys[at] == NAN_KEY ? NAN : score_of(keys[at]);
        rows[i] = best->rows[at];
    }
}
