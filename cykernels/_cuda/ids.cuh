// What an id of any type stands for.
#pragma once
#include "numbers.cuh"

struct IdRule {
    i64 bound, has_padding, padding;
};

struct Choice {
    i64 row;
    bool readable, bad;  // The padding id is neither.
};

template <class Id>
__device__ Choice choose(Id id, const IdRule& rule) {
    i64 number;
    bool fits = true;
    if constexpr (is_float<Id>) {
        const double wide = convert<double>(id);
        fits = wide == trunc(wide) && fabs(wide) < 0x1p63;
        number = i64(wide);
    } else {
        number = i64(id);
        if constexpr (is_same<Id, uint64>) fits = number >= 0;
    }
    const bool padding = fits && rule.has_padding && number == rule.padding;
    const bool inside = fits && u64(number) < u64(rule.bound);
    return {number, inside && !padding, !inside && !padding};
}
