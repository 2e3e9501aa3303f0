// The element types under NumPy's names, and conversions between them.
//
// They are in PTX for two reasons: the kernels then need none of CUDA's headers, and
// CuPy compiles with -ftz=true, under which a cast would lose subnormal numbers.
#pragma once
#include "memory.cuh"

using int8 = signed char;
using int16 = short;
using int32 = int;
using int64 = i64;
using uint8 = unsigned char;
using uint16 = unsigned short;
using uint32 = unsigned;
using uint64 = u64;
using float32 = float;
using float64 = double;
struct float16 { uint16 bits; };
struct bfloat16 { uint16 bits; };
struct boolean { uint8 byte; };

template <class A, class B> constexpr bool is_same = false;
template <class A> constexpr bool is_same<A, A> = true;
template <class T> constexpr bool is_half = is_same<T, float16> || is_same<T, bfloat16>;
template <class T> constexpr bool is_float = is_half<T> || is_same<T, float> || is_same<T, double>;

template <class To, class From>
__device__ To convert(From x) {
    To y;
    if constexpr (is_same<To, From>) {
        y = x;
    } else if constexpr (is_same<From, boolean>) {
        y = x.byte != 0;
    } else if constexpr (!is_float<From>) {
        y = To(x);
    } else if constexpr (!is_same<From, float> && !is_same<To, float>) {
        y = convert<To>(convert<float>(x));
    } else if constexpr (is_same<From, float16>) {
        asm("cvt.f32.f16 %0, %1;" : "=f"(y) : "h"(x.bits));
    } else if constexpr (is_same<From, bfloat16>) {
        y = __uint_as_float(uint32(x.bits) << 16);
    } else if constexpr (is_same<From, double>) {
        asm("cvt.rn.f32.f64 %0, %1;" : "=f"(y) : "d"(x));
    } else if constexpr (is_same<To, double>) {
        asm("cvt.f64.f32 %0, %1;" : "=d"(y) : "f"(x));
    } else if constexpr (is_same<To, float16>) {
        asm("cvt.rn.f16.f32 %0, %1;" : "=h"(y.bits) : "f"(x));
    } else {
        const uint32 bits = __float_as_uint(x);
        y.bits = x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;  // Ties go to even.
    }
    return y;
}

template <class To, class From, int N>
__device__ Pack<To, N> convert_all(const From (&x)[N]) {
    Pack<To, N> y;
#if __CUDA_ARCH__ >= 800
    if constexpr (is_half<To> && is_same<From, float> && N % 2 == 0) {
        uint32 pairs[N / 2];
#pragma unroll
        for (int i = 0; i < N / 2; i++) {
            const float low = x[2 * i], high = x[2 * i + 1];
            if constexpr (is_same<To, float16>)
                asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pairs[i]) : "f"(high), "f"(low));
            else
                asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pairs[i]) : "f"(high), "f"(low));
        }
        memcpy(&y, pairs, sizeof y);
    } else
#endif
    {
#pragma unroll
        for (int i = 0; i < N; i++) y.at[i] = convert<To>(x[i]);
    }
    return y;
}
