/* Selection on keys: integers that order as the values do, with NaN largest and both zeros equal. */
#pragma once

#include "../vec/vec.h"
#include "matrix.h"
#include "sort.h"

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

INLINE void matrix_max_keys(const matrix a, ck_ordering ordering, key *keys) {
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
INLINE int max_keys_of_numbers(const matrix a, key *keys) {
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
    if (!ordering.is_float || ordering.flip || x.n_cols % LANES || max_keys_of_numbers(as_matrix(x), keys))
        matrix_max_keys(as_matrix(x), ordering, keys);
}

INLINE int64_t list_at_least(const char *values, int64_t count, ck_ordering ordering, key threshold,
                             int64_t first_index, key *keys, int64_t *indices) {
    if (threshold == KEY_MIN) {
        EACH_VECTOR(i, n, count, { store(keys + i, (vec)load_keys(values + i * REAL_BYTES, n, ordering)); });
        for (int64_t i = 0; indices && i < count; i++) indices[i] = first_index + i;
        return count;
    }
    int64_t found = 0;
    /* The loop over the hits ends on a branch that cannot be predicted, so it takes 64 at a time. */
    for (int64_t first = 0; first < count; first += 64) {
        key group[64];
        uint64_t hits = 0;
        EACH_VECTOR(i, n, least(64, count - first), {
            const ivec v = load_keys(values + (first + i) * REAL_BYTES, n, ordering);
            store(group + i, (vec)v);
            hits |= (uint64_t)mask_bits(key_greater(v, splat_key(threshold - 1))) << i;
        });
        for (; hits; hits &= hits - 1) {
            keys[found] = group[__builtin_ctzll(hits)];
            indices[found++] = first_index + first + __builtin_ctzll(hits);
        }
    }
    return found;
}

static int64_t keys_at_least(const char *values, int64_t count, ck_ordering ordering, int64_t threshold,
                             int64_t first_index, key *keys, int64_t *indices) {
    return list_at_least(values, count, ordering, threshold, first_index, keys, indices);
}

/* The keys are dealt into about 2k piles. At least k keys reach the k-th largest of the piles'
 * maxima, and in a random order only about 1.4k do. */
static int64_t list_contenders(const char *values, int64_t count, ck_ordering ordering, int64_t k,
                               key *keys, int64_t *indices, key *maxima) {
    const int64_t n_vectors = (2 * k + LANES - 1) / LANES, n_piles = n_vectors * LANES;
    if (count <= 2 * n_piles || n_piles > CK_MAX_RANKED)
        return keys_at_least(values, count, ordering, KEY_MIN, 0, keys, indices);
    EACH_VECTOR(i, n, count, { store(keys + i, (vec)load_keys(values + i * REAL_BYTES, n, ordering)); });
    for (int64_t pile = 0; pile < n_piles; pile += LANES) {
        ivec top = (ivec)load(keys + pile);
        for (int64_t i = pile + n_piles; i < count; i += n_piles) top = key_max(top, (ivec)load(keys + i));
        store(maxima + pile, (vec)top);
    }
    sort_keys(maxima, n_vectors);
    return list_at_least((char *)keys, count, (ck_ordering){0, 0}, maxima[n_piles - k], 0, keys, indices);
}

INLINE unsigned above(const key *keys, key limit) {
    return mask_bits(key_greater((ivec)load(keys), splat_key(limit)));
}

INLINE int64_t count_above(const key *keys, int64_t count, key limit) {
    int64_t total = 0;
    for (int64_t i = 0; i < count; i += LANES) total += __builtin_popcount(above(keys + i, limit));
    return total;
}

/* The cut is found by bisecting the range of keys, so no order of the input is a bad one. */
static int64_t keep_largest(key *keys, int64_t *indices, int64_t count, int64_t k) {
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

/* Each lane keeps its row's `slots` largest keys in order, and inserts one column after another.
 * It starts from the last, so that a key displaces its equals, and so also an empty slot. */
INLINE void insert_columns(int slots, const matrix a, int64_t first, ck_ordering ordering, int64_t k,
                           key *indices) {
    ivec keys[CK_INSERTION_MAX_K];
    vec columns[CK_INSERTION_MAX_K];
    const int64_t n = least(LANES, a.cols - first);
    UNROLLED for (int j = 0; j < slots; j++) keys[j] = splat_key(KEY_MIN), columns[j] = splat(0);
    for (int64_t col = a.rows - 1; col >= 0; col--) {
        const ivec inserted = n == LANES ? load_keys(place(&a, col, first), LANES, ordering)
                                         : load_keys(place(&a, col, first), n, ordering);
        const vec column = (vec)splat_key(col);
        UNROLLED for (int j = slots - 1; j >= 0; j--) {
            const vec arriving = j ? choose(key_greater(keys[j - 1], inserted), column, columns[j - 1]) : column;
            columns[j] = choose(key_greater(keys[j], inserted), columns[j], arriving);
            keys[j] = key_max(keys[j], j ? key_min(keys[j - 1], inserted) : inserted);
        }
    }
    UNROLLED for (int j = 0; j < slots; j++)
        if (j < k) store_part(indices + j * a.cols + first, n, columns[j]);
}

static void row_top_k_by_insertion(ck_tile x, ck_ordering ordering, int64_t k, key *indices) {
#define INSERT(slots) insert_columns(slots, as_matrix(x), first, ordering, k, indices)
    for (int64_t first = 0; first < x.n_rows; first += LANES)
        if (k <= 2) INSERT(2);
        else if (k <= 4) INSERT(4);
        else if (k <= 8) INSERT(8);
        else INSERT(CK_INSERTION_MAX_K);
}
