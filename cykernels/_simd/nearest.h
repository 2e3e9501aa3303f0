/* Each query's one best row, as in k-means. Candidates would change at unpredictable places, which
 * in a small table takes longer than the products. So this finds the maximum, and then its place. */

INLINE real largest_number(const real *scores, int64_t count) {
    vec v[GROUP];
    IN_GROUP(k) v[k] = splat(-INFINITY);
#define KEEP_LARGER(k, x) v[k] = choose(less(v[k], x), x, v[k]) /* NaN is never larger. */
    EACH_GROUP(i, n, count, { IN_GROUP(k) KEEP_LARGER(k, load(scores + i + k * LANES)); },
               { KEEP_LARGER(0, load_n(scores + i, n, -INFINITY)); });
    return horizontal_max(group_max(v));
}

/* Some score must be above the floor. */
INLINE int64_t first_above(const real *scores, int64_t count, real floor) {
    for (int64_t first = 0;; first += 64) {
        uint64_t hits = 0;
        EACH_VECTOR(i, n, least(count - first, 64), {
            hits |= (uint64_t)mask_bits(less(splat(floor), load_n(scores + first + i, n, -INFINITY))) << i;
        });
        if (hits) return first + __builtin_ctzll(hits);
    }
}

INLINE real value_of(real score, int distance) {
    return distance ? -square_root(splat(-score))[0] : score;
}

static unsigned offer_best(ck_candidates *best, const real *scores, int64_t n_queries, int64_t step,
                           int64_t count, ck_row_numbers rows, int distance) {
    const real epsilon = CK_BITS == 32 ? FLT_EPSILON : DBL_EPSILON;
    unsigned done = 0;
    for (int64_t q = 0; q < n_queries; q++, best++, scores += step) {
        const real top = largest_number(scores, count), size = magnitude(splat(top))[0];
        if (!(size >= 2 * LEAST_EXACT_SQUARES && size <= REAL_MAX / 2)) continue;
        const real value = value_of(top, distance);
        if (key_of(value) > best->bar) {
            /* Squares that differ a little may have the same root, and the first then wins. */
            const int64_t place = first_above(scores, count, top - 8 * epsilon * size);
            if (scores[place] != top) continue;
            *(key *)best->keys = best->bar = key_of(value);
            best->rows[0] = ck_row_number(&rows, place), best->count = 1;
        }
        done |= 1u << q;
    }
    return done;
}
