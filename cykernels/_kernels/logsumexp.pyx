"""logsumexp(x) = max(x) + log1p(sum(exp(x - max(x))) - 1)"""

from cython.parallel cimport prange
from libc.math cimport INFINITY
from libc.stdint cimport int64_t

cimport cykernels._runtime.numpy_api as cnp
from cykernels._inputs.arguments cimport as_array, as_flag, axis_bits, computed_dtype
from cykernels._inputs.results cimport deliver, result_for
from cykernels._inputs.views cimport BYTES_AS_FLOATS, DOUBLES, FLOATS, View, choose_types
from cykernels._runtime.dispatch cimport simd_for
from cykernels._runtime.threads cimport Team, enter_team, finish_team
from cykernels._runtime.workspace cimport new_workspace
from cykernels._shared.long_rows cimport (
    N_TOTALS, ROW_MAXIMA, ROW_SUMS, reduce_long_rows, reduce_tile,
)
from cykernels._shared.tiles cimport byte
from cykernels._shared.tiling cimport (
    Region, Tiling, locate, new_totals, plan_reduction, row_values, store_row_values, stored,
    team_for,
)
from cykernels._simd.api cimport real

from cykernels._inputs.arguments import FLOAT64
from cykernels._shared.axes import reduce_axes

cdef enum:  # A thread's buffers.
    INPUT, MAXIMA, SUMS, N_BUFFERS


def logsumexp(logits, axis, keepdims, out):
    op = "logsumexp"
    x = as_array(op, "x", logits)
    dtype, axes = computed_dtype(op, "x", x.descr), axis_bits(op, axis, x.ndim)
    cdef bint keeps = as_flag(op, "keepdims", keepdims)
    shape = [1 if axes >> i & 1 else x.shape[i] for i in range(x.ndim) if keeps or ~axes >> i & 1]
    result = result_for(op, out, tuple(shape), dtype, (x,))
    if cnp.PyArray_SIZE(x):
        reduce_axes(logsumexp_rows, x, axes, dtype is FLOAT64, result)
    else:
        result.fill(-INFINITY)
    return deliver(result, out)


def logsumexp_rows(View x, View out, bint wide):
    types = choose_types(wide, x)
    if types == FLOATS:
        logsumexp_tiles[float, float](x, out, 0)
    elif types == DOUBLES:
        logsumexp_tiles[double, double](x, out, 0)
    elif types == BYTES_AS_FLOATS:
        logsumexp_tiles[byte, float](x, out, 0)
    else:
        logsumexp_tiles[byte, double](x, out, 0)


cdef int logsumexp_tiles(const stored[:, :, :] x, byte[:, :] out, real _working) except -1:
    """A task is a block of rows."""
    cdef Tiling tiling = plan_reduction(x, sizeof(real))
    cdef Team team = team_for(&tiling, 0.4 if real is float else 1)
    cdef real[:, :, ::1] buffers
    buffers = new_workspace(team.n_threads, N_BUFFERS, tiling.tile_size, sizeof(real))
    cdef int64_t block
    if tiling.n_chunks > 1:
        logsumexp_long_rows(x, out, buffers, &tiling, team)
    elif team.is_brief:
        for block in range(tiling.n_blocks):
            logsumexp_block(x, out, block, buffers, 0, &tiling)
    else:
        for block in prange(
            tiling.n_blocks, nogil=True, num_threads=team.n_threads, schedule="dynamic",
            chunksize=team.chunksize,
        ):
            logsumexp_block(x, out, block, buffers, enter_team(&team), &tiling)
    finish_team(team)
    return 0


cdef inline void logsumexp_block(
    const stored[:, :, :] x, byte[:, :] out, int64_t block, real[:, :, ::1] buffers, int thread,
    const Tiling *tiling,
) noexcept nogil:
    cdef Region at = locate(tiling, block, 0)
    cdef real *maxima = &buffers[thread, MAXIMA, 0]
    cdef real *sums = &buffers[thread, SUMS, 0]
    reduce_tile(x, tiling, block, 0, &buffers[thread, INPUT, 0], maxima, sums)
    cdef real *result = row_values(out, at, sums)
    simd_for(sizeof(real)).add_log1p(maxima, sums, at.n_rows, result)
    store_row_values(result, out, at)


cdef int logsumexp_long_rows(
    const stored[:, :, :] x, byte[:, :] out, real[:, :, ::1] buffers, const Tiling *tiling,
    Team team,
) except -1:
    cdef real[:, :, ::1] totals = new_totals(tiling, tiling.n_blocks, N_TOTALS, sizeof(real))
    cdef int64_t block
    cdef Region at
    cdef real *sums
    with nogil:
        reduce_long_rows(x, totals, buffers, tiling, team)
        for block in range(tiling.n_blocks):
            at, sums = locate(tiling, block, 0), &totals[block, ROW_SUMS, 0]
            simd_for(sizeof(real)).add_log1p(&totals[block, ROW_MAXIMA, 0], sums, at.n_rows, sums)
            store_row_values(sums, out, at)
    return 0
