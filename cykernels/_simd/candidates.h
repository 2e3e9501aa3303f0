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

INLINE void insert_candidate(ck_candidates *best, real score, int64_t row, const ck_filter *filter) {
    key *keys = best->keys;
    const key new = key_of(score);
    if (new <= best->bar || (filter && !ck_is_allowed(filter, row))) return;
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
INLINE void look_ahead(ck_candidates *best, const real *scores, int64_t count, ck_row_numbers rows,
                       const ck_filter *filter) {
    const real bar = best->bar > NAN_KEY ? score_of(best->bar) : -INFINITY;
    real floor = INFINITY;
    for (int64_t i = count - 1, left = best->k; i >= 0 && scores[i] > bar; i--) {
        if (filter && !ck_is_allowed(filter, ck_row_number(&rows, i))) continue;
        floor = scores[i] < floor ? scores[i] : floor;
        if (!--left) return raise_bar_to_just_below(best, floor);
    }
}

static int64_t offer_scores(ck_candidates *state, const real *scores, int64_t count,
                            ck_row_numbers rows, const ck_filter *filter) {
    ck_candidates best = *state;
    if (count > 2 * best.k + 64) look_ahead(&best, scores, count, rows, filter);
    int64_t i = 0;
#define OFFER(at) insert_candidate(&best, scores[at], ck_row_number(&rows, at), filter)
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

static double bar_of(const ck_candidates *best) {
    return best->bar > NAN_KEY ? score_of(best->bar) : NAN;
}

static int64_t list_columns_above(const real *scores, int64_t n_rows, int64_t n_cols, int64_t step,
                                  const real *bars, int64_t *columns) {
    int64_t count = 0;
    EACH_VECTOR(i, n, n_cols, {
        const vec bar = load_n(bars + i, n, 0);
        mask above = less(bar, load_n(scores + i, n, 0));
        for (int64_t r = 1; r < n_rows; r++) above |= less(bar, load_n(scores + r * step + i, n, 0));
        unsigned hits = mask_bits(above) | (mask_bits(is_number(bar)) ^ ((1u << LANES) - 1));
        for (; hits; hits &= hits - 1) columns[count++] = i + __builtin_ctz(hits);
    });
    return count;
}

static int64_t list_at_least(const real *scores, int64_t count, double floor, int64_t *places) {
    const vec low = splat(floor);
    int64_t found = 0;
#define LIST(at, n)                                                                  \
    {                                                                                \
        const vec v = load_n(scores + at, n, NAN);                                   \
        unsigned hits = mask_bits(is_number(v)) & ~mask_bits(less(v, low));          \
        for (; hits; hits &= hits - 1) places[found++] = at + __builtin_ctz(hits);   \
    }
    EACH_GROUP(i, n, count, {
        mask below[GROUP];
        IN_GROUP(k) below[k] = less(load(scores + i + k * LANES), low);
        if (all_lanes(below[0] & below[1] & below[2] & below[3])) continue;
        for (int64_t at = i; at < i + GROUP * LANES; at += LANES) LIST(at, LANES)
    }, LIST(i, n));
    return found;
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
