// Sets a flag if any id is bad.
//
// Compiled with: Id, RANK, THREADS, ITEMS (ids a thread).
#include "ids.cuh"

struct Problem {
    const char* ids;
    int* found_bad;
    i64 count;
    IdRule rule;
    Walk<RANK> walk;
};

extern "C" __global__ __launch_bounds__(THREADS) void check_ids(const Problem p) {
    bool bad = false;
#pragma unroll
    for (int item = 0; item < ITEMS; item++) {
        const i64 position = (i64(blockIdx.x) * ITEMS + item) * THREADS + threadIdx.x;
        const char* place = p.ids + p.walk.locate(min(position, p.count - 1)).extra;
        bad |= choose(*reinterpret_cast<const Id*>(place), p.rule).bad;
    }
    if (bad) *p.found_bad = 1;
}
