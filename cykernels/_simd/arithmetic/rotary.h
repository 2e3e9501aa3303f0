/* The sines and cosines of a position's angles, and the rotation of pairs by them. */
#pragma once

#include "../vec/shuffle.h"
#include "../vec/vec.h"
#include "matrix.h"

#define HALF_PI_HIGH 0x1.921fb544p0 /* Ends in zeros, so its product with a count under 2**20 is exact. */
#define HALF_PI_LOW 0x1.0b4611a626331p-34
#define MAX_REDUCED_ANGLE 1.6e6 /* That many quarter turns. The C library takes larger angles. */
#define TAYLOR_TERMS (CK_BITS == 32 ? 5 : 8)

/* The coefficient of a power in the series of the cosine or the sine. It is folded into a constant. */
INLINE real taylor_term(int power) {
    double factorial = 1;
    UNROLLED for (int i = 2; i <= power; i++) factorial *= i;
    return (power / 2 % 2 ? -1 : 1) / factorial;
}

/* Of `angle`, within pi / 4 of 0, plus a whole number of quarter turns. */
INLINE void cosine_and_sine(vec angle, ivec quarters, vec *cosine, vec *sine) {
    const vec square = angle * angle;
    vec c = splat(taylor_term(2 * TAYLOR_TERMS)), s = splat(taylor_term(2 * TAYLOR_TERMS + 1));
    UNROLLED for (int i = TAYLOR_TERMS - 1; i >= 0; i--) {
        c = mul_add(c, square, splat(taylor_term(2 * i)));
        s = mul_add(s, square, splat(taylor_term(2 * i + 1)));
    }
    s *= angle;
    const mask is_odd = key_greater(quarters & 1, splat_key(0)), is_opposite = key_greater(quarters & 2, splat_key(0));
    const vec turned_c = choose(is_odd, -s, c), turned_s = choose(is_odd, c, s);
    *cosine = choose(is_opposite, -turned_c, turned_c), *sine = choose(is_opposite, -turned_s, turned_s);
}

static void find_rotation(double position, const double *frequencies, int64_t n_pairs, real *cosines, real *sines) {
    int64_t has_large = 0;
    for (int64_t j = 0; j < n_pairs; j++) { /* In double, which the compiler vectorises. */
        const double rounder = 0x1.8p52; /* Adding it leaves a whole number in the low bits. */
        const double angle = position * frequencies[j], shifted = angle * (1 / HALF_PI_HIGH) + rounder;
        const double n = shifted - rounder;
        int64_t bits;
        memcpy(&bits, &shifted, sizeof bits);
        cosines[j] = (angle - n * HALF_PI_HIGH) - n * HALF_PI_LOW;
        ((key *)sines)[j] = bits & 3;
        has_large |= fabs(angle) > MAX_REDUCED_ANGLE;
    }
    EACH_VECTOR(j, n, n_pairs, {
        vec c, s;
        cosine_and_sine(load_n(cosines + j, n, 0), (ivec)load_n(sines + j, n, 0), &c, &s);
        store_n(cosines + j, n, c), store_n(sines + j, n, s);
    });
    for (int64_t j = 0; has_large && j < n_pairs; j++)
        cosines[j] = cos(position * frequencies[j]), sines[j] = sin(position * frequencies[j]);
}

#define TWICE_EACH(i, unused) ((i) / 2)
#define OTHER_OF_PAIR(i, unused) ((i) ^ 1)

INLINE void rotate_neighbours(const real *x, const real *cosines, const real *sines, int64_t n_pairs, real *out) {
    const vec signs = __builtin_convertvector((lane_numbers() & 1) * 2 - 1, vec);
    EACH_VECTOR(i, n, 2 * n_pairs, {
        const vec v = load_n(x + i, n, 0), c = load_n(cosines + i / 2, n / 2, 0), s = load_n(sines + i / 2, n / 2, 0);
        const vec across = SHUFFLE(v, v, OTHER_OF_PAIR, 0) * (SHUFFLE(s, s, TWICE_EACH, 0) * signs);
        store_n(out + i, n, mul_add(v, SHUFFLE(c, c, TWICE_EACH, 0), across));
    });
}

INLINE void rotate_halves(const real *x, const real *cosines, const real *sines, int64_t n_pairs, real *out) {
    EACH_VECTOR(j, n, n_pairs, {
        const vec a = load_n(x + j, n, 0), b = load_n(x + n_pairs + j, n, 0);
        const vec c = load_n(cosines + j, n, 0), s = load_n(sines + j, n, 0);
        store_n(out + j, n, mul_add(a, c, b * -s)), store_n(out + n_pairs + j, n, mul_add(b, c, a * s));
    });
}

static void rotate(ck_tile x, const real *rotations, int64_t step, int64_t n_pairs, int interleaved, ck_strided ahead,
                   ck_strided out_ahead, ck_tile out) {
    const matrix from = as_matrix(x), to = as_matrix(out);
    for (int64_t r = 0; r < from.rows; r++, rotations += step) {
        const real *src = (const real *)place(&from, r, 0);
        real *dst = (real *)place(&to, r, 0);
        for (int64_t at = 0; at < least(from.cols * REAL_BYTES, AHEAD_BYTES); at += CACHE_LINE)
            prefetch(ahead.data, r * ahead.row_stride + at), prefetch(out_ahead.data, r * out_ahead.row_stride + at);
        if (interleaved) rotate_neighbours(src, rotations, rotations + n_pairs, n_pairs, dst);
        else rotate_halves(src, rotations, rotations + n_pairs, n_pairs, dst);
        EACH_VECTOR(i, n, from.cols - 2 * n_pairs, { store_n(dst + 2 * n_pairs + i, n, load_n(src + 2 * n_pairs + i, n, 0)); });
    }
}
