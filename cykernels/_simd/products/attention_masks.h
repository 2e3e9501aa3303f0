/* Which keys a query keeps, and what both layouts of attention share. */
#pragma once

#include "../vec/exp.h"
#include "../vec/vec.h"
#include "panels.h"

/* What a mask holds where it drops a key. */
INLINE real dropping(const ck_masking *masking) { return masking->mask_is_bool ? 0 : -INFINITY; }

/* A dropped score is replaced, since it may be NaN. */
INLINE vec masked(const ck_masking *masking, vec scores, vec mask_values) {
    const vec kept = masking->mask_is_bool ? scores : scores + mask_values;
    return choose(equal(mask_values, splat(dropping(masking))), splat(-INFINITY), kept);
}

/* How many of a block's `n_keys` keys the causal rule leaves to a query. */
INLINE int64_t count_visible(const ck_masking *masking, int64_t query, int64_t n_keys) {
    if (!masking->n_visible) return n_keys;
    const int64_t count = least(n_keys, masking->n_visible[query] - masking->first_col);
    return count < 0 ? 0 : count;
}

INLINE int keeps_key(const ck_masking *masking, int64_t query, int64_t k) {
    if (count_visible(masking, query, k + 1) <= k) return 0;
    return !masking->mask.data || row_of(masking->mask, query)[k] != dropping(masking);
}

/* See functions.inc. */
static int64_t trim_mask(ck_masking *masking) {
    ck_tile *tile = &masking->mask;
    const vec drops = splat(dropping(masking)), leaves = splat(masking->mask_is_bool ? 1 : 0);
    const int64_t n_rows = tile->stride ? tile->n_rows : 1, n_keys = tile->n_cols;
    int64_t first = n_keys, end = 0, n_changed = 0;
    EACH_VECTOR(k, n, n_keys, {
        unsigned all_drop = (1u << n) - 1, all_leave = all_drop;
        for (int64_t q = 0; q < n_rows && (all_drop | all_leave); q++) {
            const vec m = load_n(row_of(*tile, q) + k, n, 0);
            all_drop &= mask_bits(equal(m, drops)), all_leave &= mask_bits(equal(m, leaves));
        }
        const unsigned kept = ((1u << n) - 1) & ~all_drop;
        if (kept) first = least(first, k + __builtin_ctz(kept)), end = k + 32 - __builtin_clz(kept);
        n_changed += n - __builtin_popcount(all_leave);
    });
    tile->n_cols = end ? end - first : 0;
    const int64_t n_cut = n_keys - tile->n_cols; /* Those count as changed too. */
    tile->data = n_changed > n_cut ? tile->data + first * REAL_BYTES : NULL;
    return first;
}

/* For each row. The products can prefetch only rows that adjoin. */
INLINE int64_t bytes_to_prefetch(const ck_tile x) { return x.stride == x.n_cols * REAL_BYTES ? x.stride : 0; }
INLINE const char *after(const ck_tile x) { return (const char *)((uintptr_t)x.data + x.n_rows * x.stride); }

/* What is subtracted from scores before exp. While a query has no key, its maximum is -inf. */
INLINE vec shift_for(vec maxima) { return zero_where(equal(maxima, splat(-INFINITY)), maxima); }

/* The factor for what was summed under the `old` maxima. Under -inf, that is nothing. */
INLINE vec rescaling(vec old, vec maxima) {
    return exponential(zero_where(equal(old, splat(-INFINITY)), old - maxima));
}
