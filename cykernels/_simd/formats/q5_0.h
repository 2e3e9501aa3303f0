/* A float16 scale, a word with each code's fifth bit, and nibbles as in Q4_0. */

INLINE void q5_0_decode_block(const uint8_t *block, float *values) {
    const vec scale = splat_half(block);
    int32_t word;
    memcpy(&word, block + 2, sizeof word);
    UNROLLED for (int i = 0; i < 32; i += LANES) {
        const ivec nibbles = load_u8(block + 6 + i % 16) >> (i / 16 * 4) & 15;
        const ivec fifth_bits = splat_key(word) >> (lane_numbers() + i) & 1;
        store(values + i, to_floats((nibbles | fifth_bits << 4) - 16) * scale);
    }
}

INLINE int q5_0_encode_block(const float *values, uint8_t *block) {
    const float scale = find_extreme(values, 32) / -16;
    uint8_t codes[32];
    uint32_t word = 0;
    round_codes(values, 0, scale, 16, 31, codes);
    for (int i = 0; i < 32; i++) word |= (uint32_t)(codes[i] >> 4) << i;
    memcpy(block + 2, &word, sizeof word);
    pack_nibbles(codes, 16, block + 6);
    return write_half(block, scale);
}

INLINE sub_block q5_0_unpack(const char *const rows[LANES], int64_t at, int turn) {
    uvec header[4];
    load_words(rows, at, header);
    sub_block s = {.scale = widen_halves(header[0] & 0xffff)};
    load_32_nibbles(rows, at + 6, s.codes);
    UNROLLED for (int i = 0; i < 8; i++) {
        const uvec four_bits = header[(i + 4) / 8] >> (i + 4) % 8 * 4 & 15;
        s.codes[i] |= four_bits * 0x02040810 & EACH_BYTE(16); /* The product has one in each byte. */
    }
    return s;
}
