/* A float16 scale, and 32 signed bytes. */
#pragma once

#include "../vec/vec.h"
#include "gguf.h"

INLINE_UNLESS_GENERIC void q8_0_decode_block(const uint8_t *block, float *values) {
    const vec scale = splat_half(block);
    UNROLLED for (int i = 0; i < 32; i += LANES)
        store(values + i, to_floats((load_u8(block + 2 + i) ^ 128) - 128) * scale);
}

INLINE int q8_0_encode_block(const float *restrict values, uint8_t *restrict block) {
    const float scale = fabsf(find_extreme(values, 32)) / 127, per_unit = inverse_scale(scale);
    for (int i = 0; i < 32; i++) {
        const int halves = 2 * (values[i] * per_unit);
        block[2 + i] = halves - halves / 2; /* Ties go away from zero. */
    }
    return write_half(block, scale);
}

INLINE_UNLESS_GENERIC sub_block q8_0_unpack(const char *const rows[LANES], int64_t at, int step) {
    sub_block s = {.scale = gather_halves(rows, at)};
    load_words(rows, at + 2, s.codes), load_words(rows, at + 18, s.codes + 4);
    UNROLLED for (int i = 0; i < 8; i++) s.codes[i] ^= EACH_BYTE(128);
    return s;
}
