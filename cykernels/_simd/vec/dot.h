/* Each target's way to multiply small integers, and to add up the products in each 32-bit lane.
 *
 * Instructions that need a CPU feature are in assembly, which asks for no flag from any compiler.
 * targets.c sees to it that they run only where the CPU has them.
 */
#pragma once

#include "vec.h"

#if defined(CK_TARGET_avx512)
#define VNNI(instruction, sums, a, b) __asm__(instruction " %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b))
#elif defined(USES_AVX_VNNI)
#define VNNI(instruction, sums, a, b) __asm__("%{vex%} " instruction " %2, %1, %0" : "+x"(sums) : "x"(a), "x"(b))
#endif

/* Bytes. add_bytes() multiplies four of `a`, which are unsigned unless SIGNED_BYTES, with four signed
 * ones of `b`. Its sums start at 0, and widen_sums() finishes them. */
#if defined(VNNI)
enum { SIGNED_BYTES = 0, NARROW_SUMS = 0 };

INLINE ivec add_bytes(ivec sums, uvec a, uvec b) {
    VNNI("vpdpbusd", sums, a, b);
    return sums;
}
#elif defined(CK_TARGET_avx2)
/* A lane has two sums of 16 bits, which the caller must keep from overflowing. */
enum { SIGNED_BYTES = 0, NARROW_SUMS = 1 };

INLINE ivec add_bytes(ivec sums, uvec a, uvec b) {
    /* in_register() keeps GCC from reordering the additions, which would spill the products. */
    return (ivec)in_register((vec)_mm256_add_epi16((__m256i)sums, _mm256_maddubs_epi16((__m256i)a, (__m256i)b)));
}

INLINE ivec widen_sums(ivec sums) { return (ivec)_mm256_madd_epi16((__m256i)sums, _mm256_set1_epi16(1)); }
#elif defined(CK_TARGET_neon)
enum { SIGNED_BYTES = 1, NARROW_SUMS = 0 };

INLINE ivec add_bytes(ivec sums, uvec a, uvec b) {
    __asm__(".arch armv8.2-a+dotprod\n sdot %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(a), "w"(b));
    return sums;
}
#else
enum { SIGNED_BYTES = 0, NARROW_SUMS = 0 };

INLINE ivec add_bytes(ivec sums, uvec a, uvec b) { __builtin_trap(); } /* No caller gets here. */
#endif

#if !defined(CK_TARGET_avx2) || defined(VNNI)
INLINE ivec widen_sums(ivec sums) { return sums; }
#endif

/* Pairs of signed 16-bit integers. */
#if defined(CK_TARGET_neon)
typedef struct {
    int32x4_t low, high; /* The two products of a pair stay apart until the end. */
} pair_sums;

INLINE pair_sums start_pair_sums(ivec start) {
    return (pair_sums){vzip1q_s32(start, splat_key(0)), vzip2q_s32(start, splat_key(0))};
}

INLINE pair_sums add_pairs(pair_sums sums, uvec a, uvec b) {
    return (pair_sums){vmlal_s16(sums.low, vget_low_s16((int16x8_t)a), vget_low_s16((int16x8_t)b)),
                       vmlal_high_s16(sums.high, (int16x8_t)a, (int16x8_t)b)};
}

INLINE ivec finish_pair_sums(pair_sums sums) { return vpaddq_s32(sums.low, sums.high); }
#else
typedef ivec pair_sums;

INLINE pair_sums start_pair_sums(ivec start) { return start; }
INLINE ivec finish_pair_sums(pair_sums sums) { return sums; }

INLINE pair_sums add_pairs(pair_sums sums, uvec a, uvec b) {
#if defined(VNNI)
    VNNI("vpdpwssd", sums, a, b);
    return sums;
#elif defined(CK_TARGET_avx2)
    return (ivec)in_register((vec)(sums + (ivec)_mm256_madd_epi16((__m256i)a, (__m256i)b)));
#else
    return sums + ((ivec)(a << 16) >> 16) * ((ivec)(b << 16) >> 16) + ((ivec)a >> 16) * ((ivec)b >> 16);
#endif
}
#endif
