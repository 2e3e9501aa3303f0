/* A byte for each value, and then a float32 scale and bias. */
#pragma once

#include "../vec/vec.h"
#include "rowwise.h"

INLINE vec rowwise8_load(const char *p) { return __builtin_convertvector(load_u8(p), vec); }

INLINE void rowwise8_scale_and_bias(const char *trailer, vec *scale, vec *bias) {
    float first, second;
    memcpy(&first, trailer, 4), memcpy(&second, trailer + 4, 4);
    *scale = splat(first), *bias = splat(second);
}

INLINE int rowwise8_encode(const float *restrict row, int64_t width, uint8_t *restrict dst) {
    float low, high;
    if (!find_range(row, width, &low, &high)) return 1;
    const float range = high - low, per_unit = 255 / (range + 1e-8f), pair[2] = {range / 255, low};
    for (int64_t i = 0; i < width; i++) dst[i] = code_of(row[i], low, per_unit, 255);
    memcpy(dst + width, pair, sizeof pair);
    return isinf(range);
}
