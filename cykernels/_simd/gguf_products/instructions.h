/* Each target's way to multiply pairs of 16-bit integers, and to add up each lane's products.
 * AVX-512 uses a VNNI instruction, written in assembly so that no compiler flag is needed. */
#pragma once

#include "../vec/vec.h"

/* Two multiply-adds of floats become one instruction with VNNI. With AVX2 they stay two, but the
 * addition has execution units of its own. With NEON both are still multiplications. */
#if defined(CK_TARGET_avx512) || defined(CK_TARGET_avx2)
enum { QUANTIZES_MANY_QUERIES = 1 };
#else
enum { QUANTIZES_MANY_QUERIES = 0 };
#endif

typedef uint16_t halves __attribute__((vector_size(VEC_BYTES)));

/* Else GCC moves a whole block's arithmetic to its end, and the CPU drops the burst of prefetches. */
INLINE void finish_here(vec v) {
#if defined(__AVX2__)
    __asm__ volatile("" : : "v"(v));
#elif defined(__aarch64__)
    __asm__ volatile("" : : "w"(v));
#endif
}

#if defined(CK_TARGET_neon)
typedef struct {
    int32x4_t low, high; /* The two products of a pair stay apart until the end. */
} partial_sums;

INLINE partial_sums start_sums(ivec start) {
    return (partial_sums){vzip1q_s32(start, splat_key(0)), vzip2q_s32(start, splat_key(0))};
}

INLINE partial_sums add_pairs(partial_sums sums, uvec a, uvec b) {
    return (partial_sums){vmlal_s16(sums.low, vget_low_s16((int16x8_t)a), vget_low_s16((int16x8_t)b)),
                          vmlal_high_s16(sums.high, (int16x8_t)a, (int16x8_t)b)};
}

INLINE ivec finish_sums(partial_sums sums) { return vpaddq_s32(sums.low, sums.high); }
#else
typedef ivec partial_sums;

INLINE partial_sums start_sums(ivec start) { return start; }
INLINE ivec finish_sums(partial_sums sums) { return sums; }

INLINE partial_sums add_pairs(partial_sums sums, uvec a, uvec b) {
#if defined(CK_TARGET_avx512)
    __asm__("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
    return sums;
#elif defined(CK_TARGET_avx2)
    /* in_register() keeps GCC from reordering the additions, which would spill the products. */
    return (ivec)in_register((vec)(sums + (ivec)_mm256_madd_epi16((__m256i)a, (__m256i)b)));
#else
    return sums + ((ivec)(a << 16) >> 16) * ((ivec)(b << 16) >> 16) + ((ivec)a >> 16) * ((ivec)b >> 16);
#endif
}
#endif

INLINE uvec splat_word(const float *p) {
    int32_t word;
    memcpy(&word, p, sizeof word);
    return (uvec)splat_key(word);
}

INLINE uvec even_bytes(uvec codes) { return codes & 0x00ff00ff; }
INLINE uvec odd_bytes(uvec codes) { return (uvec)((halves)codes >> 8); }
