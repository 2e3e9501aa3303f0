/* Quantises a query to integers of 8 or 16 bits, with a scale for each of the table's sub-blocks.
 *
 * Sub-blocks come in the order in which they are unpacked. Each becomes words of integers, and then the
 * numbers below. In 16 bits, each four values come in the order 0, 2, 1, 3, as the even and the odd
 * bytes of a word of codes do.
 */
#pragma once

#include "../formats/formats.h"
#include "../vec/dot.h"
#include "../vec/shuffle.h"
#include "../vec/vec.h"

enum {
    QUERY_SCALE,
    QUERY_START, /* An integer that takes the codes' zero point out of their sum of products. */
    QUERY_SUM,   /* Of the quantised values, for a format with a bias. */
    N_QUERY_NUMBERS
};
#define TO_INTEGER 0x1.8p23f /* Adding it rounds a number, and leaves that in the low bits. */
#define EVEN_FIRST(i, unused) ((i) / 4 * 4 + (i) % 2 * 2 + (i) % 4 / 2)

typedef uint16_t halves __attribute__((vector_size(VEC_BYTES)));

static int64_t quantized_length(ck_format format, int64_t n_cols, int bits) {
    return n_cols * bits / 32 + n_cols / CK_TRAITS[format].sub_block_values * N_QUERY_NUMBERS;
}

/* Takes LANES sub-blocks at a time, so that each has a lane for its scale and its sum. */
INLINE int quantize_sub_blocks(int count, int bits, const float *query, int64_t n_cols, ck_format format, float *out) {
    const int64_t n_words = count * bits / 32, length = n_words + N_QUERY_NUMBERS;
    const float top = (1 << (bits - 1)) - 1;
    const int offset = (bits == 8 && SIGNED_BYTES ? 128 : 0) - CK_TRAITS[format].zero_point;
    for (int64_t first = 0; first < n_cols / count; first += LANES) {
        const int n = least(LANES, n_cols / count - first);
        vec parts[LANES];
        for (int j = 0; j < LANES; j++) {
            const float *x = query + sub_block_at(format, first + least(j, n - 1)) * count;
            prefetch_far(x, AHEAD_BYTES), prefetch_far(x, AHEAD_BYTES + CACHE_LINE);
            ivec size = (ivec)magnitude(load(x)); /* As an integer, NaN is the largest. */
            UNROLLED for (int i = LANES; i < count; i += LANES) size = key_max(size, (ivec)magnitude(load(x + i)));
            parts[j] = (vec)size;
        }
        const vec sizes = fold_each(FOLD_KEY_MAX, parts), nonzero = choose(equal(sizes, splat(0)), splat(1), sizes);
        if (!all_lanes(less(splat(0x1p-100f), nonzero)) || !all_lanes(less(nonzero, splat(0x1p100f)))) return 0;
        const vec per_unit = top / nonzero, scales = sizes / top;
        UNROLLED for (int j = 0; j < LANES; j++) parts[j] = splat(0);
        for (int j = 0; j < n; j++) {
            const float *x = query + sub_block_at(format, first + j) * count;
            UNROLLED for (int i = 0; i < count; i += LANES) {
                const vec shifted = load(x + i) * per_unit[j] + TO_INTEGER;
                float *dst = out + j * length + i * bits / 32;
                if (bits == 8) store_u8(dst, (ivec)shifted);
                else store_u16(dst, (ivec)SHUFFLE(shifted, shifted, EVEN_FIRST, 0) & 0xffff);
                parts[j] += shifted - TO_INTEGER;
            }
        }
        const vec totals = fold_each(FOLD_SUM, parts), sums = totals * scales;
        const vec starts = (vec)(__builtin_convertvector(totals, ivec) * offset);
        for (int j = 0; j < n; j++, out += length) {
            out[n_words + QUERY_SCALE] = scales[j], out[n_words + QUERY_SUM] = sums[j];
            memcpy(out + n_words + QUERY_START, (const float *)&starts + j, sizeof(float));
        }
    }
    return 1;
}

static inline int quantize_query(const float *query, int64_t n_cols, ck_format format, int bits, float *out) {
    const int is_short = CK_TRAITS[format].sub_block_values == 16;
    if (bits == 8 && is_short) return quantize_sub_blocks(16, 8, query, n_cols, format, out);
    if (bits == 8) return quantize_sub_blocks(32, 8, query, n_cols, format, out);
    if (is_short) return quantize_sub_blocks(16, 16, query, n_cols, format, out);
    return quantize_sub_blocks(32, 16, query, n_cols, format, out);
}

INLINE uvec splat_word(const float *p) {
    int32_t word;
    memcpy(&word, p, sizeof word);
    return (uvec)splat_key(word);
}

/* What a word of codes is multiplied as. */
INLINE uvec all_bytes(uvec codes) { return SIGNED_BYTES ? codes ^ EACH_BYTE(128) : codes; }
INLINE uvec even_bytes(uvec codes) { return codes & 0x00ff00ff; }
INLINE uvec odd_bytes(uvec codes) { return (uvec)((halves)codes >> 8); }

/* In these, `numbers` are those of a query's sub-block. The sum of integers is exact, so a score has the
 * same bits for one query as for several, and on every target with FMA. */
INLINE ivec start_of(const float *numbers) { return (ivec)splat_word(numbers + QUERY_START); }
INLINE ivec start_byte_sums(const float *numbers) { return NARROW_SUMS ? splat_key(0) : start_of(numbers); }
INLINE ivec finish_byte_sums(const float *numbers, ivec sums) { return NARROW_SUMS ? widen_sums(sums) + start_of(numbers) : sums; }

INLINE vec add_dot(const float *numbers, ivec dot, const sub_block *s, vec sum) {
    return mul_add(to_floats(dot) * numbers[QUERY_SCALE], s->scale, sum);
}

INLINE vec add_bias(const float *numbers, const sub_block *s, vec sum) { return mul_add(s->bias, splat(numbers[QUERY_SUM]), sum); }
