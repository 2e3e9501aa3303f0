// A row's maximum and sum: how they are gathered, merged across pieces, and applied.
//
// Non-finite rows need no branches. The maximum passes over NaN, which then poisons the sum, and
// +inf does the same through inf - inf. Only a maximum of -inf is replaced, by 0, so that an empty
// piece adds nothing to its row.
//
// Compiled with: Real (the working type) and LOG.
#pragma once
#include "numbers.cuh"
#include "team.cuh"

__device__ Real minus_infinity() { return __uint_as_float(0xff800000); }

// For x <= 0. Within 2 + 0.7 |x| epsilons, inside the 8 + 2 |x| that the error bound allows.
__device__ float exponential(float x) {
    float y;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x * 1.44269504f));
    return y;
}

__device__ double exponential(double x) { return exp(x); }

__device__ Real pivot_for(Real top) { return top == minus_infinity() ? 0 : top; }

struct alignas(2 * sizeof(Real)) Summary {
    Real top;
    Real sum;  // Of exp(z - top). With LOG, one maximum is left out, so that log1p keeps the rest.
};

// The sums of N rows while they are being gathered. With LOG, maxima are counted, not added.
template <class T, int N>
struct Tally {
    T sums[N] = {}, maxima[N] = {};

    __device__ Real term(int row, Real shifted) {
        const Real e = exponential(shifted);
        if (!LOG) return e;
        maxima[row] += shifted == 0;
        return shifted == 0 ? 0 : e;
    }

    __device__ void add_piece(const Summary& piece, Real top) {
        const T shifted = T(piece.top) - T(pivot_for(top));
        const bool holds_maximum = LOG && shifted == 0;
        maxima[0] += holds_maximum;
        sums[0] += holds_maximum ? piece.sum : (T(piece.sum) + LOG) * exponential(shifted);
    }

    template <class Members>
    __device__ void reduce() {
        Members::reduce(sums, Add());
        if (LOG) Members::reduce(maxima, Add());
    }

    __device__ Summary summary(int row, Real top) const {
        return {top, Real(LOG ? sums[row] + (maxima[row] - 1) : sums[row])};
    }
};

// Pairwise, because a running sum of equal terms drifts out of the error bound.
template <int N>
__device__ Real sum_of(const Real* terms) {
    if constexpr (N == 1)
        return terms[0];
    else
        return sum_of<N / 2>(terms) + sum_of<N - N / 2>(terms + N / 2);
}

struct Normalizer {
    Real pivot, factor;  // With LOG, the factor's logarithm.

    Normalizer() = default;

    __device__ Normalizer(const Summary& row, bool may_be_empty) : pivot(pivot_for(row.top)) {
        factor = LOG ? -log1p(row.sum) : 1 / row.sum;
        if (may_be_empty && row.sum == (LOG ? -1 : 0)) factor = 0;
    }

    __device__ Real operator()(Real z) const {
        return LOG ? (z - pivot) + factor : exponential(z - pivot) * factor;
    }
};
