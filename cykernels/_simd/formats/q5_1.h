/* A float16 scale and bias, and then codes as in Q5_0. */
#pragma once

#include "../vec/vec.h"
#include "gguf.h"
#include "q5_0.h"
#include "rowwise.h"

INLINE_UNLESS_GENERIC void q5_1_decode_block(const uint8_t *block, float *values) {
    const vec scale = splat_half(block), bias = splat_half(block + 2);
    UNROLLED for (int i = 0; i < 32; i += LANES)
        store(values + i, mul_add(to_floats(load_five_bits(block + 4, i)), scale, bias));
}

INLINE int q5_1_encode_block(const float *values, uint8_t *block) {
    float low, high;
    find_range(values, 32, &low, &high);
    const float scale = (high - low) / 31;
    uint8_t codes[32];
    round_codes(values, low, scale, 0, 31, codes);
    pack_five_bits(codes, block + 4);
    return write_half(block, scale) | write_half(block + 2, low);
}

INLINE_UNLESS_GENERIC sub_block q5_1_unpack(const char *const rows[LANES], int64_t at, int step) {
    uvec header[4];
    load_words(rows, at, header);
    sub_block s = {.scale = widen_halves(header[0] & 0xffff), .bias = widen_halves(header[0] >> 16)};
    load_32_nibbles(rows, at + 8, s.codes);
    UNROLLED for (int i = 0; i < 8; i++) s.codes[i] |= spread_fifth_bits(header[1] >> 4 * i);
    return s;
}
