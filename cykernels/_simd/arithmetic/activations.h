/* GELU and SiLU. Neither subtracts from 1, so both stay accurate in the negative tail. */
#pragma once

#include "../vec/exp.h"
#include "../vec/groups.h"
#include "../vec/vec.h"
#include "matrix.h"

/* For a >= 0, the normal distribution's tail is exp(-a**2 / 2) P(u) / (a + 4), with u = (a - 4) / (a + 4).
 * P interpolates at Chebyshev's nodes, up to where the exponential underflows. */
#if CK_BITS == 32
static const real TAIL_SERIES[] = {0.7552851513173753,     -0.6078971845093797,  0.3871355133387841,
                                   -0.1865095989702827,    0.060428268076823256, -0.007601250838802924,
                                   -0.0036604716812327267, 0.001654126671814616, 0.0004576045115958985};
#else
static const real TAIL_SERIES[] = {
    0.7552851304157513,      -0.6078966419718882,     0.387137400742272,      -0.18652185796002202,
    0.06039657488836581,     -0.00754018895684605,    -0.003479692321599045,  0.0016308183370868795,
    0.0001333438861418871,   -0.00023109414385156482, -1.9059059623522629e-06, 3.51416471725314e-05,
    7.084704321866664e-07,   -5.913169089167407e-06,  -6.112164433708115e-07, 1.0121713470619564e-06,
    2.449842671686513e-07,   -1.4877065412615565e-07, -6.136148269405478e-08, 1.300545203891007e-08,
    7.606964852614954e-09};
#endif
#define TAIL_TERMS ((int)(sizeof TAIL_SERIES / sizeof *TAIL_SERIES))
#define SATURATED 1000 /* Past this size each function is x or 0. Clamping keeps inf * 0 away. */
#define EACH(statement) UNROLLED for (int k = 0; k < count; k++) statement

/* max(x, 0) - |x| tail(|x|) */
INLINE void apply_gelu(vec *x, int count) {
    vec size[GROUP], ratio[GROUP], u[GROUP], series[GROUP], density[GROUP];
    EACH(size[k] = minimum(splat(SATURATED), magnitude(x[k])));
    EACH(ratio[k] = size[k] / (size[k] + 4));
    EACH(density[k] = size[k] * (real)-0.5 * size[k]);
    exponentiate(density, count);
    EACH(u[k] = ratio[k] + ratio[k] - 1);
    EACH(series[k] = splat(TAIL_SERIES[TAIL_TERMS - 1]));
    UNROLLED for (int i = TAIL_TERMS - 2; i >= 0; i--) EACH(series[k] = mul_add(series[k], u[k], splat(TAIL_SERIES[i])));
    EACH(x[k] = mul_add(-series[k], ratio[k] * density[k], maximum(splat(0), x[k])));
}

/* x / (1 + exp(-z)). For SiLU z is x, and for GELU's approximation twice the argument of tanh. */
INLINE void apply_sigmoid(ck_activation kind, vec *x, int count) {
    const real linear = 1.5957691216057308, cubic = 1.5957691216057308 * 0.044715; /* 2 sqrt(2 / pi) */
    vec e[GROUP];
    EACH(x[k] = maximum(splat(-SATURATED), x[k]));
    EACH(e[k] = kind == CK_SILU ? -x[k] : x[k] * mul_add(x[k] * x[k], splat(-cubic), splat(-linear)));
    EACH(e[k] = minimum(splat(EXP_HIGHEST), e[k]));
    exponentiate(e, count);
    EACH(x[k] /= 1 + e[k]);
}
#undef EACH

INLINE void apply_activation(ck_activation kind, vec *x, int count) {
    if (kind == CK_GELU) apply_gelu(x, count);
    else apply_sigmoid(kind, x, count);
}

INLINE void activate_rows(ck_activation kind, const matrix x, const matrix out) {
    for (int64_t r = 0; r < x.rows; r++) {
        const real *src = (const real *)place(&x, r, 0);
        real *dst = (real *)place(&out, r, 0);
        vec v[GROUP];
        EACH_GROUP(i, n, x.cols, {
            IN_GROUP(k) prefetch_near(src + i + k * LANES, AHEAD_BYTES);
            IN_GROUP(k) v[k] = load(src + i + k * LANES);
            apply_activation(kind, v, GROUP);
            IN_GROUP(k) store(dst + i + k * LANES, v[k]);
        }, {
            v[0] = load_n(src + i, n, 0);
            apply_activation(kind, v, 1);
            store_n(dst + i, n, v[0]);
        });
    }
}

static void activate(ck_activation kind, ck_tile x, ck_tile out) {
    if (kind == CK_GELU) activate_rows(CK_GELU, as_matrix(x), as_matrix(out));
    if (kind == CK_GELU_TANH) activate_rows(CK_GELU_TANH, as_matrix(x), as_matrix(out));
    if (kind == CK_SILU) activate_rows(CK_SILU, as_matrix(x), as_matrix(out));
}
