/* Lane operations for the target CK_TARGET and the working type of CK_BITS bits.
 *
 * Arithmetic is written with the operators of GCC's and Clang's vector types. A target's header
 * adds what those cannot say. No function here touches a byte outside what it is given.
 */
#pragma once

#include "half.h"
#include "types.h"

/* Streaming stores need no fence here: a thread's part of a kernel ends in a locked instruction,
 * at OpenMP's barrier or the GIL, and that drains them. */

#if defined(CK_TARGET_avx512)
#include "avx512.h"
#elif defined(CK_TARGET_avx2)
#include "avx2.h"
#elif defined(CK_TARGET_neon)
#include "neon.h"
#else
#include "generic.h"
#endif

/* Note [Tails]: a loop body takes its lane count `n` and is inlined twice, with LANES and with
 * what is left over. The tests below then vanish from the first copy. IS_FULL is only a hint: it
 * is always false without optimisation, so it may choose only between equivalent ways. */
#define IS_FULL(n) (IS_KNOWN(n) && (n) == LANES)

INLINE vec load_n(const void *p, int64_t n, real fill) {
    return IS_FULL(n) ? load(p) : load_part(p, n, splat(fill));
}

INLINE void store_n(void *p, int64_t n, vec v) {
    if (IS_FULL(n)) store(p, v);
    else store_part(p, n, v);
}

/* Runs `body` for each `i` in steps of a vector, with `n` lanes in use. */
#define EACH_VECTOR(i, n, count, ...)                                      \
    do {                                                                   \
        int64_t i = 0;                                                     \
        for (const int64_t n = LANES; i + n <= (count); i += n) __VA_ARGS__ \
        if (i < (count)) {                                                 \
            const int64_t n = (count) - i;                                 \
            __VA_ARGS__                                                    \
        }                                                                  \
    } while (0)

INLINE mask is_number(vec a) { return equal(a, a); }
INLINE vec zero_where(mask m, vec a) { return choose(m, splat(0), a); }
INLINE vec magnitude(vec a) { return (vec)((ivec)a & KEY_MAX); }

INLINE int all_lanes(mask m) { return mask_bits(m) == (1u << LANES) - 1; }

/* The compiler makes one instruction of this. */
INLINE vec square_root(vec a) {
    real lanes[LANES];
    store(lanes, a);
    _Pragma("GCC unroll 1") for (int i = 0; i < LANES; i++)
        lanes[i] = CK_BITS == 32 ? sqrtf(lanes[i]) : sqrt(lanes[i]);
    return load(lanes);
}

/* A little less than `x`, even if the CPU flushes subnormals to zero. */
INLINE real just_below(real x) {
    const real finite = fmin(x, REAL_MAX), epsilon = CK_BITS == 32 ? FLT_EPSILON : DBL_EPSILON;
    return finite - (real)fmax(fabs(finite) * epsilon, SMALLEST_NORMAL);
}

/* Each .c file ends in INSTALL(its name), which includes its list of functions. That checks each
 * one's type, and puts it in a target's table. */
#define INSTALL(unit) void JOIN(JOIN(ck_install_##unit, CK_BITS), JOIN(_, CK_TARGET))(ck_simd *simd)
#define FUNCTION(type, name, ...) simd->name = (__typeof__(simd->name))(type (*)(__VA_ARGS__)){name};

typedef enum { FOLD_SUM, FOLD_MAX, FOLD_KEY_MAX } folding;

INLINE vec fold_pair(folding how, vec a, vec b) {
    if (how == FOLD_KEY_MAX) return (vec)key_max((ivec)a, (ivec)b);
    return how == FOLD_MAX ? maximum(a, b) : a + b;
}

/* Lane i of the result folds the lanes of v[i], each by the same tree. This costs three
 * operations a vector, where folding one vector alone costs up to eight. */
INLINE vec fold_each(folding how, const vec v[LANES]) {
    vec level[LANES];
    UNROLLED for (int i = 0; i < LANES; i++) level[i] = v[i];
    UNROLLED for (int count = LANES / 2; count; count /= 2)
        UNROLLED for (int i = 0; i < count; i++) {
            vec a = level[2 * i], b = level[2 * i + 1];
            level[i] = fold_pair(how, even_lanes(a, b), odd_lanes(a, b));
        }
    return level[0];
}
