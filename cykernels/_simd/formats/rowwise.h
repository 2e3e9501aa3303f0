/* What PyTorch's row-wise formats share. Each rounding is part of the format. */
#pragma once

#include "../vec/vec.h"

/* Whether the row is finite. */
INLINE int find_range(const float *row, int64_t width, float *low, float *high) {
    vec lows = splat(row[0]), highs = lows, poison = splat(0);
    EACH_VECTOR(i, n, width, {
        vec v = load_n(row + i, n, row[0]);
        lows = minimum(lows, v), highs = maximum(highs, v), poison += v - v;
    });
    int finite = 1;
    *low = *high = row[0];
    for (int i = 0; i < LANES; i++) {
        *low = lows[i] < *low ? lows[i] : *low;
        *high = highs[i] > *high ? highs[i] : *high;
        finite &= poison[i] == 0;
    }
    return finite;
}

/* Adding 2**23 rounds to even and leaves the code in the low bits. */
INLINE uint8_t code_of(float x, float low, float per_unit, float top) {
    float scaled = (x - low) * per_unit;
    scaled = scaled > 0 ? scaled : 0;
    return (uint8_t)bits_of_float((scaled < top ? scaled : top) + 0x1p23f);
}
