/* A bitonic sorting network on keys. It has no branch that depends on them. */
#pragma once

#include "../vec/shuffle.h"
#include "../vec/vec.h"

#define PARTNER(i, bits) (((i) ^ (bits)) % LANES)
#define SECOND_WHERE_SET(i, bit) ((i) & (bit) ? LANES + (i) : (i))

/* Orders each lane with the one whose number differs in `bits`, of which `top` is the highest. */
#define ORDER_LANES(v, bits, top)                                                    \
    if (top < LANES) {                                                               \
        const ivec partner = SHUFFLE(v, v, PARTNER, bits);                           \
        v = SHUFFLE(key_min(v, partner), key_max(v, partner), SECOND_WHERE_SET, top); \
    }

INLINE ivec sort_lanes(ivec v) {
    ORDER_LANES(v, 1, 1)
    ORDER_LANES(v, 3, 2) ORDER_LANES(v, 1, 1)
    if (LANES > 4) { ORDER_LANES(v, 7, 4) ORDER_LANES(v, 2, 2) ORDER_LANES(v, 1, 1) }
    if (LANES > 8) { ORDER_LANES(v, 15, 8) ORDER_LANES(v, 4, 4) ORDER_LANES(v, 2, 2) ORDER_LANES(v, 1, 1) }
    return v;
}

INLINE ivec sort_bitonic_lanes(ivec v) {
    ORDER_LANES(v, 8, 8) ORDER_LANES(v, 4, 4) ORDER_LANES(v, 2, 2) ORDER_LANES(v, 1, 1)
    return v;
}

INLINE ivec key_vector(const key *keys, int64_t i) { return (ivec)load(keys + i * LANES); }

INLINE void order_vectors(key *keys, int64_t low, int64_t high, int reversed) {
    ivec a = key_vector(keys, low), b = key_vector(keys, high);
    if (reversed) b = SHUFFLE(b, b, PARTNER, LANES - 1);
    store(keys + low * LANES, (vec)key_min(a, b)), store(keys + high * LANES, (vec)key_max(a, b));
}

/* Sorts `n` vectors of keys, smallest first. Every step moves the larger key to the higher place,
 * so the steps that would reach past the end can be left out, and `n` may be any number. */
static void sort_keys(key *keys, int64_t n) {
    for (int64_t i = 0; i < n; i++) store(keys + i * LANES, (vec)sort_lanes(key_vector(keys, i)));
    for (int64_t run = 1; run < n; run *= 2) {
        /* p + (p & -d) is the p-th number in which the bit d is clear. */
        for (int64_t p = 0, i; (i = p + (p & -run) + run) < n; p++)
            order_vectors(keys, i ^ (2 * run - 1), i, 1);
        for (int64_t d = run / 2; d; d /= 2)
            for (int64_t p = 0, i; (i = p + (p & -d)) + d < n; p++) order_vectors(keys, i, i + d, 0);
        for (int64_t i = 0; i < n; i++)
            store(keys + i * LANES, (vec)sort_bitonic_lanes(key_vector(keys, i)));
    }
}

INLINE int bit_length(uint64_t number) { return number ? 64 - __builtin_clzll(number) : 0; }

/* Sorts words that hold a key's leading bits above its position. Keys that those bits leave tied
 * are then put in order by insertion, unless that takes too long. */
static int rank_keys(const key *keys, int64_t count, int64_t *order, key *words) {
    const int64_t n = (count + LANES - 1) / LANES;
    ivec lows = splat_key(keys[0]), highs = lows;
    for (int64_t i = 0; i < n; i++) {
        const mask used = key_greater(splat_key(count - i * LANES), lane_numbers());
        const ivec v = (ivec)choose(used, load(keys + i * LANES), (vec)splat_key(keys[0]));
        lows = key_min(lows, v), highs = key_max(highs, v);
    }
    FOLD_LANES(key_min, lows);
    FOLD_LANES(key_max, highs);
    const ukey high = highs[0];
    const int position_bits = bit_length(count - 1);
    const int dropped = bit_length((ukey)(high - lows[0])) + position_bits - CK_BITS;
    const key position_mask = ((key)1 << position_bits) - 1;
    for (int64_t i = 0; i < n; i++) {
        const ivec positions = (key)(i * LANES) + lane_numbers();
        const uvec leading = (high - (uvec)key_vector(keys, i)) >> (dropped > 0 ? dropped : 0);
        const ivec word = ((ivec)(leading << position_bits) | positions) ^ KEY_MIN;
        const mask used = key_greater(splat_key(count), positions);
        store(words + i * LANES, choose(used, (vec)word, (vec)splat_key(KEY_MAX)));
    }
    sort_keys(words, n);
    ukey least_change = -1;
    order[0] = words[0] & position_mask;
    for (int64_t i = 1; i < count; i++) {
        const ukey change = words[i] ^ words[i - 1];
        least_change = change < least_change ? change : least_change;
        order[i] = words[i] & position_mask;
    }
    if (dropped <= 0 || least_change > (ukey)position_mask) return 1;
    for (int64_t i = 1, moves = 0; i < count; i++) {
        if ((ukey)(words[i] ^ words[i - 1]) > (ukey)position_mask) continue;
        const int64_t position = order[i];
        int64_t at = i;
        for (; at && keys[order[at - 1]] < keys[position]; at--) order[at] = order[at - 1];
        order[at] = position;
        if ((moves += i - at) > 8 * count) return 0;
    }
    return 1;
}
