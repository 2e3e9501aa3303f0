/* A float16 scale, a word with each code's fifth bit, and nibbles as in Q4_0. */
#pragma once

#include "../vec/vec.h"
#include "gguf.h"

/* A vector of codes from `first` on. `bytes` starts at that word. */
INLINE ivec load_five_bits(const uint8_t *bytes, int first) {
    int32_t word;
    memcpy(&word, bytes, sizeof word);
    const ivec nibbles = load_u8(bytes + 4 + first % 16) >> (first / 16 * 4) & 15;
    return nibbles | (splat_key(word) >> (lane_numbers() + first) & 1) << 4;
}

INLINE void pack_five_bits(const uint8_t *codes, uint8_t *bytes) {
    uint32_t word = 0;
    for (int i = 0; i < 32; i++) word |= (uint32_t)(codes[i] >> 4) << i;
    memcpy(bytes, &word, sizeof word);
    pack_nibbles(codes, 16, bytes + 4);
}

/* The lowest four bits become the fifth bits of four bytes. */
INLINE uvec spread_fifth_bits(uvec bits) { return (bits & 15) * 0x02040810 & EACH_BYTE(16); }

INLINE_UNLESS_GENERIC void q5_0_decode_block(const uint8_t *block, float *values) {
    const vec scale = splat_half(block);
    UNROLLED for (int i = 0; i < 32; i += LANES)
        store(values + i, to_floats(load_five_bits(block + 2, i) - 16) * scale);
}

INLINE int q5_0_encode_block(const float *values, uint8_t *block) {
    const float scale = find_extreme(values, 32) / -16;
    uint8_t codes[32];
    round_codes(values, 0, scale, 16, 31, codes);
    pack_five_bits(codes, block + 2);
    return write_half(block, scale);
}

INLINE_UNLESS_GENERIC sub_block q5_0_unpack(const char *const rows[LANES], int64_t at, int step) {
    uvec header[4];
    load_words(rows, at, header);
    sub_block s = {.scale = widen_halves(header[0] & 0xffff)};
    load_32_nibbles(rows, at + 6, s.codes);
    UNROLLED for (int i = 0; i < 8; i++) s.codes[i] |= spread_fifth_bits(header[(i + 4) / 8] >> (i + 4) % 8 * 4);
    return s;
}
