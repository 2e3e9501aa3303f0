/* The vector types for the target CK_TARGET and the working type of CK_BITS bits, and what every
 * target's header starts from. */
#pragma once

#include <float.h>
#include <math.h>
#include <string.h>

#include "../api.h"

#ifdef __SANITIZE_ADDRESS__ /* With a check at each access, the copies take minutes to compile. */
#define INLINE static inline
#define UNROLLED
#define IS_KNOWN(n) 1
#else
#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")
#define IS_KNOWN(n) __builtin_constant_p(n)
#endif
#define NOINLINE static __attribute__((noinline))
/* For bulky steps outside the hottest loops. Few CPUs need the generic target, where inlining these
 * would gain little and lengthen the build. */
#ifdef CK_TARGET_generic
#define INLINE_UNLESS_GENERIC NOINLINE __attribute__((unused))
#else
#define INLINE_UNLESS_GENERIC INLINE
#endif
#define JOIN_EXPANDED(a, b) a##b
#define JOIN(a, b) JOIN_EXPANDED(a, b)
#define CACHE_LINE 64

#if CK_BITS == 32
typedef float real;
typedef int32_t key;
typedef uint32_t ukey;
#define REAL_FORMAT CK_F32
#define SMALLEST_NORMAL FLT_MIN
#define REAL_MAX FLT_MAX
#define MANTISSA_BITS 23
#define KEY_MAX INT32_MAX
#else
typedef double real;
typedef int64_t key;
typedef uint64_t ukey;
#define REAL_FORMAT CK_F64
#define SMALLEST_NORMAL DBL_MIN
#define REAL_MAX DBL_MAX
#define MANTISSA_BITS 52
#define KEY_MAX INT64_MAX
#endif
#define KEY_MIN (-KEY_MAX - 1)
#define REAL_BYTES (CK_BITS / 8)

#if defined(CK_TARGET_avx512)
#define VEC_BYTES 64
#elif defined(CK_TARGET_avx2)
#define VEC_BYTES 32
#else
#define VEC_BYTES 16
#endif
#define LANES (VEC_BYTES / REAL_BYTES)

typedef real vec __attribute__((vector_size(VEC_BYTES)));
typedef key ivec __attribute__((vector_size(VEC_BYTES)));
typedef ukey uvec __attribute__((vector_size(VEC_BYTES)));

INLINE int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }

/* x - 0 is x for either zero, so the subtraction compiles away. */
INLINE vec splat(real x) { return x - (vec){0}; }
INLINE ivec splat_key(key x) { return x + (ivec){0}; }

INLINE ivec lane_numbers(void) {
    ivec numbers = {0};
    UNROLLED for (int i = 0; i < LANES; i++) numbers[i] = i;
    return numbers;
}

INLINE vec load(const void *p) {
    vec v;
    memcpy(&v, p, sizeof v);
    return v;
}

/* For a loaded vector that is used several times. On x86, GCC would load it again for each use. */
INLINE vec in_register(vec v) {
#if defined(__AVX512F__) || (defined(__AVX__) && VEC_BYTES == 32)
    __asm__("" : "+v"(v));
#endif
    return v;
}

INLINE void store(void *p, vec v) { memcpy(p, &v, sizeof v); }

/* Prefetch distances, measured on lookups and bags in tables of 4M x 32 and 50257 x 768. */
enum { AHEAD_BYTES = 4096, AHEAD_ROWS = 16, FAR_FACTOR = 4, NARROW_ROW_BYTES = 256 };

/* Into L2. Asking early for one cache line of a row gets its page looked up in time.
 * The address is only a hint, so it may lie outside every array. */
INLINE void prefetch_far(const void *base, uint64_t offset) {
    __builtin_prefetch((const void *)((uintptr_t)base + offset), 0, 2);
}

/* Into L1. Measured on Zen 5, that suits long runs of memory, even though `prefetch_to_l2` holds there. */
INLINE void prefetch_near(const void *base, uint64_t offset) {
    __builtin_prefetch((const void *)((uintptr_t)base + offset), 0, 3);
}

/* For what is needed soon. */
INLINE void prefetch(const void *base, uint64_t offset) {
    if (ck_active_tuning.prefetch_to_l2) prefetch_far(base, offset);
    else prefetch_near(base, offset);
}

/* How many rows ahead to prefetch. L2 has room for more of them. */
INLINE int64_t rows_ahead(int64_t row_bytes) {
    if (!ck_active_tuning.prefetch_to_l2) return least(AHEAD_ROWS, 1 + AHEAD_BYTES / row_bytes);
    if (row_bytes < NARROW_ROW_BYTES) return 2 * AHEAD_ROWS;
    return least(AHEAD_ROWS, 1 + 4 * AHEAD_BYTES / row_bytes);
}

/* Another thread may be rewriting the ids, so the one that is checked must be the one used. */
INLINE int64_t read_once(const int64_t *id) { return *(const volatile int64_t *)id; }

/* For fewer than VEC_BYTES bytes. */
INLINE_UNLESS_GENERIC void copy_short(void *dst, const void *src, int64_t bytes) {
    /* Two moves of one size, which overlap in the middle. GCC would merge the exits of a loop
     * over the sizes, into a slow move of any size. */
#define TWO_MOVES(size)                                                                 \
    if (size < VEC_BYTES && bytes >= size) {                                            \
        memcpy(dst, src, size);                                                         \
        memcpy((char *)dst + bytes - size, (const char *)src + bytes - size, size);     \
    }
    TWO_MOVES(32) else TWO_MOVES(16) else TWO_MOVES(8) else TWO_MOVES(4) else TWO_MOVES(2)
    else TWO_MOVES(1)
}
