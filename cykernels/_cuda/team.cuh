// Reductions over the threads that share a row.
#pragma once
#include "memory.cuh"

struct Add {
    template <class T> __device__ T operator()(T a, T b) const { return a + b; }
};

struct Larger {  // It passes over NaN.
    template <class T> __device__ T operator()(T a, T b) const { return fmax(a, b); }
};

// SIZE threads that lie STEP apart in a block of BLOCK threads; all three are powers of two.
template <int SIZE, int STEP, int BLOCK>
struct Team {
    // Every member gets the same bits. The whole block must call it.
    template <class T, int N, class Operation>
    static __device__ void reduce(T (&values)[N], Operation combine) {
        constexpr int SPAN = SIZE * STEP, HOP = STEP < 32 ? 32 : STEP;
#pragma unroll
        for (int distance = STEP; distance < SPAN && distance < 32; distance *= 2) {
#pragma unroll
            for (int i = 0; i < N; i++)
                values[i] = combine(values[i], __shfl_xor_sync(~0u, values[i], distance));
        }
        if constexpr (SPAN > HOP) {
            // A warp posts one value for each team in it.
            constexpr int PER_WARP = STEP < 32 ? STEP : 32;
            __shared__ T posted[N][BLOCK / 32][PER_WARP];
            const int warp = threadIdx.x / 32, team = threadIdx.x % PER_WARP;
            const int first = (threadIdx.x / SPAN * SPAN + threadIdx.x % HOP) / 32;
            if (threadIdx.x % 32 < PER_WARP) {
#pragma unroll
                for (int i = 0; i < N; i++) posted[i][warp][team] = values[i];
            }
            __syncthreads();
#pragma unroll
            for (int i = 0; i < N; i++) {
                values[i] = posted[i][first][team];
#pragma unroll
                for (int other = HOP / 32; other < SPAN / 32; other += HOP / 32)
                    values[i] = combine(values[i], posted[i][first + other][team]);
            }
            __syncthreads();  // The next reduction may post to the same places.
        }
    }
};
