/* exp and log1p on vectors. */
#pragma once

#include "groups.h"
#include "vec.h"

#if CK_BITS == 32
#define EXP_LOWEST -87.7f          /* Here the exponent field of 2**n has just become 0. */
#define EXP_HIGHEST 89.0f         /* Gives inf. */
#define ROUNDER (0x1.8p23f + 127) /* Adding it leaves a whole number, plus the exponent bias. */
#define LN2_HIGH 0x1.62e4p-1f     /* Ends in zeros, so its product with n is exact. */
#define LN2_LOW 0x1.7f7d1cp-20f
#define LOG_TERMS 4
/* (exp(r) - 1) / r on |r| <= ln(2) / 2, fitted for the least worst relative error of exp. */
static const real EXP_SERIES[] = {0.9999997054223702, 0.49999146118955584, 0.16667640081378254,
                                  0.04189839413420149, 0.008290230106930623};
#else
#define EXP_LOWEST -708.75
#define EXP_HIGHEST 710.0
#define ROUNDER (0x1.8p52 + 1023)
#define LN2_HIGH 0x1.62e42feep-1
#define LN2_LOW 0x1.a39ef35793c76p-33
#define LOG_TERMS 10
static const real EXP_SERIES[] = {
    1.0000000000000056,     0.4999999999999796,     0.1666666666656383,     0.04166666666821528,
    0.008333333383236725,   0.0013888888526869792,  0.00019841172703610044, 2.4801901564053178e-05,
    2.7639349900892696e-06, 2.7491844190706285e-07};
#endif
#define EXP_TERMS ((int)(sizeof EXP_SERIES / sizeof *EXP_SERIES))
#define LN2 0.6931471805599453

/* Replaces up to GROUP vectors, for x <= EXP_HIGHEST. exp(0) is exactly 1, NaN stays NaN, and a
 * result well into the subnormals is 0, because x86 takes a hundred cycles to make one. */
INLINE void exponentiate(vec *x, int count) {
#define EACH(statement) UNROLLED for (int k = 0; k < count; k++) statement
    vec biased[GROUP], n[GROUP], r[GROUP], series[GROUP];
    EACH(x[k] = before_scaling(x[k], splat(EXP_LOWEST)));
    /* x = n ln(2) + r, with n whole. */
    EACH(biased[k] = mul_add(x[k], splat(1 / LN2), splat(ROUNDER)));
    EACH(n[k] = biased[k] - ROUNDER);
#if HAS_FMA && CK_BITS == 32
    /* The float nearest ln(2) is so near that one step loses only |x| / 43 ulp. */
    EACH(r[k] = mul_add(n[k], splat(-LN2), x[k]));
#else
    EACH(r[k] = mul_add(n[k], splat(-LN2_LOW), mul_add(n[k], splat(-LN2_HIGH), x[k])));
#endif
    EACH(series[k] = splat(EXP_SERIES[EXP_TERMS - 1]));
    UNROLLED for (int i = EXP_TERMS - 2; i >= -1; i--)
        EACH(series[k] = mul_add(series[k], r[k], splat(i < 0 ? 1 : EXP_SERIES[i])));
    EACH(x[k] = scale_above(x[k], splat(EXP_LOWEST), series[k], n[k], biased[k]));
#undef EACH
}

INLINE vec exponential(vec x) {
    exponentiate(&x, 1);
    return x;
}

/* For finite x >= 0, or NaN. */
INLINE vec log_one_plus(vec x) {
    /* u = 2**n (1 + f), with 1 + f between the roots of 1/2 and 2. */
    vec u = x + 1;
    ivec n = (ivec)((uvec)u - (uvec)splat(0.7071067811865476)) >> MANTISSA_BITS;
    vec f = (vec)((uvec)u - ((uvec)n << MANTISSA_BITS)) - 1;
    /* ln(1 + f) = 2 atanh(s) = f - s (f - 2 s**2 / 3 - 2 s**4 / 5 - ...) */
    vec s = f / (f + 2), square = s * s, series = splat(0);
    UNROLLED for (int i = LOG_TERMS; i; i--) series = (series + (real)(2.0 / (2 * i + 1))) * square;
    vec lost_in_u = (x - (u - 1)) / u;
    vec of_fraction = f - (s * (f - series) - lost_in_u);
    return mul_add(__builtin_convertvector(n, vec), splat(LN2), of_fraction);
}
