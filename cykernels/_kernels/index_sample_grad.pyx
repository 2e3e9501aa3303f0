"""The gradient of index_sample: out[row, index[row, j]] += grad[row, j].

One thread sums each tile of the result, in the order of the index, so no addition is atomic.
"""

from cython.parallel cimport prange, threadid

from cykernels._kernels.ids cimport *
from cykernels._kernels.tiles cimport *

cdef enum:  # A thread's buffers.
    GRAD, SUMS, N_BUFFERS

cdef struct Plan:
    Tiling tiling  # Of the result.
    int64_t batch_picks
    bint stream, contiguous


cdef inline bint add_picks(
    real *sums, uint64_t bound, const integer *picks, const real *grads, int64_t count
) noexcept nogil:
    """Returns whether an index was bad. The loop is unrolled where `count` is a constant."""
    cdef uint64_t col
    cdef int64_t j
    for j in range(count):
        col = read_once(&picks[j])
        if col >= bound:
            return True
        sums[col] += grads[j]
    return False


cdef bint scatter_rows(
    Tile grad, const integer[:, :, :] index, int64_t first, real *sums, Tile tile, Region at
) noexcept nogil:
    """For whole rows and a contiguous index."""
    cdef int64_t row, start, bound = at.n_cols, count = grad.n_cols
    cdef real *row_sums
    cdef const real *grads
    cdef const integer *picks
    for row in range(at.n_rows):
        row_sums, grads = element(sums, tile, row, 0), element(<real *>grad.data, grad, row, 0)
        picks = &index[at.batch, at.row + row, first]
        if count < 16:  # The hardware's prefetching keeps up with short rows.
            if add_picks(row_sums, bound, picks, grads, count):
                return True
            continue
        for start in range(0, count, 16):
            prefetch_span(<uintptr_t>&picks[start] + AHEAD_BYTES, 16 * sizeof(integer))
            prefetch_span(<uintptr_t>&grads[start] + AHEAD_BYTES, 16 * sizeof(real))
            if (
                add_picks(row_sums, bound, picks + start, grads + start, 16) if start + 16 <= count
                else add_picks(row_sums, bound, picks + start, grads + start, count - start)
            ):
                return True
    return False


cdef bint scatter_strided(
    Tile grad, const integer[:, :, :] index, int64_t first, real *sums, Tile tile, Region at,
    uint64_t bound,
) noexcept nogil:
    """For any tile. The inner loop runs down the rows, as suits a leading axis."""
    cdef int64_t row, j, col
    cdef real *grads = <real *>grad.data
    for j in range(grad.n_cols):
        for row in range(at.n_rows):
            col = read_once(&index[at.batch, at.row + row, first + j])
            if <uint64_t>(col - at.col) < <uint64_t>at.n_cols:
                element(sums, tile, row, col - at.col)[0] += element(grads, grad, row, j)[0]
            elif <uint64_t>col >= bound:
                return True
    return False


cdef inline bint scatter_task(
    const stored[:, :, :] grad, const integer[:, :, :] index, stored[:, :, :] out, int64_t task,
    real[:, :, ::1] buffers, int thread, const Plan *plan,
) noexcept nogil:
    cdef Region at = locate(&plan.tiling, task // plan.tiling.n_chunks, task % plan.tiling.n_chunks)
    cdef Region picks = Region(at.batch, at.row, 0, at.n_rows, 0, at.column_major)
    cdef real *buffer = &buffers[thread, SUMS, 0]
    cdef Tile sums = dense_tile(buffer, at), grads
    cdef Tile in_place = output_tile(out, at, buffer, False)
    if not plan.stream and (
        in_place.stride == sums.stride or (at.n_rows == 1 and not at.column_major)
    ):
        sums = in_place
    zero(sums.data, at.n_rows * at.n_cols * sizeof(real), False)
    cdef bint failed = False
    while picks.col < index.shape[2] and not failed:
        picks.n_cols = min(plan.batch_picks, index.shape[2] - picks.col)
        grads = load(grad, picks, &buffers[thread, GRAD, 0])
        if at.column_major or plan.tiling.n_chunks > 1 or not plan.contiguous:
            failed = scatter_strided(
                grads, index, picks.col, <real *>sums.data, sums, at, out.shape[2]
            )
        else:
            failed = scatter_rows(grads, index, picks.col, <real *>sums.data, sums, at)
        picks.col += picks.n_cols
    store(sums, out, at, plan.stream)
    return failed


cdef Tiling plan_result_tiles(stored[:, :, :] out, int64_t n_picks, int64_t size) noexcept:
    cdef int64_t n_rows = out.shape[1], n_cols = out.shape[2]
    cdef bint by_columns = n_rows > 1 and out.strides[1] < out.strides[2]
    cdef int64_t tile_rows = max(1, TILE_BYTES // (size * max(n_cols, n_picks)))
    if by_columns:
        tile_rows = round_up(max(1, min(MAX_TILE_BYTES // (size * n_cols), 256)), 16)
        tile_rows = ceil_div(n_rows, ceil_div(n_rows, tile_rows))
    # Each chunk of a row reads all of the row's picks, so it is much longer than they are.
    cdef int64_t tile_cols = max(64 * n_picks, 2 * MAX_TILE_BYTES // size)
    return cut_tiles(
        out.shape, out.strides, min(tile_rows, n_rows), min(tile_cols, n_cols), by_columns
    )


def index_sample_grad(
    const integer[:, :, :] index, const stored[:, :, :] grad, stored[:, :, :] out, real _working=0
):
    """A task is a tile of the result. Returns whether an index was bad."""
    cdef Plan plan
    cdef int64_t n_picks = index.shape[2], all_picks = index.shape[0] * index.shape[1] * n_picks
    plan.stream = should_stream(n_bytes(out), n_bytes(grad) + all_picks * sizeof(integer))
    plan.contiguous = n_picks == 1 or index.strides[2] == <int64_t>sizeof(integer)
    plan.tiling = plan_result_tiles(out, n_picks, sizeof(real))
    plan.batch_picks = min(n_picks, max(16, 2 * MAX_BATCH_IDS // plan.tiling.tile_rows))
    cdef int64_t task, n_tasks = plan.tiling.n_blocks * plan.tiling.n_chunks
    cdef Team team = start_team(all_picks + copy_time(n_bytes(out)), n_tasks)
    cdef real[:, :, ::1] buffers = new_workspace(
        team.n_threads, N_BUFFERS,
        plan.tiling.tile_rows * max(plan.tiling.tile_cols, plan.batch_picks), sizeof(real),
    )
    cdef int failed = False
    if team.is_brief:
        for task in range(n_tasks):
            failed |= scatter_task(grad, index, out, task, buffers, 0, &plan)
        return failed
    for task in prange(
        n_tasks, nogil=True, num_threads=team.n_threads, schedule="static",
        chunksize=team.chunksize,
    ):
        own_mode = swap_float_mode(team.float_mode)
        failed |= scatter_task(grad, index, out, task, buffers, threadid(), &plan)
        swap_float_mode(own_mode)
    finish_team(team)
    return failed
