"""The gradient of expand: a sum along the stretched axes."""

from cython.parallel cimport prange, threadid

from cykernels._kernels.tiles cimport *

cdef enum:  # A thread's buffers.
    INPUT, SUMS, N_BUFFERS


cdef inline void sum_block(
    const stored[:, :, :] grad, byte[:, :] out, int64_t block, real[:, :, ::1] buffers, int thread,
    const Tiling *tiling,
) noexcept nogil:
    cdef Region at = locate(tiling, block, 0)
    cdef real *sums = row_values(out, at, &buffers[thread, SUMS, 0])
    row_sum(load(grad, at, &buffers[thread, INPUT, 0]), sums)
    store_row_values(sums, out, at)


cdef void sum_rows(
    const stored[:, :, :] grad, byte[:, :] out, real[:, :, ::1] buffers, const Tiling *tiling,
    Team team,
) noexcept:
    """For rows that fit in a tile. A task is a block of them."""
    cdef int64_t block
    if team.is_brief:
        for block in range(tiling.n_blocks):
            sum_block(grad, out, block, buffers, 0, tiling)
        return
    for block in prange(
        tiling.n_blocks, nogil=True, num_threads=team.n_threads, schedule="dynamic",
        chunksize=team.chunksize,
    ):
        own_mode = swap_float_mode(team.float_mode)
        sum_block(grad, out, block, buffers, threadid(), tiling)
        swap_float_mode(own_mode)


cdef int sum_long_rows(
    const stored[:, :, :] grad, byte[:, :] out, real[:, :, ::1] buffers, const Tiling *tiling,
    Team team,
) except -1:
    """A task is a chunk."""
    cdef real[:, :, ::1] chunk_sums = new_totals(tiling, tiling.n_blocks, 1, sizeof(real))
    cdef int64_t task, block, chunk
    with nogil:
        for task in prange(
            tiling.n_blocks * tiling.n_chunks, num_threads=team.n_threads, schedule="dynamic",
            chunksize=team.chunksize,
        ):
            own_mode = swap_float_mode(team.float_mode)
            block, chunk = task // tiling.n_chunks, task % tiling.n_chunks
            row_sum(
                load(grad, locate(tiling, block, chunk), &buffers[threadid(), INPUT, 0]),
                &chunk_sums[block, 0, chunk * tiling.tile_rows],
            )
            swap_float_mode(own_mode)
        for block in range(tiling.n_blocks):
            add_chunks(&chunk_sums[block, 0, 0], tiling, block, &buffers[0, SUMS, 0])
            store_row_values(&buffers[0, SUMS, 0], out, locate(tiling, block, 0))
    return 0


def expand_grad(const stored[:, :, :] grad, byte[:, :] out, real _working=0):
    # A sum costs less than a transposition, so even a few adjacent rows go by columns.
    cdef bint column_major = suits_column_major(grad, SHORT_ROW_FOR_SUM) or (
        grad.strides[1] == dtype_of(grad).itemsize
    )
    cdef Tiling tiling = plan_tiles(grad, sizeof(real), column_major, MAX_TILE_BYTES, 0, True)
    cdef Team team = team_for(&tiling, 0.025 * sizeof(real))
    cdef real[:, :, ::1] buffers
    buffers = new_workspace(team.n_threads, N_BUFFERS, tiling.tile_size, sizeof(real))
    if tiling.n_chunks == 1:
        sum_rows(grad, out, buffers, &tiling, team)
    else:
        sum_long_rows(grad, out, buffers, &tiling, team)
    finish_team(team)
