// Between the two passes of a long softmax: each row's summary from those of its pieces.
//
// Compiled with what summary.cuh names, and: TEAM (threads a row), TEAMS (in a block).
#include "summary.cuh"

struct Problem {
    const void *x, *mask, *out;  // Unused: every launch of a call gets the same addresses.
    Summary* summaries;  // Each row's, then those of each row's pieces.
    i64 rows, pieces;
};

using Members = Team<TEAM, 1, TEAM * TEAMS>;

extern "C" __global__ __launch_bounds__(TEAM * TEAMS) void merge_summaries(const Problem p) {
    const int member = threadIdx.x % TEAM;
    const i64 row = i64(blockIdx.x) * TEAMS + threadIdx.x / TEAM;
    const i64 count = row < p.rows ? p.pieces : 0;
    const Summary* pieces = p.summaries + p.rows + row * p.pieces;

    Real top[1] = {minus_infinity()};
    for (i64 i = member; i < count; i += TEAM) top[0] = fmax(top[0], pieces[i].top);
    Members::reduce(top, Larger());

    Tally<double, 1> tally;  // A float32 running sum would drift over this many pieces.
    for (i64 i = member; i < count; i += TEAM) tally.add_piece(pieces[i], top[0]);
    tally.reduce<Members>();
    if (count && member == 0) p.summaries[row] = tally.summary(0, top[0]);
}
