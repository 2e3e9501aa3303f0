/* Intel's CPUs take over a hundred cycles for a product that has a subnormal factor or result. */
#pragma once

#include "../vec/vec.h"
#include "matrix.h"

INLINE mask is_subnormal(vec a) {
    return less(splat(0), magnitude(a)) & less(magnitude(a), splat(SMALLEST_NORMAL));
}

/* a * b, but 0 for nearly all products that would be subnormal. A float's bits, read as an
 * integer, are its logarithm to within a tenth, or more than that if it is subnormal. */
INLINE vec flushed_product(vec a, vec b) {
    const ivec room = (ivec)splat(SMALLEST_NORMAL * (real)0.75) + (ivec)splat(1) - (ivec)magnitude(b);
    return zero_where(key_greater(room, (ivec)magnitude(a)), a) * b;
}

static int split_subnormals(ck_tile x, ck_tile normal, ck_tile magnified) {
    const matrix a = as_matrix(x), large = as_matrix(normal), small = as_matrix(magnified);
    mask found = is_subnormal(splat(0));
    for (int64_t r = 0; r < a.rows; r++)
        EACH_VECTOR(i, n, a.cols, { found |= is_subnormal(load_n(place(&a, r, i), n, 0)); });
    if (!mask_bits(found)) return 0;
    /* With the exponent of `offset`, a subnormal's bits stand for `offset` plus its product. */
    const ivec offset = (ivec)splat(SMALLEST_NORMAL * CK_MAGNIFICATION);
    for (int64_t r = 0; r < a.rows; r++)
        EACH_VECTOR(i, n, a.cols, {
            const vec v = load_n(place(&a, r, i), n, 0);
            const vec product = (vec)((ivec)v | offset) - (vec)(((ivec)v & KEY_MIN) | offset);
            store_n(place(&large, r, i), n, zero_where(is_subnormal(v), v));
            store_n(place(&small, r, i), n, choose(is_subnormal(v), product, splat(0)));
        });
    return 1;
}
