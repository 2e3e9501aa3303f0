"""The gradient of expand: a sum along the stretched axes."""

from cython.parallel cimport prange
from libc.stdint cimport int64_t, uint64_t

cimport cykernels._runtime.numpy_api as cnp
from cykernels._inputs.arguments cimport (
    as_array, as_sizes, computed_dtype, require_broadcast, shape_of,
)
from cykernels._inputs.results cimport deliver, result_for
from cykernels._inputs.views cimport BYTES_AS_FLOATS, DOUBLES, FLOATS, View, choose_types
from cykernels._runtime.dispatch cimport simd_for
from cykernels._runtime.threads cimport Team, enter_team, finish_team
from cykernels._runtime.workspace cimport new_workspace
from cykernels._shared.tiles cimport MAX_TILE_BYTES, byte, dtype_of
from cykernels._shared.tiling cimport (
    SHORT_ROW_FOR_SUM, Region, Tiling, add_chunks, load, locate, new_totals, plan_tiles, row_values,
    store_row_values, stored, suits_column_major, team_for,
)
from cykernels._simd.api cimport real

from cykernels._inputs.arguments import FLOAT64
from cykernels._shared.axes import reduce_axes

cdef enum:  # A thread's buffers.
    INPUT, SUMS, N_BUFFERS


def expand_grad(gradient, shape, out):
    op = "expand_grad"
    grad, sizes = as_array(op, "grad", gradient), as_sizes(op, "shape", shape, 0)
    dtype = computed_dtype(op, "grad", grad.descr)
    require_broadcast(op, "x", sizes, shape_of(grad))
    result = result_for(op, out, sizes, dtype, (grad,))
    cdef tuple padded = (1,) * (grad.ndim - len(sizes)) + sizes
    cdef uint64_t axes = 0
    for axis in range(grad.ndim):
        axes |= <uint64_t>(<int64_t>padded[axis] == 1) << axis
    if cnp.PyArray_SIZE(grad):
        reduce_axes(sum_rows, grad, axes, dtype is FLOAT64, result.reshape(padded))
    else:
        result.fill(0)
    return deliver(result, out)


def sum_rows(View grad, View out, bint wide):
    types = choose_types(wide, grad)
    if types == FLOATS:
        sum_tiles[float, float](grad, out, 0)
    elif types == DOUBLES:
        sum_tiles[double, double](grad, out, 0)
    elif types == BYTES_AS_FLOATS:
        sum_tiles[byte, float](grad, out, 0)
    else:
        sum_tiles[byte, double](grad, out, 0)


cdef int sum_tiles(const stored[:, :, :] grad, byte[:, :] out, real _working) except -1:
    """A task is a tile."""
    # A sum costs less than a transposition, so even a few adjacent rows go by columns.
    cdef bint column_major = suits_column_major(grad, SHORT_ROW_FOR_SUM) or (
        grad.strides[1] == dtype_of(grad).itemsize
    )
    cdef Tiling tiling = plan_tiles(grad, sizeof(real), column_major, MAX_TILE_BYTES, 0, True)
    cdef Team team = team_for(&tiling, 0.025 * sizeof(real))
    cdef real[:, :, ::1] buffers
    buffers = new_workspace(team.n_threads, N_BUFFERS, tiling.tile_size, sizeof(real))
    cdef real[:, :, ::1] chunk_sums = None
    if tiling.n_chunks > 1:
        chunk_sums = new_totals(&tiling, tiling.n_blocks, 1, sizeof(real))
    cdef int64_t task, block, n_tasks = tiling.n_blocks * tiling.n_chunks
    if team.is_brief:
        for task in range(n_tasks):
            sum_tile(grad, out, task, chunk_sums, buffers, 0, &tiling)
    else:
        for task in prange(
            n_tasks, nogil=True, num_threads=team.n_threads, schedule="dynamic",
            chunksize=team.chunksize,
        ):
            sum_tile(grad, out, task, chunk_sums, buffers, enter_team(&team), &tiling)
    for block in range(0 if chunk_sums is None else tiling.n_blocks):
        add_chunks(&chunk_sums[block, 0, 0], &tiling, block, &buffers[0, SUMS, 0])
        store_row_values(&buffers[0, SUMS, 0], out, locate(&tiling, block, 0))
    finish_team(team)
    return 0


cdef inline void sum_tile(
    const stored[:, :, :] grad, byte[:, :] out, int64_t task, real[:, :, ::1] chunk_sums,
    real[:, :, ::1] buffers, int thread, const Tiling *tiling,
) noexcept nogil:
    cdef int64_t block = task // tiling.n_chunks, chunk = task % tiling.n_chunks
    cdef Region at = locate(tiling, block, chunk)
    cdef real *sums = (
        row_values(out, at, &buffers[thread, SUMS, 0]) if chunk_sums is None
        else &chunk_sums[block, 0, chunk * tiling.tile_rows]
    )
    simd_for(sizeof(real)).row_sum(load(grad, at, &buffers[thread, INPUT, 0]), sums)
    if chunk_sums is None:
        store_row_values(sums, out, at)
