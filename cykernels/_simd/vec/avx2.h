/* AVX2 with FMA and F16C. */
#pragma once

#include <immintrin.h>

#include "portable.h"

#define HAS_FMA 1
#define HAS_STREAMING 1

#if CK_BITS == 32
#define ON_REALS(name) _mm256_##name##_ps
INLINE ivec key_max(ivec a, ivec b) { return (ivec)_mm256_max_epi32((__m256i)a, (__m256i)b); }
INLINE ivec key_min(ivec a, ivec b) { return (ivec)_mm256_min_epi32((__m256i)a, (__m256i)b); }
INLINE vec evens_by_half(vec a, vec b) { return _mm256_shuffle_ps(a, b, 0x88); }
INLINE vec odds_by_half(vec a, vec b) { return _mm256_shuffle_ps(a, b, 0xdd); }
#else
#define ON_REALS(name) _mm256_##name##_pd
INLINE ivec key_max(ivec a, ivec b) { return (ivec)choose(key_greater(a, b), (vec)a, (vec)b); }
INLINE ivec key_min(ivec a, ivec b) { return (ivec)choose(key_greater(a, b), (vec)b, (vec)a); }
INLINE vec evens_by_half(vec a, vec b) { return _mm256_unpacklo_pd(a, b); }
INLINE vec odds_by_half(vec a, vec b) { return _mm256_unpackhi_pd(a, b); }
#endif

INLINE vec mul_add(vec a, vec b, vec c) { return ON_REALS(fmadd)(a, b, c); }
INLINE vec maximum(vec a, vec b) { return ON_REALS(max)(a, b); }
INLINE vec minimum(vec a, vec b) { return ON_REALS(min)(a, b); }
INLINE unsigned mask_bits(mask m) { return ON_REALS(movemask)((vec)m); }

INLINE vec join_halves(vec v) { return (vec)_mm256_permute4x64_pd((__m256d)v, 0xd8); }
INLINE vec even_lanes(vec a, vec b) { return join_halves(evens_by_half(a, b)); }
INLINE vec odd_lanes(vec a, vec b) { return join_halves(odds_by_half(a, b)); }

INLINE mask first_lanes(int64_t n) { return key_greater(splat_key(n), lane_numbers()); }

INLINE vec load_part(const void *p, int64_t n, vec fill) {
    return choose(first_lanes(n), ON_REALS(maskload)(p, (__m256i)first_lanes(n)), fill);
}

/* A masked store takes some forty micro-operations on AMD's cores before Zen 4. */
INLINE void store_part(void *p, int64_t n, vec v) {
    const int64_t bytes = n * REAL_BYTES;
    char *at = p;
    __m128i rest = _mm256_castsi256_si128((__m256i)v);
    if (bytes == VEC_BYTES) store(p, v);
    if (bytes & 16) _mm_storeu_si128(p, rest), rest = _mm256_extracti128_si256((__m256i)v, 1);
    if (bytes & 8) memcpy(at + (bytes & 16), &rest, 8), rest = _mm_unpackhi_epi64(rest, rest);
    if (bytes & 4) memcpy(at + (bytes & 24), &rest, 4);
}

INLINE void store_streaming(void *p, vec v) { _mm256_stream_si256(p, (__m256i)v); }
INLINE void stream_half_vector(void *p, const void *v) { _mm_stream_si128(p, _mm_loadu_si128(v)); }

#if CK_BITS == 32
INLINE ivec load_u8(const void *p) { return (ivec)_mm256_cvtepu8_epi32(_mm_loadl_epi64(p)); }
INLINE ivec load_u16(const void *p) { return (ivec)_mm256_cvtepu16_epi32(_mm_loadu_si128(p)); }
INLINE vec load_f16(const void *p) { return _mm256_cvtph_ps(_mm_loadu_si128(p)); }

/* Sixteen bytes from every fourth row. */
INLINE uvec load_every_fourth(const char *const *rows, int64_t at) {
    return (uvec)_mm256_loadu2_m128i((const void *)(rows[4] + at), (const void *)(rows[0] + at));
}

INLINE void store_u8(void *p, ivec v) {
    const __m256i firsts = _mm256_shuffle_epi8((__m256i)v, _mm256_set1_epi32(0x0c080400));
    _mm_storel_epi64(p, _mm_unpacklo_epi32(_mm256_castsi256_si128(firsts), _mm256_extracti128_si256(firsts, 1)));
}

INLINE void store_u16(void *p, ivec v) {
    __m128i low = _mm256_castsi256_si128((__m256i)v), high = _mm256_extracti128_si256((__m256i)v, 1);
    _mm_storeu_si128(p, _mm_packus_epi32(low, high));
}

INLINE void store_f16(void *p, vec v) {
    _mm_storeu_si128(p, _mm256_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
}
#endif
