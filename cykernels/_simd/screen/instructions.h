/* Each target's instruction for products of codes.
 *
 * add_products() adds the products of a word of each row with a word of a query to partial sums.
 * After at most PARTIAL_WORDS words, add_partial() adds those to the sums. Instructions that need a CPU
 * feature are in assembly, which asks for no flag from any compiler.
 */
#pragma once

#include "../vec/vec.h"
#include "api.h"

#if defined(CK_TARGET_avx2)
/* maddubs gives 16-bit sums, and widening them costs as much again. So they are widened only once in
 * eight words. Rows have 7 bits, and a query is scaled so that the 16 codes that meet in one sum add
 * up to at most MAX_CODE_SUM, the positive ones and the negative ones: 127 * 258 < 2**15. */
#define SCREEN_NAME "avx2"
enum { SCREEN_VECTORS = 2, TILE_QUERIES = 4, MAX_CODE = 63, ROW_OFFSET = 64 };
enum { MAX_CODE_SUM = 258, PARTIAL_WORDS = LANES };
#define PRODUCT_TIME 0.008

INLINE ivec start_partial(ivec sums) { return splat_key(0); }

INLINE ivec add_products(ivec partial, vec rows, ivec query) {
    const __m256i pairs = _mm256_maddubs_epi16((__m256i)rows, (__m256i)query);
    return (ivec)in_register((vec)_mm256_add_epi16((__m256i)partial, pairs));
}

INLINE ivec add_partial(ivec sums, ivec partial) {
    return sums + (ivec)_mm256_madd_epi16((__m256i)partial, _mm256_set1_epi16(1));
}
#else
enum { SCREEN_VECTORS = 4, TILE_QUERIES = 6, MAX_CODE = 127 };
enum { MAX_CODE_SUM = 0, PARTIAL_WORDS = 0 }; /* Neither has a limit. */

INLINE ivec start_partial(ivec sums) { return sums; }
INLINE ivec add_partial(ivec sums, ivec partial) { return partial; }
#endif

#if defined(CK_TARGET_avx512)
#define SCREEN_NAME "vnni"
enum { ROW_OFFSET = 128 }; /* One side must be unsigned. */
#define PRODUCT_TIME 0.0035

INLINE ivec add_products(ivec partial, vec rows, ivec query) {
    __asm__("vpdpbusd %2, %1, %0" : "+v"(partial) : "v"(rows), "v"(query));
    return partial;
}
#elif defined(CK_TARGET_neon)
#define SCREEN_NAME "sdot"
enum { ROW_OFFSET = 0 };
#define PRODUCT_TIME 0.013

INLINE ivec add_products(ivec partial, vec rows, ivec query) {
    __asm__(".arch armv8.2-a+dotprod\n sdot %0.4s, %1.16b, %2.16b" : "+w"(partial) : "w"(rows), "w"(query));
    return partial;
}
#endif

#define SCREEN_ROWS (SCREEN_VECTORS * LANES)
