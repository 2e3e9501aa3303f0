/* Four bits for each value, low nibble first, and then a float16 scale and bias. */
#pragma once

#include "../vec/vec.h"
#include "rowwise.h"

INLINE vec rowwise4_load(const char *p) { return __builtin_convertvector(load_nibbles(p), vec); }

INLINE void rowwise4_scale_and_bias(const char *trailer, vec *scale, vec *bias) {
    uvec halves = {0};
    memcpy(&halves, trailer, 4);
    const vec pair = load_f16(&halves);
    *scale = splat(pair[0]), *bias = splat(pair[1]);
}

INLINE int rowwise4_encode(const float *restrict row, int64_t width, uint8_t *restrict dst) {
    float low, high;
    if (!find_range(row, width, &low, &high)) return 1;
    low = from_f16(to_f16(low));
    float scale = from_f16(to_f16((high - low) / 15));
    if (scale == 0) scale = 1;
    const float per_unit = 1 / scale;
    const uint16_t pair[2] = {to_f16(scale), to_f16(low)};
    for (int64_t i = 0; i < width / 2; i++)
        dst[i] = code_of(row[2 * i], low, per_unit, 15) | code_of(row[2 * i + 1], low, per_unit, 15) << 4;
    memcpy(dst + width / 2, pair, sizeof pair);
    return isinf(low) || isinf(scale);
}
