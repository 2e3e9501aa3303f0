/* Q4_K with 32 more bytes after the header. Bit j of byte i is the fifth of code i in sub-block j. */
#pragma once

#include "../vec/vec.h"
#include "gguf.h"
#include "k_encoding.h"
#include "q4_k.h"

INLINE_UNLESS_GENERIC void q5_k_decode_block(const uint8_t *block, float *values) {
    decode_k_block(block, block + 16, block + 48, values);
}

INLINE int q5_k_encode_block(const float *values, uint8_t *block) {
    k_fit fit;
    const int refused = encode_k_block(values, CK_Q5_K, block, block + 48, &fit);
    memset(block + 16, 0, 32);
    for (int j = 0; j < 8; j++)
        for (int i = 0; i < 32; i++) block[16 + i] |= fit.codes[32 * j + i] >> 4 << j;
    return refused;
}

INLINE_UNLESS_GENERIC sub_block q5_k_unpack(const char *const rows[LANES], int64_t at, int step) {
    sub_block s = unpack_k_sub_block(rows, at, at + 48, step);
    uvec fifth_bits[8];
    load_words(rows, at + 16, fifth_bits), load_words(rows, at + 32, fifth_bits + 4);
    UNROLLED for (int i = 0; i < 8; i++) s.codes[i] |= above_nibbles(fifth_bits[i], step, 1);
    return s;
}
