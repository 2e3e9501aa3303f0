// Every op that only moves data: output[position] = input[position, id at that position].
//
// The ops differ in their strides alone. An embedding's ids stand still along a row and its table
// along the ids; index_sample's input stands still along the axis; a broadcast has no ids.
// Elements are opaque: they move as Units, the widest words that the addresses allow.
//
// Compiled with: Unit, Id, HAS_IDS, RANK, THREADS, ITEMS (stores a thread), VECTOR (units a store),
// INPUT_ACCESS, ID_ACCESS, and RAGGED (whether a store can straddle the innermost dimension's end).
#include "ids.cuh"

struct Problem {
    const char *input, *ids;
    char* output;
    int* found_bad;  // Null if the ids are checked elsewhere.
    i64 units, id_step;
    IdRule rule;
    Walk<RANK> walk;
};

// A bad id reads nothing, and gives zeros as padding does.
template <int N>
__device__ Pack<Unit, N> fetch(const Problem& p, const Offsets& at, bool& bad) {
    const Offsets& step = p.walk.inner_step();
    if (!HAS_IDS) return load<Unit, N, INPUT_ACCESS>(p.input + at.input, step.input);
    const auto ids = load<Id, N, ID_ACCESS>(p.ids + at.extra, step.extra);
    Pack<Unit, N> units = {};
#pragma unroll
    for (int i = 0; i < N; i++) {
        const Choice choice = choose(ids.at[i], p.rule);
        const i64 offset = at.input + (INPUT_ACCESS == REPEATED ? 0 : i * step.input);
        if (choice.readable)
            units.at[i] = *reinterpret_cast<const Unit*>(p.input + offset + choice.row * p.id_step);
        bad |= choice.bad;
    }
    return units;
}

__device__ bool straddles(const Problem& p, i64 first) {
    const Divisor& inner = p.walk.dimensions[0].size;
    return RAGGED && first - inner.divide(first) * inner.value + VECTOR > inner.value;
}

extern "C" __global__ __launch_bounds__(THREADS) void gather(const Problem p) {
    const i64 start = (i64(blockIdx.x) * ITEMS * THREADS + threadIdx.x) * VECTOR;
    Pack<Unit, VECTOR> packs[ITEMS];
    char* places[ITEMS];
    bool whole[ITEMS], bad = false;
#pragma unroll
    for (int item = 0; item < ITEMS; item++) {
        const i64 first = start + item * THREADS * VECTOR;
        whole[item] = first < p.units && !straddles(p, first);
        // Idle threads fetch position 0, so that no branch keeps the loads from overlapping.
        const Offsets at = p.walk.locate(whole[item] ? first : 0);
        packs[item] = fetch<VECTOR>(p, at, bad);
        places[item] = p.output + at.output;
    }
#pragma unroll
    for (int item = 0; item < ITEMS; item++)
        if (whole[item]) store<PACKED>(places[item], 0, packs[item]);

    if constexpr (RAGGED) {
#pragma unroll 1
        for (int item = 0; item < ITEMS; item++) {
            const i64 first = start + item * THREADS * VECTOR;
            if (!straddles(p, first)) continue;
#pragma unroll 1
            for (i64 unit = first; unit < min(first + VECTOR, p.units); unit++) {
                const Offsets at = p.walk.locate(unit);
                store<PACKED>(p.output + at.output, 0, fetch<1>(p, at, bad));
            }
        }
    }
    if (bad && p.found_bad) *p.found_bad = 1;
}
