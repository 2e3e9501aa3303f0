"""logsumexp(x) = max(x) + log1p(sum(exp(x - max(x))) - 1)"""

from cython.parallel cimport prange, threadid

from cykernels._kernels.tiles cimport *

cdef enum:  # A thread's buffers.
    INPUT, MAXIMA, SUMS, N_BUFFERS


cdef inline void reduce_tile(
    const stored[:, :, :] x, const Tiling *tiling, int64_t block, int64_t chunk, real *buffer,
    real *maxima, real *sums,
) noexcept nogil:
    cdef Tile z = load(x, locate(tiling, block, chunk), buffer)
    row_max(z, maxima)
    row_exp_sum_minus_one(z, maxima, no_tile(), upcoming(x, tiling, block, chunk), sums)


cdef inline void logsumexp_block(
    const stored[:, :, :] x, byte[:, :] out, int64_t block, real[:, :, ::1] buffers, int thread,
    const Tiling *tiling,
) noexcept nogil:
    cdef Region at = locate(tiling, block, 0)
    cdef real *maxima = &buffers[thread, MAXIMA, 0]
    cdef real *sums = &buffers[thread, SUMS, 0]
    reduce_tile(x, tiling, block, 0, &buffers[thread, INPUT, 0], maxima, sums)
    cdef real *result = row_values(out, at, sums)
    add_log1p(maxima, sums, at.n_rows, result)
    store_row_values(result, out, at)


cdef void logsumexp_rows(
    const stored[:, :, :] x, byte[:, :] out, real[:, :, ::1] buffers, const Tiling *tiling,
    Team team,
) noexcept:
    """For rows that fit in a tile. A task is a block of them."""
    cdef int64_t block
    if team.is_brief:
        for block in range(tiling.n_blocks):
            logsumexp_block(x, out, block, buffers, 0, tiling)
        return
    for block in prange(
        tiling.n_blocks, nogil=True, num_threads=team.n_threads, schedule="dynamic",
        chunksize=team.chunksize,
    ):
        own_mode = swap_float_mode(team.float_mode)
        logsumexp_block(x, out, block, buffers, threadid(), tiling)
        swap_float_mode(own_mode)


cdef void reduce_long_rows(
    const stored[:, :, :] x, real[:, :, ::1] totals, real[:, :, ::1] buffers,
    const Tiling *tiling, Team team,
) noexcept nogil:
    """Find the ROW_MAXIMA and the ROW_SUMS, less one, of each block. A task is a chunk."""
    cdef int64_t task, block, chunk
    cdef Region at
    for task in prange(
        tiling.n_blocks * tiling.n_chunks, num_threads=team.n_threads, schedule="dynamic",
        chunksize=team.chunksize,
    ):
        own_mode = swap_float_mode(team.float_mode)
        block, chunk = task // tiling.n_chunks, task % tiling.n_chunks
        reduce_tile(
            x, tiling, block, chunk, &buffers[threadid(), INPUT, 0],
            &totals[block, CHUNK_MAXIMA, chunk * tiling.tile_rows],
            &totals[block, CHUNK_SUMS, chunk * tiling.tile_rows],
        )
        swap_float_mode(own_mode)
    for block in range(tiling.n_blocks):
        at = locate(tiling, block, 0)
        merge_exp_sums_minus_one(
            chunk_values(&totals[block, CHUNK_MAXIMA, 0], tiling, at),
            chunk_values(&totals[block, CHUNK_SUMS, 0], tiling, at),
            chunk_values(&totals[block, CHUNK_WEIGHTS, 0], tiling, at),
            &totals[block, ROW_MAXIMA, 0], &totals[block, ROW_SUMS, 0],
        )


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
            add_log1p(&totals[block, ROW_MAXIMA, 0], sums, at.n_rows, sums)
            store_row_values(sums, out, at)
    return 0


def logsumexp(const stored[:, :, :] x, byte[:, :] out, real _working=0):
    cdef Tiling tiling = plan_reduction(x, sizeof(real))
    cdef Team team = team_for(&tiling, 0.4 if real is float else 1)
    cdef real[:, :, ::1] buffers
    buffers = new_workspace(team.n_threads, N_BUFFERS, tiling.tile_size, sizeof(real))
    if tiling.n_chunks == 1:
        logsumexp_rows(x, out, buffers, &tiling, team)
    else:
        logsumexp_long_rows(x, out, buffers, &tiling, team)
    finish_team(team)
