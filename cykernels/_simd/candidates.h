/* One query's best rows so far. Rows must be offered in order, so that ties keep the lower index.
 *
 * A few candidates are kept sorted. Many are appended to a buffer, which is cut back to the k best
 * whenever it fills. Either way, nearly all scores are dismissed by one vector comparison.
 */

#define NAN_KEY (KEY_MIN + 1)

/* An integer that orders as the scores do, with NaN below everything. */
INLINE key key_of(real score) {
    const key bits = ((ivec)splat(score + 0))[0];
    return score == score ? bits ^ (bits >> (CK_BITS - 1) & KEY_MAX) : NAN_KEY;
}

INLINE real score_of(key k) { return ((vec)splat_key(k ^ (k >> (CK_BITS - 1) & KEY_MAX)))[0]; }

INLINE void insert_candidate(ck_candidates *best, real score, int64_t row) {
    key *keys = best->keys;
    const key new = key_of(score);
    if (new <= best->bar) return;
    int64_t at = best->count;
    if (best->k <= CK_SORTED_CANDIDATES) {
        at = least(at, best->k - 1);
        best->count = at;
        for (; at && keys[at - 1] < new; at--)
            keys[at] = keys[at - 1], best->rows[at] = best->rows[at - 1];
    }
    keys[at] = new, best->rows[at] = row, best->n_inserted++;
    if (++best->count == best->k && best->k <= CK_SORTED_CANDIDATES && keys[best->k - 1] > best->bar)
        best->bar = keys[best->k - 1];
}

INLINE void raise_bar_to_just_below(ck_candidates *best, real score) {
    if (score > -INFINITY && key_of(just_below(score)) > best->bar)
        best->bar = key_of(just_below(score));
}

/* The least of any k scores is a floor for the best k. If scores rise, the last k give the highest. */
INLINE void look_ahead(ck_candidates *best, const real *scores, int64_t count, const char *allowed,
                       int64_t allowed_stride) {
    const real bar = best->bar > NAN_KEY ? score_of(best->bar) : -INFINITY;
    real floor = INFINITY;
    for (int64_t i = count - 1, left = best->k; i >= 0 && scores[i] > bar; i--) {
        if (allowed && !allowed[i * allowed_stride]) continue;
        floor = scores[i] < floor ? scores[i] : floor;
        if (!--left) return raise_bar_to_just_below(best, floor);
    }
}

static int64_t offer_scores(ck_candidates *state, const real *scores, int64_t count,
                            int64_t first_row, const char *allowed, int64_t allowed_stride) {
    ck_candidates best = *state;
    if (count > 2 * best.k + 64) look_ahead(&best, scores, count, allowed, allowed_stride);
    int64_t i = 0;
#define OFFER(at)                                   \
    if (!allowed || allowed[(at) * allowed_stride]) \
    insert_candidate(&best, scores[at], first_row + (at))
    /* Until k numbers have been seen, even -inf and NaN have a chance. */
    for (; i < count && best.bar <= NAN_KEY && best.count < 2 * best.k; i++) OFFER(i);
    vec bar = splat(score_of(best.bar));
    for (; i < count && best.count < 2 * best.k; i += GROUP * LANES) {
        uint64_t hits = 0;
        mask above[GROUP];
        for (; i + GROUP * LANES <= count; i += GROUP * LANES) {
            IN_GROUP(k) above[k] = less(bar, load(scores + i + k * LANES));
            if (!mask_bits(above[0] | above[1] | above[2] | above[3])) continue;
            IN_GROUP(k) hits |= (uint64_t)mask_bits(above[k]) << k * LANES;
            break;
        }
        if (!hits)
            EACH_VECTOR(j, n, count - i, {
                hits |= (uint64_t)mask_bits(less(bar, load_n(scores + i + j, n, NAN))) << j;
            });
        for (; hits; hits &= hits - 1) OFFER(i + __builtin_ctzll(hits));
        bar = splat(score_of(best.bar));
    }
    *state = best;
    return least(i, count);
}

static void raise_bar(ck_candidates *best, const ck_candidates *other) {
    if (other->bar > NAN_KEY) raise_bar_to_just_below(best, score_of(other->bar));
}

static void read_candidates(const ck_candidates *best, const int64_t *order, real *scores,
                            int64_t *rows) {
    const key *keys = best->keys;
    for (int64_t i = 0; i < best->count; i++) {
        const int64_t at = order ? order[i] : i;
        scores[i] = keys[at] == NAN_KEY ? NAN : score_of(keys[at]);
        rows[i] = best->rows[at];
    }
}
