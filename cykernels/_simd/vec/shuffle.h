/* Operations that move values between lanes: transposes and horizontal reductions. */
#pragma once

#include "vec.h"

/* Lists f(0, arg), f(1, arg) and so on, once for each lane. */
#define FOR_2(f, i, arg) f(i, arg), f(i + 1, arg)
#define FOR_4(f, i, arg) FOR_2(f, i, arg), FOR_2(f, i + 2, arg)
#define FOR_8(f, i, arg) FOR_4(f, i, arg), FOR_4(f, i + 4, arg)
#if LANES == 2
#define FOR_LANES(f, arg) FOR_2(f, 0, arg)
#elif LANES == 4
#define FOR_LANES(f, arg) FOR_4(f, 0, arg)
#elif LANES == 8
#define FOR_LANES(f, arg) FOR_8(f, 0, arg)
#else
#define FOR_LANES(f, arg) FOR_8(f, 0, arg), FOR_8(f, 8, arg)
#endif

/* Lane i of the result is lane f(i, arg) of a and b laid end to end. */
#ifdef __clang__
#define SHUFFLE(a, b, f, arg) __builtin_shufflevector(a, b, FOR_LANES(f, arg))
#else
#define SHUFFLE(a, b, f, arg) __builtin_shuffle(a, b, (ivec){FOR_LANES(f, arg)})
#endif

/* The even runs of n lanes, or the odd ones, of a and b in turn. */
#define EVEN_RUNS(i, n) ((i) & (n) ? LANES + (i) - (n) : (i))
#define ODD_RUNS(i, n) ((i) & (n) ? LANES + (i) : ((i) + (n)) % LANES)
/* In each four lanes, a and b in turn, from their first two (0) or their last two (2). */
#define INTERLEAVED(i, from) ((i) % 2 * LANES + ((i) / 4 * 4 + (i) % 4 / 2 + (from)) % LANES)

INLINE void transpose(vec v[LANES]) {
#define EXCHANGE(n, low, low_arg, high, high_arg)                \
    UNROLLED for (int i = 0; i + n < LANES; i++) if (!(i & n)) { \
        const vec a = v[i], b = v[i + n];                        \
        v[i] = SHUFFLE(a, b, low, low_arg);                      \
        v[i + n] = SHUFFLE(a, b, high, high_arg);                \
    }
    EXCHANGE(8, EVEN_RUNS, 8, ODD_RUNS, 8)
    EXCHANGE(4, EVEN_RUNS, 4, ODD_RUNS, 4)
#if LANES == 2
    EXCHANGE(1, EVEN_RUNS, 1, ODD_RUNS, 1)
#else
    /* x86 interleaves in one instruction, but needs two for runs of one lane. */
    EXCHANGE(1, INTERLEAVED, 0, INTERLEAVED, 2)
    EXCHANGE(2, EVEN_RUNS, 2, ODD_RUNS, 2)
    UNROLLED for (int i = 0; i < LANES; i += 4) {
        const vec third = v[i + 1];
        v[i + 1] = v[i + 2], v[i + 2] = third;
    }
#endif
#undef EXCHANGE
}

/* Combines each run of n lanes with the next, if there is one. */
#define FOLD_RUNS(combine, v, n) \
    if (n < LANES) v = combine(v, SHUFFLE(v, v, ODD_RUNS, n))
#define FOLD_LANES(combine, v) \
    FOLD_RUNS(combine, v, 8);  \
    FOLD_RUNS(combine, v, 4);  \
    FOLD_RUNS(combine, v, 2);  \
    FOLD_RUNS(combine, v, 1)

INLINE vec plus(vec a, vec b) { return a + b; }

INLINE real horizontal_sum(vec v) {
    FOLD_LANES(plus, v);
    return v[0];
}

INLINE real horizontal_max(vec v) {
    FOLD_LANES(maximum, v);
    return v[0];
}

/* The horizontal sums of four vectors, each in the same order, for the price of two. */
INLINE void four_horizontal_sums(const vec v[4], real sums[4]) {
#if LANES == 2
    UNROLLED for (int i = 0; i < 4; i++) sums[i] = v[i][0] + v[i][1];
#else
    const vec low = SHUFFLE(v[0], v[1], INTERLEAVED, 0) + SHUFFLE(v[0], v[1], INTERLEAVED, 2);
    const vec high = SHUFFLE(v[2], v[3], INTERLEAVED, 0) + SHUFFLE(v[2], v[3], INTERLEAVED, 2);
    vec all = SHUFFLE(low, high, EVEN_RUNS, 2) + SHUFFLE(low, high, ODD_RUNS, 2);
    FOLD_RUNS(plus, all, 4);
    FOLD_RUNS(plus, all, 8);
    UNROLLED for (int i = 0; i < 4; i++) sums[i] = all[i];
#endif
}
