/* A float16 scale and bias, and nibbles as in Q4_0. */
#pragma once

#include "../vec/vec.h"
#include "gguf.h"
#include "rowwise.h"

INLINE_UNLESS_GENERIC void q4_1_decode_block(const uint8_t *block, float *values) {
    const vec scale = splat_half(block), bias = splat_half(block + 2);
    UNROLLED for (int i = 0; i < 16; i += LANES) {
        const ivec bytes = load_u8(block + 4 + i);
        store(values + i, mul_add(to_floats(bytes & 15), scale, bias));
        store(values + 16 + i, mul_add(to_floats(bytes >> 4), scale, bias));
    }
}

INLINE int q4_1_encode_block(const float *values, uint8_t *block) {
    float low, high;
    find_range(values, 32, &low, &high);
    const float scale = (high - low) / 15;
    uint8_t codes[32];
    round_codes(values, low, scale, 0, 15, codes);
    pack_nibbles(codes, 16, block + 4);
    return write_half(block, scale) | write_half(block + 2, low);
}

INLINE_UNLESS_GENERIC sub_block q4_1_unpack(const char *const rows[LANES], int64_t at, int step) {
    uvec header[4];
    load_words(rows, at, header);
    sub_block s = {.scale = widen_halves(header[0] & 0xffff), .bias = widen_halves(header[0] >> 16)};
    load_32_nibbles(rows, at + 4, s.codes);
    return s;
}
