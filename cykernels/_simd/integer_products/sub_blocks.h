/* What the products with one query and with several share.
 *
 * Each row has a lane, so a sub-block's sum of integers ends in one vector, which is scaled once. That
 * sum is exact, and both kinds then do the same operations, so they give the same bits.
 */

INLINE sub_block unpack(ck_format format, const char *const rows[LANES], int64_t at, int turn) {
#define UNPACK_IF(stored, name) if (format == stored) return name##_unpack(rows, at, turn);
    CK_BLOCK_FORMATS(UNPACK_IF)
    __builtin_unreachable();
}

/* Rows past the table's end repeat its last one. */
INLINE void find_rows(const ck_rows *table, int64_t first, int count, const char **rows) {
    for (int r = 0; r < count; r++) {
        const int64_t row = least(first + r, table->n_rows - 1);
        rows[r] = table->addresses ? table->addresses[row] : table->data + row * table->stride;
    }
}

INLINE uvec splat_word(const float *p) {
    int32_t word;
    memcpy(&word, p, sizeof word);
    return (uvec)splat_key(word);
}

INLINE uvec even_bytes(uvec codes) { return codes & 0x00ff00ff; }
INLINE uvec odd_bytes(uvec codes) { return (uvec)((halves)codes >> 8); }

/* In these two, `x` is a sub-block of a rounded query. */
INLINE partial_sums start_dot(ck_format format, const float *x) {
    const float *numbers = x + CK_TRAITS[format].sub_block_values / 2;
    return start_sums(CK_TRAITS[format].zero_point ? (ivec)splat_word(numbers + QUERY_SUM) : splat_key(0));
}

INLINE vec add_dot(ck_format format, const float *x, ivec dot, const sub_block *s, vec sum) {
    const float *numbers = x + CK_TRAITS[format].sub_block_values / 2;
    sum = mul_add(to_floats(dot) * numbers[QUERY_SCALE], s->scale, sum);
    return CK_TRAITS[format].zero_point ? sum : mul_add(s->bias, splat(numbers[QUERY_SUM]), sum);
}
