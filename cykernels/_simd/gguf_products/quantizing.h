/* Quantises a query to 16-bit integers, with a scale for each of the table's sub-blocks.
 *
 * Sub-blocks come in the order in which they are unpacked. Each becomes words of two integers, and then
 * the two numbers below. The integers of each four values come in the order 0, 2, 1, 3, as the even and
 * the odd bytes of a word of codes do.
 */
#pragma once

#include "../formats/formats.h"
#include "../vec/shuffle.h"
#include "../vec/vec.h"
#include "instructions.h"

enum {
    QUERY_SCALE,
    QUERY_SUM, /* Of the quantised values or, as an integer, of the integers times minus the zero point. */
    N_QUERY_NUMBERS
};
#define TO_INTEGER 0x1.8p23f /* Adding it rounds a number, and leaves that in the low bits. */
#define EVEN_FIRST(i, unused) ((i) / 4 * 4 + (i) % 2 * 2 + (i) % 4 / 2)

static int64_t quantized_length(ck_format format, int64_t n_cols) {
    return n_cols / 2 + n_cols / CK_TRAITS[format].sub_block_values * N_QUERY_NUMBERS;
}

static int quantize_query(const float *query, int64_t n_cols, ck_format format, float *quantized) {
    const int count = CK_TRAITS[format].sub_block_values, zero_point = CK_TRAITS[format].zero_point;
    for (int step = 0; step < n_cols / count; step++) {
        const float *x = query + sub_block_at(format, step) * count;
        vec sizes = splat(0), sums = splat(0);
        for (int i = 0; i < count; i += LANES) sizes = maximum(sizes, magnitude(load(x + i)));
        const float size = horizontal_max(sizes), scale = size / INT16_MAX;
        if (size != 0 && !(size > 0x1p-100f && size < 0x1p100f)) return 0;
        const float per_unit = size == 0 ? 0 : INT16_MAX / size;
        for (int i = 0; i < count; i += LANES, quantized += LANES / 2) {
            const vec shifted = load(x + i) * per_unit + TO_INTEGER;
            store_u16(quantized, (ivec)SHUFFLE(shifted, shifted, EVEN_FIRST, 0) & 0xffff);
            sums += shifted - TO_INTEGER;
        }
        const float sum = horizontal_sum(sums);
        if (isnan(sum)) return 0;
        quantized[QUERY_SCALE] = scale;
        quantized[QUERY_SUM] = zero_point ? float_of_bits((int32_t)sum * -zero_point) : sum * scale;
        quantized += N_QUERY_NUMBERS;
    }
    return 1;
}

/* In these two, `x` is a sub-block of a quantised query. The sum of integers between them is exact, so
 * a score has the same bits for one query as for several. */
INLINE partial_sums start_dot(ck_format format, const float *x) {
    const float *numbers = x + CK_TRAITS[format].sub_block_values / 2;
    return start_sums(CK_TRAITS[format].zero_point ? (ivec)splat_word(numbers + QUERY_SUM) : splat_key(0));
}

INLINE vec add_dot(ck_format format, const float *x, ivec dot, const sub_block *s, vec sum) {
    const float *numbers = x + CK_TRAITS[format].sub_block_values / 2;
    sum = mul_add(to_floats(dot) * numbers[QUERY_SCALE], s->scale, sum);
    return CK_TRAITS[format].zero_point ? sum : mul_add(s->bias, splat(numbers[QUERY_SUM]), sum);
}
