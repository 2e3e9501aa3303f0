/* Selection on keys: integers that order as the values do, with NaN largest and both zeros equal.
 * Arrays of keys and indices have room for one vector more than they hold. */

INLINE unsigned first_bits(int64_t n) { return (1u << n) - 1; }

/* Unused lanes hold KEY_MIN. */
INLINE ivec load_keys(const void *p, int64_t n, int is_float) {
    vec v = load_n(p, n, 0);
    if (is_float) {
        ivec bits = (ivec)(v + 0);
        ivec ordered = bits ^ ((bits >> (CK_BITS - 1)) & KEY_MAX);
        v = choose(is_number(v), (vec)ordered, (vec)splat_key(KEY_MAX));
    }
    if (!IS_FULL(n)) v = choose(key_greater(splat_key(n), lane_numbers()), v, (vec)splat_key(KEY_MIN));
    return (ivec)v;
}

INLINE void row_key_maxima(const ck_block a, int is_float, key *keys) {
    for (int64_t first = 0; first < a.rows; first += LANES) {
        const int64_t rows = least(LANES, a.rows - first);
        vec tops[LANES];
        for (int64_t r = 0; r < rows; r++) {
            ivec top = splat_key(KEY_MIN);
            EACH_VECTOR(col, n, a.cols, {
                top = key_max(top, load_keys(place(&a, first + r, col), n, is_float));
            });
            tops[r] = (vec)top;
        }
        for (int64_t r = rows; r < LANES; r++) tops[r] = splat(0);
        store(keys + first, fold_each(FOLD_KEY_MAX, tops));
    }
}

static void key_maxima(const ck_block *a, int is_float, void *keys) {
    if (is_float) row_key_maxima(*a, 1, keys);
    else row_key_maxima(*a, 0, keys);
}

/* Appends the keys that are `floor` or more, with their indices, and returns their number. */
static int64_t collect(const char *src, int64_t count, int is_float, int64_t floor,
                       int64_t first_index, void *found_keys, int64_t *indices) {
    key *keys = found_keys;
    if (floor <= KEY_MIN) {
        EACH_VECTOR(i, n, count, { store(keys + i, (vec)load_keys(src + i * REAL_BYTES, n, is_float)); });
        for (int64_t i = 0; i < count; i++) indices[i] = first_index + i;
        return count;
    }
    int64_t found = 0;
    EACH_VECTOR(i, n, count, {
        ivec v = load_keys(src + i * REAL_BYTES, n, is_float);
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

/* Keeps the k largest keys in their order, and of equal keys the first. Returns the least kept.
 * The cut is found by halving the range of keys, so no order of the input is a bad one. */
static int64_t keep_largest(void *candidates, int64_t *indices, int64_t count, int64_t k) {
    key *keys = candidates, low = KEY_MAX, high = KEY_MIN;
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

/* Writes the indices of the k largest keys, largest first, by counting what beats each key.
 * `ranked` has room for k + 1. */
static void rank(const void *candidates, const int64_t *indices, int64_t count, int64_t k,
                 int64_t *ranked) {
    const key *keys = candidates;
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
        for (int64_t i = 0; i < n; i++) ranked[least(places[i], k)] = indices[first + i];
    }
}
