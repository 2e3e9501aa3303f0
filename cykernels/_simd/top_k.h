/* Selection on keys: integers that order as the values do, with NaN largest and both zeros equal. */

INLINE unsigned first_bits(int64_t n) { return (1u << n) - 1; }

/* Unused lanes hold KEY_MIN. */
INLINE ivec load_keys(const void *p, int64_t n, ck_ordering ordering) {
    vec v = load_n(p, n, 0);
    if (ordering.is_float) {
        ivec bits = (ivec)(v + 0);
        ivec ordered = bits ^ ((bits >> (CK_BITS - 1)) & KEY_MAX);
        v = choose(is_number(v), (vec)ordered, (vec)splat_key(KEY_MAX));
    }
    v = (vec)((ivec)v ^ (key)ordering.flip);
    if (!IS_FULL(n)) v = choose(key_greater(splat_key(n), lane_numbers()), v, (vec)splat_key(KEY_MIN));
    return (ivec)v;
}

INLINE void block_max_keys(const block a, ck_ordering ordering, key *keys) {
    for (int64_t first = 0; first < a.rows; first += LANES) {
        const int64_t rows = least(LANES, a.rows - first);
        vec tops[LANES];
        for (int64_t r = 0; r < rows; r++) {
            ivec top = splat_key(KEY_MIN);
            EACH_VECTOR(col, n, a.cols, {
                top = key_max(top, load_keys(place(&a, first + r, col), n, ordering));
            });
            tops[r] = (vec)top;
        }
        for (int64_t r = rows; r < LANES; r++) tops[r] = splat(0);
        store(keys + first, fold_each(FOLD_KEY_MAX, tops));
    }
}

/* Floats are quicker to compare than their keys, but a maximum may drop NaN. So this also adds the
 * values up, and returns whether any sum was NaN, in which case its keys may be wrong. */
INLINE int max_keys_of_numbers(const block a, key *keys) {
    vec total = splat(0);
    for (int64_t first = 0; first < a.rows; first += LANES) {
        vec tops[LANES];
        UNROLLED for (int r = 0; r < LANES; r++) {
            const char *row = place(&a, least(first + r, a.rows - 1), 0);
            vec sum = tops[r] = load(row);
            for (int64_t at = VEC_BYTES; at < a.cols * REAL_BYTES; at += VEC_BYTES)
                tops[r] = maximum(tops[r], load(row + at)), sum += load(row + at);
            total += sum;
        }
        const vec maxima = fold_each(FOLD_MAX, tops);
        store(keys + first, (vec)load_keys(&maxima, LANES, (ck_ordering){1, 0}));
    }
    return mask_bits(is_number(total)) != first_bits(LANES);
}

static void row_max_keys(ck_tile x, ck_ordering ordering, key *keys) {
    if (!ordering.is_float || ordering.flip || x.n_cols % LANES || max_keys_of_numbers(as_block(x), keys))
        block_max_keys(as_block(x), ordering, keys);
}

static void to_keys(const char *values, int64_t count, ck_ordering ordering, key *keys) {
    EACH_VECTOR(i, n, count, { store(keys + i, (vec)load_keys(values + i * REAL_BYTES, n, ordering)); });
}

static int64_t keys_at_least(const char *values, int64_t count, ck_ordering ordering, key floor,
                             int64_t first_index, key *keys, int64_t *indices) {
    if (floor == KEY_MIN) {
        to_keys(values, count, ordering, keys);
        for (int64_t i = 0; i < count; i++) indices[i] = first_index + i;
        return count;
    }
    int64_t found = 0;
    EACH_VECTOR(i, n, count, {
        ivec v = load_keys(values + i * REAL_BYTES, n, ordering);
        for (unsigned hits = mask_bits(key_greater(v, splat_key(floor - 1))); hits; hits &= hits - 1) {
            keys[found] = v[__builtin_ctz(hits)];
            indices[found++] = first_index + i + __builtin_ctz(hits);
        }
    });
    return found;
}

INLINE unsigned above(const key *keys, key bar) {
    return mask_bits(key_greater((ivec)load(keys), splat_key(bar)));
}

INLINE int64_t count_above(const key *keys, int64_t count, key bar) {
    int64_t total = 0;
    for (int64_t i = 0; i < count; i += LANES) total += __builtin_popcount(above(keys + i, bar));
    return total;
}

/* The cut is found by bisecting the range of keys, so no order of the input is a bad one. */
static key keep_largest(key *keys, int64_t *indices, int64_t count, int64_t k) {
    key low = KEY_MAX, high = KEY_MIN;
    for (int64_t i = 0; i < count; i++) {
        low = keys[i] < low ? keys[i] : low;
        high = keys[i] > high ? keys[i] : high;
    }
    store(keys + count, (vec)splat_key(KEY_MIN));
    /* At least k keys are `low` or more, and `larger` keys, fewer than k, are above `high`. */
    int64_t larger = 0;
    while (low < high) {
        const key middle = low + (key)(((ukey)high - (ukey)low) / 2);
        const int64_t found = count_above(keys, count, middle);
        if (found <= k) high = middle, larger = found;
        else low = middle + 1;
        if (found == k) break;
    }
    int64_t kept = 0, ties = k - larger;
    key smallest = KEY_MAX;
    for (int64_t i = 0; i < count; i += LANES) {
        unsigned hits = !ties ? above(keys + i, high) : first_bits(least(LANES, count - i));
        if (ties && high > KEY_MIN) hits = above(keys + i, high - 1);
        for (; hits; hits &= hits - 1) {
            const int64_t at = i + __builtin_ctz(hits);
            if (keys[at] == high) {
                if (!ties) continue;
                ties--;
            }
            smallest = keys[at] < smallest ? keys[at] : smallest;
            keys[kept] = keys[at];
            indices[kept++] = indices[at];
        }
    }
    return smallest;
}

INLINE ivec count_where(mask m, ivec counts, key step) {
    return (ivec)choose(m, (vec)(counts + step), (vec)counts);
}

/* A key's place is the number of keys that beat it. */
static void rank_by_counting(const key *keys, int64_t count, int64_t k, int64_t *order) {
    for (int64_t first = 0; first < count; first += LANES) {
        const int64_t n = least(LANES, count - first);
        const ivec mine = (ivec)load_part(keys + first, n, splat(0));
        /* An earlier key wins a tie, so it beats whatever does not beat it. */
        ivec places = (key)first + lane_numbers();
        for (int64_t i = 0; i < first; i++)
            places = count_where(key_greater(mine, splat_key(keys[i])), places, -1);
        for (int64_t i = 0; i < n; i++) {
            const ivec other = splat_key(keys[first + i]);
            const mask earlier = key_greater(lane_numbers(), splat_key(i));
            places = count_where(earlier & key_greater(mine, other), places, -1);
            places = count_where(~earlier & key_greater(other, mine), places, 1);
        }
        for (int64_t i = first + n; i < count; i++)
            places = count_where(key_greater(splat_key(keys[i]), mine), places, 1);
        for (int64_t i = 0; i < n; i++) order[least(places[i], k)] = first + i;
    }
}

/* Each lane keeps its row's k largest keys in order, and inserts one column after another. */
static void row_top_k_by_insertion(ck_tile x, ck_ordering ordering, int64_t k, key *indices) {
    const block a = as_block(x);
    EACH_VECTOR(first, n, x.n_rows, {
        vec keys[CK_INSERTION_MAX_K], columns[CK_INSERTION_MAX_K];
        for (int64_t col = 0; col < x.n_cols; col++) {
            const ivec inserted = load_keys(place(&a, col, first), n, ordering);
            vec moving = (vec)inserted, moving_column = (vec)splat_key(col);
            for (int64_t j = 0; j < least(col, k); j++) {
                const mask gives_way = key_greater(inserted, (ivec)keys[j]);
                const vec old = keys[j], old_column = columns[j];
                keys[j] = choose(gives_way, moving, old);
                columns[j] = choose(gives_way, moving_column, old_column);
                moving = choose(gives_way, old, moving);
                moving_column = choose(gives_way, old_column, moving_column);
            }
            if (col < k) keys[col] = moving, columns[col] = moving_column;
        }
        for (int64_t j = 0; j < k; j++) store_n(indices + j * x.n_rows + first, n, columns[j]);
    });
}
