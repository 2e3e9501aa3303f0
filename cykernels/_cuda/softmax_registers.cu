// Softmax of rows that a team of threads holds in registers, from one thread to a whole block.
//
// A thread holds ITEMS vectors. They run ALONG its row if that is the last axis, and otherwise
// across VECTOR neighbouring rows, so a warp's accesses are contiguous either way.
// A row too long for the team is cut into pieces and read twice: stage SUMMARIZE, then
// merge_summaries.cu, then stage NORMALIZE.
//
// Compiled with what logits.cuh names, and: STAGE, ALONG, VECTOR, ITEMS, TEAM (threads a row),
// TEAMS (in a block), X_ACCESS, MASK_ACCESS, OUT_ACCESS.
#include "logits.cuh"

enum Stage { WHOLE, SUMMARIZE, NORMALIZE };

constexpr int ROWS = ALONG ? 1 : VECTOR, RUN = ALONG ? VECTOR : 1;  // ROWS * RUN == VECTOR
using Members = Team<TEAM, ALONG ? 1 : TEAMS, TEAM * TEAMS>;

extern "C" __global__ __launch_bounds__(TEAM * TEAMS) void softmax_registers(const Problem p) {
    const int member = ALONG ? threadIdx.x % TEAM : threadIdx.x / TEAMS;
    const int team = ALONG ? threadIdx.x / TEAM : threadIdx.x % TEAMS;
    const uint32 pieces = STAGE == WHOLE ? 1 : p.pieces, piece = blockIdx.x % pieces;
    const i64 first_row = (i64(blockIdx.x / pieces) * TEAMS + team) * ROWS;
    const i64 start = (i64(piece) * ITEMS * TEAM + member) * RUN;
    const bool has_rows = first_row < p.rows;
    const Offsets origin = p.across.locate(first_row);
    const Offsets& step = ALONG ? p.along.inner_step() : p.across.inner_step();

    // Counted from this thread's first place, which keeps the comparisons in 32 bits.
    const auto remaining = [&](i64 length) {
        return has_rows ? int(max(0ll, min(length - start, i64(ITEMS * TEAM * RUN)))) : 0;
    };
    const int visible = remaining(visible_length(p, first_row)), present = remaining(p.length);

    Pack<In, VECTOR> x[ITEMS] = {};
    Pack<Mask, VECTOR> mask[ITEMS] = {};
#pragma unroll
    for (int item = 0; item < ITEMS; item++) {
        const Offsets at = p.along.locate(start + item * TEAM * RUN, origin);
        if (item * TEAM * RUN < visible) {
            x[item] = load<In, VECTOR, X_ACCESS>(p.x + at.input, step.input);
            if (MASKED) mask[item] = load<Mask, VECTOR, MASK_ACCESS>(p.mask + at.extra, step.extra);
        }
    }

    Real z[ROWS][ITEMS * RUN], tops[ROWS];
#pragma unroll
    for (int row = 0; row < ROWS; row++) {
        tops[row] = minus_infinity();
#pragma unroll
        for (int i = 0; i < ITEMS * RUN; i++) {
            const int item = i / RUN, lane = ALONG ? i % RUN : row;
            const bool counts = item * TEAM * RUN + (CAUSAL ? i % RUN : 0) < visible;
            z[row][i] = counts ? logit(p, x[item].at[lane], mask[item].at[lane]) : minus_infinity();
            tops[row] = fmax(tops[row], z[row][i]);
        }
    }

    Summary summaries[ROWS];
    if constexpr (STAGE == NORMALIZE) {
        if (!has_rows) return;
#pragma unroll
        for (int row = 0; row < ROWS; row++) summaries[row] = p.summaries[first_row + row];
    } else {
        Members::reduce(tops, Larger());
        Tally<Real, ROWS> tally;
#pragma unroll
        for (int row = 0; row < ROWS; row++) {
            Real terms[ITEMS * RUN];
#pragma unroll
            for (int i = 0; i < ITEMS * RUN; i++) {
                terms[i] = tally.term(row, z[row][i] - pivot_for(tops[row]));
                if (!LOG) z[row][i] = terms[i];
            }
            tally.sums[row] = sum_of<ITEMS * RUN>(terms);
        }
        tally.template reduce<Members>();
#pragma unroll
        for (int row = 0; row < ROWS; row++) summaries[row] = tally.summary(row, tops[row]);
    }

    if constexpr (STAGE == SUMMARIZE) {
        if (!has_rows || member != 0) return;
#pragma unroll
        for (int row = 0; row < ROWS; row++)
            p.summaries[p.rows + (first_row + row) * pieces + piece] = summaries[row];
    } else {
        Normalizer normalizers[ROWS];
#pragma unroll
        for (int row = 0; row < ROWS; row++) normalizers[row] = {summaries[row], MAY_BE_EMPTY};
#pragma unroll
        for (int item = 0; item < ITEMS; item++) {
            Real y[VECTOR];
#pragma unroll
            for (int lane = 0; lane < VECTOR; lane++) {
                const Normalizer& normalize = normalizers[lane / RUN];
                const Real held = z[lane / RUN][item * RUN + lane % RUN];
                y[lane] = STAGE == WHOLE && !LOG ? held * normalize.factor : normalize(held);
            }
            const Offsets at = p.along.locate(start + item * TEAM * RUN, origin);
            if (item * TEAM * RUN < present)
                store<OUT_ACCESS>(p.out + at.output, step.output, convert_all<Out>(y));
        }
    }
}
