"""index_sample: out[row, j] = x[row, index[row, j]].

Elements are copied as unsigned integers of their size, so they may have any dtype.
"""

from cython.parallel cimport prange
from libc.stdint cimport int32_t, int64_t, uint16_t, uint32_t, uint64_t, uintptr_t
from libc.stdlib cimport llabs
from libc.string cimport memcpy

cimport cykernels._runtime.numpy_api as cnp
from cykernels._inputs.arguments cimport as_array, as_axis, movable, shape_of
from cykernels._inputs.devices cimport for_checks, gpu_module, gpu_of, to_gpu
from cykernels._inputs.id_arrays cimport as_ids, as_int32_or_int64
from cykernels._inputs.id_ranges cimport AHEAD_BYTES, MAX_BATCH_IDS, integer, read_once
from cykernels._inputs.results cimport deliver, result_for
from cykernels._inputs.views cimport View, choose_item, row_views, typed
from cykernels._runtime.threads cimport Team, copy_time, finish_team, start_team
from cykernels._shared.tiles cimport byte, ceil_div, dtype_of, prefetch, prefetch_span
from cykernels._shared.tiling cimport Region, Tiling, cut_tiles, locate
from cykernels._simd.api cimport CK_I32

import numpy as np

from cykernels._inputs.id_arrays import check_ids, report_bad_id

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
    bint scattered  # Whether the picks are few and far between, in an array beyond the cache.
    int64_t sweep_bytes  # Otherwise, how much of a later row to prefetch for every 16 picks.


def index_sample(items, positions, any_axis, out):
    op, gpu = "index_sample", gpu_of(items)
    cdef cnp.ndarray x = as_array(op, "x", for_checks(op, "x", items, gpu))
    cdef cnp.ndarray index = as_ids(op, "index", for_checks(op, "index", positions, gpu))
    axis = as_axis(op, any_axis, x.ndim)
    shape = picked_shape(op, x, index, axis)
    if gpu is not None:
        items, positions = to_gpu(op, items, x, gpu), to_gpu(op, positions, index, gpu)
        return gpu_module(op, op).index_sample(items, positions, axis, shape, out)
    result = result_for(op, out, shape, movable(op, "x", x.descr), (x, index))
    if result is out or not cnp.PyArray_NBYTES(result) or not x.shape[axis]:
        check_ids(op, "index", index, x.shape[axis])
    if not cnp.PyArray_NBYTES(result):
        return deliver(result, out)
    numbers = as_int32_or_int64(index)
    if cnp.PyArray_SIZE(index) < cnp.PyArray_SIZE(result):  # row_views() stretches the others.
        numbers = np.broadcast_to(numbers, shape)
    for picks, rows, picked in row_views((numbers, x, result), (), (<uint64_t>1) << axis):
        if (
            sample_items[int32_t](rows, picks, picked) if typed(picks).dtype.format == CK_I32
            else sample_items[int64_t](rows, picks, picked)
        ):
            report_bad_id(op, "index", index, x.shape[axis])
    return deliver(result, out)


cdef tuple picked_shape(op, cnp.ndarray x, cnp.ndarray index, int axis):
    """The shape of `index`, broadcast with that of `x` in every dimension but `axis`."""
    shape = shape_of(index)
    for other in range(x.ndim):
        if index.ndim == x.ndim and (other == axis or x.shape[other] in (1, index.shape[other])):
            continue
        if index.ndim != x.ndim or index.shape[other] != 1:
            raise ValueError(
                f"{op}: index has shape {shape_of(index)} and x has shape {shape_of(x)}; they must "
                f"have the same rank, and broadcast in every dimension but {axis}"
            )
        shape = shape[:other] + (x.shape[other],) + shape[other + 1:]
    return shape


cdef bint sample_items(View x, const integer[:, :, :] index, View out) except -1:
    size = choose_item(x, out)
    if size == 2:
        return sample_tiles[uint16_t, integer](x, index, out)
    if size == 4:
        return sample_tiles[uint32_t, integer](x, index, out)
    if size == 8:
        return sample_tiles[uint64_t, integer](x, index, out)
    return sample_tiles[byte, integer](x, index, out)


cdef bint sample_tiles(
    const item[:, :, :] x, const integer[:, :, :] index, item[:, :, :] out
) noexcept:
    """A task is a tile of the index. Returns whether an index was bad."""
    cdef Plan plan = plan_tasks(x, index, out)
    cdef int64_t task, n_tasks = plan.tiling.n_blocks * plan.tiling.n_chunks
    cdef int failed = False
    if plan.team.is_brief:
        for task in range(n_tasks):
            failed |= sample_task(x, index, out, task, &plan)
        return failed
    for task in prange(
        n_tasks, nogil=True, num_threads=plan.team.n_threads, schedule="static",
        chunksize=plan.team.chunksize,
    ):
        failed |= sample_task(x, index, out, task, &plan)
    finish_team(plan.team)
    return failed


cdef Plan plan_tasks(
    const item[:, :, :] x, const integer[:, :, :] index, item[:, :, :] out
) noexcept:
    cdef Plan plan
    cdef int64_t n_rows = index.shape[1], n_picks = index.shape[2], size = dtype_of(x).itemsize
    cdef int64_t all_rows = index.shape[0] * n_rows, row_bytes = x.shape[2] * size
    cdef bint in_cache = <double>all_rows * row_bytes <= IN_CACHE_BYTES
    cdef int64_t index_size = sizeof(integer), item_size = sizeof(item)
    cdef bint contiguous = size == item_size == x.strides[2] and (
        n_picks == 1 or (out.strides[2] == size and index.strides[2] == index_size)
    ) and (n_rows == 1 or index.strides[1] == n_picks * index_size)
    # A loop over very few picks costs more than they do, so those too go down the rows.
    cdef bint by_columns = not contiguous or (n_picks < 8 and (in_cache or row_bytes <= 32))
    cdef int64_t tile_rows = min(n_rows, max(1, MAX_BATCH_IDS // n_picks))
    if by_columns:
        tile_rows = min(n_rows, 256 if n_picks < 8 or llabs(out.strides[1]) == size else 8)
    cdef int64_t tile_cols = min(n_picks, MAX_BATCH_IDS // tile_rows)
    plan.tiling = cut_tiles(index.shape, index.strides, tile_rows, tile_cols, by_columns)
    # The hardware's own prefetching keeps up with short rows that are densely picked.
    cdef bint prefetches = not (in_cache or (n_picks < 16 and row_bytes <= 32 * n_picks))
    plan.scattered = prefetches and row_bytes > min(16 * n_picks, IN_CACHE_BYTES)
    plan.sweep_bytes = (16 * row_bytes - 1) // n_picks + 1 if prefetches else 0
    plan.team = start_team(
        all_rows * (0.7 * n_picks + copy_time(min(row_bytes, 64 * n_picks))),
        plan.tiling.n_blocks * plan.tiling.n_chunks,
    )
    return plan


cdef inline bint sample_task(
    const item[:, :, :] x, const integer[:, :, :] index, item[:, :, :] out, int64_t task,
    const Plan *plan,
) noexcept nogil:
    cdef Region at = locate(&plan.tiling, task // plan.tiling.n_chunks, task % plan.tiling.n_chunks)
    if at.column_major:
        return sample_strided(x, index, out, at, dtype_of(x).itemsize)
    if plan.scattered:
        return sample_scattered(x, index, out, at, plan)
    return sample_rows(x, index, out, at, plan)


cdef bint sample_strided(
    const item[:, :, :] x, const integer[:, :, :] index, item[:, :, :] out, Region at,
    int64_t itemsize,
) noexcept nogil:
    """For any strides and element size. The inner loop runs down the rows, for a leading axis."""
    cdef int64_t row, j, col
    for j in range(at.col, at.col + at.n_cols):
        for row in range(at.row, at.row + at.n_rows):
            col = read_once(&index[at.batch, row, j])
            if <uint64_t>col >= <uint64_t>x.shape[2]:
                return True
            if item is byte and itemsize > 1:
                memcpy(&out[at.batch, row, j], &x[at.batch, row, col], itemsize)
            else:
                out[at.batch, row, j] = x[at.batch, row, col]
    return False


cdef bint sample_scattered(
    const item[:, :, :] x, const integer[:, :, :] index, item[:, :, :] out, Region at,
    const Plan *plan,
) noexcept nogil:
    """For contiguous rows whose picks each miss the cache. A later pick is prefetched."""
    cdef uint64_t bound = x.shape[2], col
    cdef int64_t n_picks = index.shape[2], row, j, n_prefetched
    cdef int64_t rows_ahead = ceil_div(AHEAD_PICKS, n_picks) if n_picks < 8 * AHEAD_PICKS else 0
    cdef int64_t ahead = rows_ahead * n_picks if rows_ahead else <int64_t>AHEAD_PICKS
    cdef const item *values
    cdef const integer *picks
    cdef item *result
    cdef uintptr_t later
    for row in range(at.row, at.row + at.n_rows):
        values, picks = &x[at.batch, row, 0], &index[at.batch, row, 0]
        result, later = &out[at.batch, row, 0], <uintptr_t>values + rows_ahead * x.strides[1]
        n_prefetched = (index.shape[1] - row) * n_picks - ahead
        for j in range(at.col, at.col + at.n_cols):
            if j < n_prefetched:
                prefetch(later + <uintptr_t>picks[j + ahead] * sizeof(item))
            col = read_once(&picks[j])
            if col >= bound:
                return True
            result[j] = values[col]
    return False


cdef bint sample_rows(
    const item[:, :, :] x, const integer[:, :, :] index, item[:, :, :] out, Region at,
    const Plan *plan,
) noexcept nogil:
    """For contiguous rows that are in cache, or so densely picked that they are fetched whole."""
    cdef int64_t row, first, bound = x.shape[2], sweep = plan.sweep_bytes
    cdef int64_t distance = max(x.strides[1], AHEAD_BYTES) + at.col // 16 * sweep
    cdef const item *values
    cdef const integer *picks
    cdef item *result
    for row in range(at.row, at.row + at.n_rows):
        values, picks = &x[at.batch, row, 0], &index[at.batch, row, at.col]
        result = &out[at.batch, row, at.col]
        if at.n_cols < 16:
            if copy_picks(values, bound, picks, at.n_cols, result):
                return True
            continue
        for first in range(0, at.n_cols, 16):
            if sweep:
                prefetch_span(<uintptr_t>values + distance + first // 16 * sweep, sweep)
                prefetch_span(<uintptr_t>(picks + first) + AHEAD_BYTES, 16 * sizeof(integer))
            if (
                copy_picks(values, bound, picks + first, 16, result + first)
                if first + 16 <= at.n_cols
                else copy_picks(values, bound, picks + first, at.n_cols - first, result + first)
            ):
                return True
    return False


cdef inline bint copy_picks(
    const item *values, uint64_t bound, const integer *picks, int64_t count, item *result
) noexcept nogil:
    """Returns whether an index was bad. The loop is unrolled where `count` is a constant."""
    cdef uint64_t col
    cdef int64_t j
    for j in range(count):
        col = read_once(&picks[j])
        if col >= bound:
            return True
        result[j] = values[col]
    return False
