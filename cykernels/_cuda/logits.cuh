// A softmax call, and the logits that its options make of the input.
//
// Compiled with: In, Mask, Out, Real, CLIPPED, SCALED, MASKED, CAUSAL, ALONG_RANK, ACROSS_RANK.
#pragma once
#include "summary.cuh"

struct Problem {
    const char *x, *mask;
    char* out;
    Summary* summaries;  // For two passes: each row's, then those of each row's pieces.
    i64 rows, length, pieces;
    double clip, scale;
    Divisor queries;
    Walk<ALONG_RANK> along;
    Walk<ACROSS_RANK> across;
};

constexpr bool MAY_BE_EMPTY = MASKED || CAUSAL;

// How many places at the start of a row count. It may be negative.
__device__ i64 visible_length(const Problem& p, i64 row) {
    if (!CAUSAL) return p.length;
    const i64 query = row - p.queries.divide(row) * p.queries.value;
    return query + 1 + p.length - p.queries.value;
}

// Never fused with the subtraction that follows, in which the maximum must cancel exactly.
__device__ float rounded_product(float a, float b) {
    float product;
    asm("mul.rn.f32 %0, %1, %2;" : "=f"(product) : "f"(a), "f"(b));
    return product;
}

__device__ double rounded_product(double a, double b) { return __dmul_rn(a, b); }

__device__ Real logit(const Problem& p, In x, Mask mask) {
    Real z = convert<Real>(x);
    if (CLIPPED) {
        const Real clip = p.clip;
        z = z > clip ? clip : z < -clip ? -clip : z;
    }
    if (SCALED) z = rounded_product(z, Real(p.scale));
    if (!MASKED) return z;
    const Real added = convert<Real>(mask);
    if (is_same<Mask, boolean>) return added != 0 ? z : minus_infinity();
    return added == minus_infinity() ? added : z + added;
}
