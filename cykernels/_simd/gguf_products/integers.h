/* The products with quantised queries, and where they gain. */
#pragma once

#include "../vec/dot.h"
#include "one_query.h"
#include "quantizing.h"
#include "several_queries.h"

/* In 16 bits, two multiply-adds of floats become one instruction with VNNI. With AVX2 they stay two, but
 * the addition has execution units of its own. With NEON both are still multiplications. */
#if defined(CK_TARGET_avx512) || defined(CK_TARGET_avx2)
enum { QUANTIZES_MANY_QUERIES = 1 };
#else
enum { QUANTIZES_MANY_QUERIES = 0 };
#endif

/* A narrow sum holds 16 products of 127 and 15. Wider codes would need so much widening that bytes
 * gain nothing. */
#ifdef CK_TARGET_generic
enum { MAX_BYTE_CODE_BITS = 0 };
#else
enum { MAX_BYTE_CODE_BITS = NARROW_SUMS ? 4 : 8 };
#endif

static void score_quantized(const float *quantized, int64_t n_queries, int bits, const ck_rows *table, char *work,
                            float *scores, int64_t scores_step) {
    if (n_queries > 1) return score_several(quantized, n_queries, bits, table, (sub_block *)work, scores, scores_step);
#define SCORE_ONE_IF(stored, name)                                                    \
    if (table->format == stored && bits == 16) name##_score_16(quantized, table, scores); \
    if (table->format == stored && bits == 8 && CK_TRAITS[stored].code_bits <= MAX_BYTE_CODE_BITS) name##_score_8(quantized, table, scores);
    CK_BLOCK_FORMATS(SCORE_ONE_IF)
}
