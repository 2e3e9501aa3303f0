/* How each target multiplies codes.
 *
 * add_bytes() adds the products of a word of each row with a word of a query to partial sums. After at most
 * PARTIAL_WORDS words, add_partial() adds those to the sums.
 */
#pragma once

#include "../vec/dot.h"
#include "../vec/vec.h"
#include "api.h"

#if defined(CK_TARGET_avx2) && !defined(USES_AVX_VNNI)
/* maddubs gives 16-bit sums, and widening them costs as much again. So they are widened only once in
 * eight words. Rows have 7 bits, and a query is scaled so that the 16 codes that meet in one sum add
 * up to at most MAX_CODE_SUM, the positive ones and the negative ones: 127 * 258 < 2**15. */
enum { TILE_QUERIES = 4, MAX_CODE = 63, ROW_OFFSET = 64, MAX_CODE_SUM = 258, PARTIAL_WORDS = LANES };
#else
enum { TILE_QUERIES = 6, MAX_CODE = 127, ROW_OFFSET = SIGNED_BYTES ? 0 : 128 };
enum { MAX_CODE_SUM = 0, PARTIAL_WORDS = 0 }; /* Neither has a limit. */
#endif

INLINE ivec start_partial(ivec sums) { return NARROW_SUMS ? splat_key(0) : sums; }
INLINE ivec add_partial(ivec sums, ivec partial) { return NARROW_SUMS ? sums + widen_sums(partial) : partial; }

#if defined(CK_TARGET_avx512)
#define SCREEN_NAME "vnni"
#define PRODUCT_TIME 0.0035
#elif defined(USES_AVX_VNNI)
#define SCREEN_NAME "avxvnni"
#define PRODUCT_TIME 0.0065
#elif defined(CK_TARGET_avx2)
#define SCREEN_NAME "avx2"
#define PRODUCT_TIME 0.008
#else
#define SCREEN_NAME "sdot"
#define PRODUCT_TIME 0.013
#endif

enum { SCREEN_VECTORS = VEC_BYTES == 32 ? 2 : 4 }; /* AVX2 has half as many registers. */
#define SCREEN_ROWS (SCREEN_VECTORS * LANES)
