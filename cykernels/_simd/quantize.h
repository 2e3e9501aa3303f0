/* One row of floats to PyTorch's row-wise formats. Each rounding is part of the format. */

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

/* Returns whether the format cannot hold the row. */
static int quantize(const float *restrict row, int64_t width, ck_format format, char *packed) {
    uint8_t *restrict dst = (uint8_t *)packed;
    float low, high;
    if (!find_range(row, width, &low, &high)) return 1;
    if (format == CK_Q8) {
        const float range = high - low, per_unit = 255 / (range + 1e-8f), pair[2] = {range / 255, low};
        for (int64_t i = 0; i < width; i++) dst[i] = code_of(row[i], low, per_unit, 255);
        memcpy(dst + width, pair, sizeof pair);
        return isinf(range);
    }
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
