/* AVX-512 F, BW, DQ and VL. */
#pragma once

#include "types.h"

#include <immintrin.h>

#define HAS_FMA 1
#define HAS_STREAMING 1

#if CK_BITS == 32
typedef __mmask16 mask;
#define ON_REALS(name) _mm512_##name##_ps
#define ON_KEYS(name) _mm512_##name##_epi32
#define COMPARE _mm512_cmp_ps_mask
#define KEY_GREATER _mm512_cmpgt_epi32_mask
#else
typedef __mmask8 mask;
#define ON_REALS(name) _mm512_##name##_pd
#define ON_KEYS(name) _mm512_##name##_epi64
#define COMPARE _mm512_cmp_pd_mask
#define KEY_GREATER _mm512_cmpgt_epi64_mask
#endif

INLINE vec mul_add(vec a, vec b, vec c) { return ON_REALS(fmadd)(a, b, c); }
/* Both give b if b is NaN. If only a is, they give either. */
INLINE vec maximum(vec a, vec b) { return ON_REALS(max)(a, b); }
INLINE vec minimum(vec a, vec b) { return ON_REALS(min)(a, b); }
INLINE ivec key_max(ivec a, ivec b) { return (ivec)ON_KEYS(max)((__m512i)a, (__m512i)b); }
INLINE ivec key_min(ivec a, ivec b) { return (ivec)ON_KEYS(min)((__m512i)a, (__m512i)b); }

INLINE mask less(vec a, vec b) { return COMPARE(a, b, _CMP_LT_OQ); }
INLINE mask equal(vec a, vec b) { return COMPARE(a, b, _CMP_EQ_OQ); }
INLINE mask key_greater(ivec a, ivec b) { return KEY_GREATER((__m512i)a, (__m512i)b); }
INLINE vec choose(mask m, vec yes, vec no) { return ON_REALS(mask_blend)(m, no, yes); }
INLINE vec add_where(mask m, vec a, vec b) { return ON_REALS(mask_add)(a, m, a, b); }
/* GCC 12 merges a comparison with the widening of its mask, and may then spill 16 bits and reload 32.
 * The empty asm keeps the two apart. */
INLINE unsigned mask_bits(mask m) {
    __asm__("" : "+k"(m));
    return m;
}

/* p * 2**n where x >= lowest or x is NaN, else 0. `biased` is n as portable.h needs it, worked out
 * from before_scaling(). */
INLINE vec before_scaling(vec x, vec lowest) { return (void)lowest, x; }
INLINE vec scale_above(vec x, vec lowest, vec p, vec n, vec biased) {
    (void)biased;
    return ON_REALS(maskz_scalef)(COMPARE(x, lowest, _CMP_NLT_UQ), p, n);
}

INLINE vec even_lanes(vec a, vec b) {
    return ON_REALS(permutex2var)(a, (__m512i)(2 * lane_numbers()), b);
}

INLINE vec odd_lanes(vec a, vec b) {
    return ON_REALS(permutex2var)(a, (__m512i)(2 * lane_numbers() + 1), b);
}

INLINE vec load_part(const void *p, int64_t n, vec fill) {
    return ON_REALS(mask_loadu)(fill, (mask)((1u << n) - 1), p);
}

INLINE void store_part(void *p, int64_t n, vec v) {
    ON_REALS(mask_storeu)(p, (mask)((1u << n) - 1), v);
}

/* For fewer than VEC_BYTES bytes. The rest is zeros. */
INLINE vec load_bytes(const void *p, int64_t bytes) {
    return (vec)_mm512_maskz_loadu_epi8((1ull << bytes) - 1, p);
}

/* Stands in for a streaming store where those are slow. See ck_tuning. */
INLINE void store_fetching_ahead(void *p, const void *v, size_t bytes) {
    enum { DISTANCE = 2048 }; /* Measured on fills and softmaxes of 8 to 100 MB. */
    __builtin_prefetch((const void *)((uintptr_t)p + DISTANCE), 0, 3);
    memcpy(p, v, bytes);
}

/* `p` is aligned to a vector. */
INLINE void store_streaming(void *p, vec v) {
    if (ck_active_tuning.avoid_streaming) store_fetching_ahead(p, &v, VEC_BYTES);
    else _mm512_stream_si512(p, (__m512i)v);
}

INLINE void stream_half_vector(void *p, const void *v) {
    if (ck_active_tuning.avoid_streaming) store_fetching_ahead(p, v, VEC_BYTES / 2);
    else _mm256_stream_si256(p, _mm256_loadu_si256(v));
}

#if CK_BITS == 32
INLINE ivec load_u8(const void *p) { return (ivec)_mm512_cvtepu8_epi32(_mm_loadu_si128(p)); }
INLINE ivec load_u16(const void *p) { return (ivec)_mm512_cvtepu16_epi32(_mm256_loadu_si256(p)); }
INLINE vec load_f16(const void *p) { return _mm512_cvtph_ps(_mm256_loadu_si256(p)); }

INLINE ivec load_nibbles(const void *p) {
    __m128i pairs = _mm_loadl_epi64(p);
    return (ivec)_mm512_cvtepu8_epi32(_mm_unpacklo_epi8(pairs, _mm_srli_epi16(pairs, 4))) & 15;
}

/* table[load_nibbles(p)], in half the instructions. */
INLINE vec look_up_nibbles(const void *p, vec table) {
    int64_t pairs;
    memcpy(&pairs, p, sizeof pairs);
    const __m512i bytes = _mm512_shuffle_epi8(_mm512_set1_epi64(pairs), (__m512i)(lane_numbers() >> 1));
    return _mm512_permutexvar_ps((__m512i)((uvec)bytes >> (uvec)(lane_numbers() & 1) * 4), table);
}

/* Sixteen bytes from every fourth row. */
INLINE uvec load_every_fourth(const char *const *rows, int64_t at) {
    __m512i v = _mm512_castsi128_si512(_mm_loadu_si128((const void *)(rows[0] + at)));
    v = _mm512_inserti32x4(v, _mm_loadu_si128((const void *)(rows[4] + at)), 1);
    v = _mm512_inserti32x4(v, _mm_loadu_si128((const void *)(rows[8] + at)), 2);
    return (uvec)_mm512_inserti32x4(v, _mm_loadu_si128((const void *)(rows[12] + at)), 3);
}

/* Each lane's lowest byte. */
INLINE void store_u8(void *p, ivec v) { _mm_storeu_si128(p, _mm512_cvtepi32_epi8((__m512i)v)); }
INLINE void store_u16(void *p, ivec v) { _mm256_storeu_si256(p, _mm512_cvtepi32_epi16((__m512i)v)); }

INLINE void store_f16(void *p, vec v) {
    _mm256_storeu_si256(p, _mm512_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
}
#endif
