"""The gradients of softmax and log_softmax, from their result y.

    softmax:      scale * y * (grad - sum(grad * y))
    log_softmax:  scale * (grad - exp(y) * sum(grad))
"""

from cython.parallel cimport prange, threadid

from cykernels._kernels.tiles cimport *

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


cdef inline Inputs load_inputs(
    const stored[:, :, :] y, const stored[:, :, :] grad, Region at, real[:, :, ::1] buffers,
    int thread,
) noexcept nogil:
    cdef Inputs tiles
    tiles.y = load(y, at, &buffers[thread, Y, 0])
    tiles.grad = load(grad, at, &buffers[thread, GRAD, 0])
    return tiles


cdef inline Inputs sum_tile(
    const stored[:, :, :] y, const stored[:, :, :] grad, int64_t block, int64_t chunk, real *sums,
    real[:, :, ::1] buffers, int thread, const Plan *plan,
) noexcept nogil:
    cdef Inputs tiles = load_inputs(y, grad, locate(&plan.tiling, block, chunk), buffers, thread)
    if plan.log:
        row_sum_unmasked(tiles.y, tiles.grad, sums)
    else:
        row_dot_nonzero(tiles.y, tiles.grad, sums)
    return tiles


cdef inline void write_gradient(
    Inputs tiles, const real *sums, stored[:, :, :] out, Region at, real *buffer, const Plan *plan
) noexcept nogil:
    cdef Tile result = output_tile(out, at, buffer, plan.stream)
    if plan.log:
        row_log_softmax_grad(tiles.y, tiles.grad, sums, plan.scale, result)
    else:
        row_softmax_grad(tiles.y, tiles.grad, sums, plan.scale, result)
    store(result, out, at, plan.stream)


cdef inline void softmax_grad_block(
    const stored[:, :, :] y, const stored[:, :, :] grad, stored[:, :, :] out, int64_t block,
    real[:, :, ::1] buffers, int thread, const Plan *plan,
) noexcept nogil:
    cdef real *sums = &buffers[thread, SUMS, 0]
    cdef Inputs tiles = sum_tile(y, grad, block, 0, sums, buffers, thread, plan)
    write_gradient(
        tiles, sums, out, locate(&plan.tiling, block, 0), &buffers[thread, OUTPUT, 0], plan
    )


cdef void softmax_grad_rows(
    const stored[:, :, :] y, const stored[:, :, :] grad, stored[:, :, :] out,
    real[:, :, ::1] buffers, const Plan *plan,
) noexcept:
    """For rows that fit in a tile. A task is a block of them."""
    cdef int64_t block
    if plan.team.is_brief:
        for block in range(plan.tiling.n_blocks):
            softmax_grad_block(y, grad, out, block, buffers, 0, plan)
        return
    for block in prange(
        plan.tiling.n_blocks, nogil=True, num_threads=plan.team.n_threads, schedule="static",
        chunksize=plan.team.chunksize,
    ):
        own_mode = swap_float_mode(plan.team.float_mode)
        softmax_grad_block(y, grad, out, block, buffers, threadid(), plan)
        swap_float_mode(own_mode)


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
            own_mode = swap_float_mode(plan.team.float_mode)
            block, chunk = task // tiling.n_chunks, task % tiling.n_chunks
            sum_tile(
                y, grad, block, chunk, &totals[block, CHUNK_SUMS, chunk * tiling.tile_rows],
                buffers, threadid(), plan,
            )
            swap_float_mode(own_mode)
        for block in range(tiling.n_blocks):
            add_chunks(&totals[block, CHUNK_SUMS, 0], tiling, block, &totals[block, ROW_SUMS, 0])
        for task in prange(n_tasks, num_threads=plan.team.n_threads, schedule="static"):
            own_mode = swap_float_mode(plan.team.float_mode)
            block = task // tiling.n_chunks
            at = locate(tiling, block, task % tiling.n_chunks)
            write_gradient(
                load_inputs(y, grad, at, buffers, threadid()), &totals[block, ROW_SUMS, 0], out,
                at, &buffers[threadid(), OUTPUT, 0], plan,
            )
            swap_float_mode(own_mode)
    return 0


def softmax_grad(
    const stored[:, :, :] grad, const stored[:, :, :] y, stored[:, :, :] out, bint log,
    double scale, real _working=0,
):
    cdef Plan plan
    cdef bint in_place = &out[0, 0, 0] == &grad[0, 0, 0] or &out[0, 0, 0] == &y[0, 0, 0]
    plan.scale, plan.log = scale, log
    cdef bint column_major = suits_column_major(grad, SHORT_ROW_FOR_SUM)
    # The arithmetic is so light that a second pass over chunks pays only for very long rows.
    cdef int64_t max_row_bytes = MAX_TILE_BYTES * (4 if grad.shape[0] * grad.shape[1] >= 8 else 1)
    plan.tiling = plan_tiles(grad, sizeof(real), column_major, max_row_bytes, MIN_COLUMN_BYTES)
    plan.stream = not in_place and should_stream(n_bytes(out), 2 * n_bytes(grad))
    plan.team = team_for(&plan.tiling, (0.12 if log else 0.06) * sizeof(real))
    cdef real[:, :, ::1] buffers
    buffers = new_workspace(plan.team.n_threads, N_BUFFERS, plan.tiling.tile_size, sizeof(real))
    if plan.tiling.n_chunks == 1:
        softmax_grad_rows(y, grad, out, buffers, &plan)
    else:
        softmax_grad_long_rows(y, grad, out, buffers, &plan)
    finish_team(plan.team)
