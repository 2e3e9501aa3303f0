"""The gradients of softmax and log_softmax, from their result y.

    softmax:      scale * y * (grad - sum(grad * y))
    log_softmax:  scale * (grad - exp(y) * sum(grad))
"""

from cython.parallel cimport prange
from libc.stdint cimport int64_t, uint64_t

cimport cykernels._runtime.numpy_api as cnp
from cykernels._inputs.arguments cimport (
    as_array, as_scale, axis_bits, computed_dtype, needs_float64, require_shape, shape_of,
)
from cykernels._inputs.results cimport deliver, result_for, unless_replaced
from cykernels._inputs.views cimport BYTES_AS_FLOATS, DOUBLES, FLOATS, choose_types, row_views
from cykernels._runtime.dispatch cimport simd_for
from cykernels._runtime.threads cimport Team, enter_team, finish_team, should_stream
from cykernels._runtime.workspace cimport new_workspace
from cykernels._shared.tiles cimport MAX_TILE_BYTES, byte
from cykernels._shared.tiling cimport (
    MIN_COLUMN_BYTES, SHORT_ROW_FOR_SUM, Region, Tiling, add_chunks, load, locate, n_bytes,
    new_totals, output_tile, plan_tiles, store, stored, suits_column_major, team_for,
)
from cykernels._simd.api cimport Tile, real

from functools import partial

from cykernels._inputs.arguments import FLOAT64
from cykernels._inputs.views import can_merge
from cykernels._shared.axes import with_axes_last

cdef enum:  # A thread's buffers.
    Y, GRAD, OUTPUT, SUMS, N_BUFFERS

cdef enum:  # What is noted about a block of long rows.
    CHUNK_SUMS, ROW_SUMS, N_TOTALS

cdef struct Plan:
    Tiling tiling
    Team team
    double scale
    bint log, stream

cdef struct Inputs:
    Tile y, grad


def softmax_grad(op, gradient, forward, axis, scale, out):
    grad, y = as_array(op, "grad", gradient), as_array(op, "y", forward)
    dtype, y_dtype = computed_dtype(op, "grad", grad.descr), computed_dtype(op, "y", y.descr)
    shape = shape_of(y)
    require_shape(op, "grad", shape_of(grad), shape)
    cdef uint64_t axes = axis_bits(op, axis, y.ndim)
    cdef Plan plan
    plan.log, plan.scale = op == "log_softmax_grad", as_scale(op, scale)
    avoided = () if out is None else (unless_replaced(grad, out), unless_replaced(y, out))
    result = result_for(op, out, shape, dtype, avoided)

    if axes & (axes - 1) != 0 and not can_merge(axes, result, grad, y):
        again = partial(softmax_grad, op, scale=scale, out=None)
        with_axes_last(again, axes, result, gradient=grad, forward=y)
    elif cnp.PyArray_SIZE(y):
        wide = dtype is FLOAT64 or y_dtype is FLOAT64 or needs_float64(plan.scale)
        for grads, ys, x_grad in row_views((grad, y, result), (), axes):
            types = choose_types(wide, grads, ys, x_grad)
            if types == FLOATS:
                softmax_grad_tiles[float, float](grads, ys, x_grad, plan, 0)
            elif types == DOUBLES:
                softmax_grad_tiles[double, double](grads, ys, x_grad, plan, 0)
            elif types == BYTES_AS_FLOATS:
                softmax_grad_tiles[byte, float](grads, ys, x_grad, plan, 0)
            else:
                softmax_grad_tiles[byte, double](grads, ys, x_grad, plan, 0)
    return deliver(result, out)


cdef int softmax_grad_tiles(
    const stored[:, :, :] grad, const stored[:, :, :] y, stored[:, :, :] out, Plan plan,
    real _working,
) except -1:
    """A task is a block of rows."""
    cdef bint in_place = &out[0, 0, 0] == &grad[0, 0, 0] or &out[0, 0, 0] == &y[0, 0, 0]
    cdef bint column_major = suits_column_major(grad, SHORT_ROW_FOR_SUM)
    # The arithmetic is so light that a second pass over chunks pays only for very long rows.
    cdef int64_t max_row_bytes = MAX_TILE_BYTES * (4 if grad.shape[0] * grad.shape[1] >= 8 else 1)
    plan.tiling = plan_tiles(grad, sizeof(real), column_major, max_row_bytes, MIN_COLUMN_BYTES)
    plan.stream = not in_place and should_stream(n_bytes(out), 2 * n_bytes(grad))
    plan.team = team_for(&plan.tiling, (0.12 if plan.log else 0.06) * sizeof(real))
    cdef real[:, :, ::1] buffers
    buffers = new_workspace(plan.team.n_threads, N_BUFFERS, plan.tiling.tile_size, sizeof(real))
    cdef int64_t block
    if plan.tiling.n_chunks > 1:
        softmax_grad_long_rows(y, grad, out, buffers, &plan)
    elif plan.team.is_brief:
        for block in range(plan.tiling.n_blocks):
            softmax_grad_block(y, grad, out, block, buffers, 0, &plan)
    else:
        for block in prange(
            plan.tiling.n_blocks, nogil=True, num_threads=plan.team.n_threads, schedule="static",
            chunksize=plan.team.chunksize,
        ):
            softmax_grad_block(y, grad, out, block, buffers, enter_team(&plan.team), &plan)
    finish_team(plan.team)
    return 0


cdef inline void softmax_grad_block(
    const stored[:, :, :] y, const stored[:, :, :] grad, stored[:, :, :] out, int64_t block,
    real[:, :, ::1] buffers, int thread, const Plan *plan,
) noexcept nogil:
    cdef real *sums = &buffers[thread, SUMS, 0]
    cdef Inputs tiles = sum_tile(y, grad, block, 0, sums, buffers, thread, plan)
    write_gradient(
        tiles, sums, out, locate(&plan.tiling, block, 0), &buffers[thread, OUTPUT, 0], plan
    )


cdef int softmax_grad_long_rows(
    const stored[:, :, :] y, const stored[:, :, :] grad, stored[:, :, :] out,
    real[:, :, ::1] buffers, const Plan *plan,
) except -1:
    """A task is a chunk."""
    cdef const Tiling *tiling = &plan.tiling
    cdef real[:, :, ::1] totals = new_totals(tiling, tiling.n_blocks, N_TOTALS, sizeof(real))
    cdef int64_t task, block, chunk, n_tasks = tiling.n_blocks * tiling.n_chunks
    cdef Region at
    with nogil:
        for task in prange(n_tasks, num_threads=plan.team.n_threads, schedule="static"):
            block, chunk = task // tiling.n_chunks, task % tiling.n_chunks
            sum_tile(
                y, grad, block, chunk, &totals[block, CHUNK_SUMS, chunk * tiling.tile_rows],
                buffers, enter_team(&plan.team), plan,
            )
        for block in range(tiling.n_blocks):
            add_chunks(&totals[block, CHUNK_SUMS, 0], tiling, block, &totals[block, ROW_SUMS, 0])
        for task in prange(n_tasks, num_threads=plan.team.n_threads, schedule="static"):
            thread = enter_team(&plan.team)
            block = task // tiling.n_chunks
            at = locate(tiling, block, task % tiling.n_chunks)
            write_gradient(
                load_inputs(y, grad, at, buffers, thread), &totals[block, ROW_SUMS, 0], out,
                at, &buffers[thread, OUTPUT, 0], plan,
            )
    return 0


cdef inline Inputs sum_tile(
    const stored[:, :, :] y, const stored[:, :, :] grad, int64_t block, int64_t chunk, real *sums,
    real[:, :, ::1] buffers, int thread, const Plan *plan,
) noexcept nogil:
    simd = simd_for(sizeof(real))
    cdef Inputs tiles = load_inputs(y, grad, locate(&plan.tiling, block, chunk), buffers, thread)
    if plan.log:
        simd.row_sum_unmasked(tiles.y, tiles.grad, sums)
    else:
        simd.row_dot_nonzero(tiles.y, tiles.grad, sums)
    return tiles


cdef inline Inputs load_inputs(
    const stored[:, :, :] y, const stored[:, :, :] grad, Region at, real[:, :, ::1] buffers,
    int thread,
) noexcept nogil:
    return Inputs(load(y, at, &buffers[thread, Y, 0]), load(grad, at, &buffers[thread, GRAD, 0]))


cdef inline void write_gradient(
    Inputs tiles, const real *sums, stored[:, :, :] out, Region at, real *buffer, const Plan *plan
) noexcept nogil:
    simd = simd_for(sizeof(real))
    cdef Tile result = output_tile(out, at, buffer, plan.stream)
    if plan.log:
        simd.row_log_softmax_grad(tiles.y, tiles.grad, sums, plan.scale, result)
    else:
        simd.row_softmax_grad(tiles.y, tiles.grad, sums, plan.scale, result)
    store(result, out, at, plan.stream)
