"""The gradient of index_sample: out[row, index[row, j]] += grad[row, j].

One thread sums each tile of the result, in the order of the index, so no addition is atomic.
"""

from cython.parallel cimport prange
from libc.stdint cimport int32_t, int64_t, uint64_t, uintptr_t

from cykernels._inputs.arguments cimport as_array, as_axis, computed_dtype
from cykernels._inputs.id_arrays cimport as_ids, as_int32_or_int64
from cykernels._inputs.id_ranges cimport AHEAD_BYTES, MAX_BATCH_IDS, integer, read_once
from cykernels._inputs.results cimport deliver, result_for
from cykernels._inputs.views cimport row_views, typed
from cykernels._runtime.dispatch cimport zero
from cykernels._runtime.threads cimport (
    Team, copy_time, enter_team, finish_team, should_stream, start_team,
)
from cykernels._runtime.workspace cimport new_workspace
from cykernels._shared.tiles cimport (
    MAX_TILE_BYTES, TILE_BYTES, byte, ceil_div, element, prefetch_span, round_up,
)
from cykernels._shared.tiling cimport (
    Region, Tiling, cut_tiles, dense_tile, load, locate, n_bytes, output_tile, store,
)
from cykernels._simd.api cimport CK_I32, Tile, real

from cykernels._inputs.arguments import FLOAT64, as_size
from cykernels._inputs.id_arrays import check_ids, report_bad_id

cdef enum:
    MAX_FLOAT32_TERMS = 4096  # More picks than this could all meet in one sum, so they use float64.

cdef enum:  # A thread's buffers.
    GRAD, SUMS, N_BUFFERS

cdef struct Plan:
    Tiling tiling  # Of the result.
    int64_t batch_picks
    bint stream, contiguous


def index_sample_grad(gradient, positions, any_size, any_axis, out):
    op = "index_sample_grad"
    cdef object grad = as_array(op, "grad", gradient), index = as_ids(op, "index", positions)
    dtype = computed_dtype(op, "grad", grad.dtype)
    axis, size = as_axis(op, any_axis, index.ndim), as_size(op, "size", any_size)
    shape = grad.shape
    if shape != index.shape and (
        grad.ndim != index.ndim
        or shape[axis] != index.shape[axis]
        or any([own not in (1, other) for own, other in zip(index.shape, shape)])
    ):
        raise ValueError(
            f"{op}: grad has shape {shape}; it must have the shape of index, {index.shape}, or "
            f"one that index stretches to in the dimensions other than {axis}"
        )
    shape = (*shape[:axis], size, *shape[axis + 1:])
    result = result_for(op, out, shape, dtype, (grad, index))
    if result is out or not result.size:
        check_ids(op, "index", index, size)
    if not (result.size and index.size):
        result.fill(0)
        return deliver(result, out)
    wide = dtype is FLOAT64 or index.shape[axis] > MAX_FLOAT32_TERMS
    arrays = result, grad, as_int32_or_int64(index)
    for sums, grads, picks in row_views(arrays, (), (<uint64_t>1) << axis):
        is_int32 = typed(picks).dtype.format == CK_I32
        if is_int32 and wide:
            failed = scatter_tiles[int32_t, double](picks, grads, sums, 0)
        elif is_int32:
            failed = scatter_tiles[int32_t, float](picks, grads, sums, 0)
        elif wide:
            failed = scatter_tiles[int64_t, double](picks, grads, sums, 0)
        else:
            failed = scatter_tiles[int64_t, float](picks, grads, sums, 0)
        if failed:
            report_bad_id(op, "index", index, size)
    return deliver(result, out)


cdef int scatter_tiles(
    const integer[:, :, :] index, const byte[:, :, :] grad, byte[:, :, :] out, real _working
) except -1:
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
        failed |= scatter_task(grad, index, out, task, buffers, enter_team(&team), &plan)
    finish_team(team)
    return failed


cdef Tiling plan_result_tiles(byte[:, :, :] out, int64_t n_picks, int64_t size) noexcept:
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


cdef inline bint scatter_task(
    const byte[:, :, :] grad, const integer[:, :, :] index, byte[:, :, :] out, int64_t task,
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


cdef bint scatter_rows(
    Tile grad, const integer[:, :, :] index, int64_t first, real *sums, Tile tile, Region at
) noexcept nogil:
    """For whole rows and a contiguous index."""
    cdef int64_t row, j, count = grad.n_cols, whole = count - count % 16
    for row in range(at.n_rows):
        row_sums, grads = element(sums, tile, row, 0), element(<real *>grad.data, grad, row, 0)
        picks = &index[at.batch, at.row + row, first]
        for j in range(0, whole, 16):  # The hardware's prefetching keeps up with fewer.
            prefetch_span(<uintptr_t>(picks + j) + AHEAD_BYTES, 16 * sizeof(integer))
            prefetch_span(<uintptr_t>(grads + j) + AHEAD_BYTES, 16 * sizeof(real))
            if add_picks(row_sums, at.n_cols, picks + j, grads + j, 16):
                return True
        if add_picks(row_sums, at.n_cols, picks + whole, grads + whole, count - whole):
            return True
    return False


cdef inline bint add_picks(
    real *sums, uint64_t bound, const integer *picks, const real *grads, int64_t count
) noexcept nogil:
    """Returns whether an index was bad. The loop is unrolled where `count` is a constant."""
    for j in range(count):
        col = <uint64_t>read_once(&picks[j])
        if col >= bound:
            return True
        sums[col] += grads[j]
    return False
