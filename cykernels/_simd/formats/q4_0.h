/* A float16 scale, and 16 bytes. Their low nibbles are the first 16 codes. */
#pragma once

#include "../vec/vec.h"
#include "gguf.h"

INLINE_UNLESS_GENERIC void q4_0_decode_block(const uint8_t *block, float *values) {
    const vec scale = splat_half(block);
    UNROLLED for (int i = 0; i < 16; i += LANES) {
        const ivec bytes = load_u8(block + 2 + i);
        store(values + i, to_floats((bytes & 15) - 8) * scale);
        store(values + 16 + i, to_floats((bytes >> 4) - 8) * scale);
    }
}

INLINE int q4_0_encode_block(const float *values, uint8_t *block) {
    const float scale = find_extreme(values, 32) / -8;
    uint8_t codes[32];
    round_codes(values, 0, scale, 8, 15, codes);
    pack_nibbles(codes, 16, block + 2);
    return write_half(block, scale);
}

INLINE_UNLESS_GENERIC sub_block q4_0_unpack(const char *const rows[LANES], int64_t at, int step) {
    sub_block s = {.scale = gather_halves(rows, at)};
    load_32_nibbles(rows, at + 2, s.codes);
    return s;
}
