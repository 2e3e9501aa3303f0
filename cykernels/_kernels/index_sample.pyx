"""index_sample: out[row, j] = x[row, index[row, j]].

Elements are copied as unsigned integers of their size, so they may have any dtype.
"""

from cython.parallel cimport prange
from libc.stdint cimport uint16_t, uint32_t
from libc.string cimport memcpy

from cykernels._kernels.ids cimport *
from cykernels._kernels.tiles cimport *

ctypedef fused item:
    uint16_t
    uint32_t
    uint64_t
    byte  # For any other size or alignment. x[i, j] is then an element's first byte.

cdef enum:
    AHEAD_PICKS = 32
    IN_CACHE_BYTES = 512 << 10

cdef struct Plan:
    Tiling tiling  # Of the index.
    Team team
    int64_t itemsize
    bint scattered  # Whether the picks are few and far between, in an array beyond the cache.
    int64_t sweep_bytes  # Otherwise, how much of a later row to prefetch for every 16 picks.


cdef inline bint pick(
    const item[:, :, :] x, const integer[:, :, :] index, item[:, :, :] out, int64_t batch,
    int64_t row, int64_t j, int64_t itemsize,
) noexcept nogil:
    """Returns whether the index was bad."""
    cdef int64_t col = read_once(&index[batch, row, j])
    if <uint64_t>col >= <uint64_t>x.shape[2]:
        return True
    if item is byte and itemsize > 1:
        memcpy(&out[batch, row, j], &x[batch, row, col], itemsize)
    else:
        out[batch, row, j] = x[batch, row, col]
    return False


cdef inline uintptr_t start_of(const item[:, :, :] x, int64_t batch, int64_t row) noexcept nogil:
    """The address of a row, which may lie past the last one."""
    return <uintptr_t>&x[batch, 0, 0] + row * x.strides[1]


cdef inline void prefetch_span(uintptr_t start, int64_t n_bytes) noexcept nogil:
    cdef int64_t offset
    for offset in range(0, n_bytes, 64):
        prefetch(start + offset)


cdef bint sample_rows(
    const item[:, :, :] x, const integer[:, :, :] index, item[:, :, :] out, Region at,
    const Plan *plan,
) noexcept nogil:
    """For contiguous rows that are in cache, or so densely picked that they are fetched whole."""
    cdef uint64_t bound = x.shape[2], col
    cdef int64_t row, first, j, sweep = plan.sweep_bytes
    cdef int64_t distance = max(x.strides[1], AHEAD_BYTES) + at.col // 16 * sweep
    cdef const item *values
    cdef const integer *picks
    cdef item *result
    for row in range(at.row, at.row + at.n_rows):
        values, picks = &x[at.batch, row, 0], &index[at.batch, row, at.col]
        result = &out[at.batch, row, at.col]
        for first in range(0, at.n_cols, 16):
            if sweep:
                prefetch_span(<uintptr_t>values + distance + first // 16 * sweep, sweep)
                prefetch_span(<uintptr_t>(picks + first) + AHEAD_BYTES, 16 * sizeof(integer))
            for j in range(first, min(first + 16, at.n_cols)):
                col = read_once(&picks[j])
                if col >= bound:
                    return True
                result[j] = values[col]
    return False


cdef bint sample_scattered(
    const item[:, :, :] x, const integer[:, :, :] index, item[:, :, :] out, Region at,
    const Plan *plan,
) noexcept nogil:
    """For picks that each miss the cache, or strided rows. The one AHEAD_PICKS later is prefetched."""
    cdef int64_t row, j, itemsize = plan.itemsize
    cdef int64_t later_row = at.row + (at.col + AHEAD_PICKS) // index.shape[2]
    cdef int64_t later_j = (at.col + AHEAD_PICKS) % index.shape[2]
    for row in range(at.row, at.row + at.n_rows):
        for j in range(at.col, at.col + at.n_cols):
            if later_row < index.shape[1]:
                prefetch(
                    start_of(x, at.batch, later_row)
                    + <uintptr_t>index[at.batch, later_row, later_j] * x.strides[2]
                )
            later_j += 1
            if later_j == index.shape[2]:
                later_row, later_j = later_row + 1, 0
            if pick(x, index, out, at.batch, row, j, itemsize):
                return True
    return False


cdef bint sample_columns(
    const item[:, :, :] x, const integer[:, :, :] index, item[:, :, :] out, Region at,
    const Plan *plan,
) noexcept nogil:
    """For a leading axis, where neighbouring rows are adjacent in memory, or for very few picks."""
    cdef int64_t row, j, itemsize = plan.itemsize
    for j in range(at.col, at.col + at.n_cols):
        for row in range(at.row, at.row + at.n_rows):
            if pick(x, index, out, at.batch, row, j, itemsize):
                return True
    return False


cdef inline bint sample_task(
    const item[:, :, :] x, const integer[:, :, :] index, item[:, :, :] out, int64_t task,
    const Plan *plan,
) noexcept nogil:
    cdef Region at = locate(&plan.tiling, task // plan.tiling.n_chunks, task % plan.tiling.n_chunks)
    if at.column_major:
        return sample_columns(x, index, out, at, plan)
    if plan.scattered:
        return sample_scattered(x, index, out, at, plan)
    return sample_rows(x, index, out, at, plan)


cdef Plan plan_tasks(
    const item[:, :, :] x, const integer[:, :, :] index, item[:, :, :] out
) noexcept:
    cdef Plan plan
    plan.itemsize = dtype_of(x).itemsize
    cdef int64_t n_rows = index.shape[1], n_picks = index.shape[2], all_rows = index.shape[0] * n_rows
    cdef int64_t row_bytes = x.shape[2] * plan.itemsize, tile_rows, tile_cols
    cdef bint in_cache = <double>all_rows * row_bytes <= IN_CACHE_BYTES
    cdef bint dense = x.strides[2] == plan.itemsize and (
        row_bytes <= min(max(64, 16 * n_picks), <int64_t>IN_CACHE_BYTES)
    )
    cdef bint by_columns = n_rows >= 8 and (
        abs(index.strides[1]) < abs(index.strides[2]) or (n_picks < 4 and (dense or in_cache))
    )
    if by_columns:
        tile_rows = min(n_rows, 256)
        tile_cols = min(n_picks, MAX_BATCH_IDS // tile_rows)
    else:
        tile_cols = min(n_picks, <int64_t>MAX_BATCH_IDS)
        tile_rows = min(n_rows, MAX_BATCH_IDS // tile_cols)
    plan.tiling = cut_tiles(index.shape, index.strides, tile_rows, tile_cols, by_columns)
    plan.scattered = not (dense or in_cache) or not (
        x.strides[2] == out.strides[2] == sizeof(item) and index.strides[2] == sizeof(integer)
    ) or plan.itemsize != sizeof(item)
    plan.sweep_bytes = 0 if in_cache else (16 * row_bytes - 1) // n_picks + 1
    plan.team = start_team(
        all_rows * (0.7 * n_picks + copy_time(min(row_bytes, 64 * n_picks))),
        plan.tiling.n_blocks * plan.tiling.n_chunks,
    )
    return plan


def index_sample(const item[:, :, :] x, const integer[:, :, :] index, item[:, :, :] out):
    """A task is a tile of the index. Returns whether an index was bad."""
    cdef Plan plan = plan_tasks(x, index, out)
    cdef int64_t task, n_tasks = plan.tiling.n_blocks * plan.tiling.n_chunks
    cdef int failed = False
    if plan.team.is_brief:
        for task in range(n_tasks):
            failed |= sample_task(x, index, out, task, &plan)
        return failed
    for task in prange(
        n_tasks, nogil=True, num_threads=plan.team.n_threads, schedule="dynamic",
        chunksize=plan.team.chunksize,
    ):
        failed |= sample_task(x, index, out, task, &plan)
    finish_team(plan.team)
    return failed
