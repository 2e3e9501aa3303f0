// Finding elements in strided arrays, and moving several at once.
#pragma once

using i64 = long long;
using u64 = unsigned long long;

// Division by a multiplication, exact for dividends below 2**63. See `divisor` in walks.py.
struct Divisor {
    i64 value;
    u64 multiplier, shift;

    __device__ i64 divide(i64 n) const { return __umul64hi(2 * n, multiplier) >> int(shift); }
};

// Byte offsets into the three arrays that a kernel works on.
struct Offsets {
    i64 input, extra, output;  // The extra array is a mask or the ids.

    __device__ Offsets advanced(const Offsets& step, i64 count) const {
        return {input + count * step.input, extra + count * step.extra,
                output + count * step.output};
    }
};

// Turns a position in C order into offsets. The innermost dimension comes first.
template <int N>
struct Walk {
    struct {
        Divisor size;
        Offsets step;
    } dimensions[N];

    __device__ const Offsets& inner_step() const { return dimensions[0].step; }

    __device__ Offsets locate(i64 position, Offsets at = {}) const {
#pragma unroll
        for (int d = 0; d < N - 1; d++) {
            const i64 outer = dimensions[d].size.divide(position);
            at = at.advanced(dimensions[d].step, position - outer * dimensions[d].size.value);
            position = outer;
        }
        return at.advanced(dimensions[N - 1].step, position);
    }
};

template <class T, int N>
struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Pack {
    T at[N];
};

// How neighbouring elements lie: side by side and aligned, all in one place, or any other way.
enum Access { PACKED, REPEATED, STRIDED };

template <class T, int N, Access ACCESS>
__device__ Pack<T, N> load(const char* first, i64 step) {
    Pack<T, N> pack;
    if constexpr (ACCESS == PACKED) {
        pack = *reinterpret_cast<const Pack<T, N>*>(first);
    } else {
#pragma unroll
        for (int i = 0; i < N; i++)
            pack.at[i] = *reinterpret_cast<const T*>(first + (ACCESS == REPEATED ? 0 : i * step));
    }
    return pack;
}

template <Access ACCESS, class T, int N>
__device__ void store(char* first, i64 step, const Pack<T, N>& pack) {
    if constexpr (ACCESS == PACKED) {
        *reinterpret_cast<Pack<T, N>*>(first) = pack;
    } else {
#pragma unroll
        for (int i = 0; i < N; i++) *reinterpret_cast<T*>(first + i * step) = pack.at[i];
    }
}
