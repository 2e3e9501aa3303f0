"""The gradient of a lookup: out[id] = the sum of the gradient's rows for that id.

group_ids() gives each row of the table a bag of the gradient's rows, so this is embedding_bag on
the gradient, with zeros in the rows between. No addition is atomic.
"""

from cython.parallel cimport prange
from libc.stdint cimport int64_t

from cykernels._inputs.arguments cimport as_flag, computed_dtype
from cykernels._inputs.id_ranges cimport IdRange
from cykernels._inputs.id_arrays cimport as_ids
from cykernels._inputs.results cimport deliver, result_for
from cykernels._inputs.tables cimport as_matrix
from cykernels._inputs.views cimport flat_view, matrix_view
from cykernels._kernels.embedding_bag cimport pool
from cykernels._runtime.dispatch cimport simd_for, zero
from cykernels._runtime.threads cimport (
    Team, copy_time, enter_team, finish_team, should_stream, start_team,
)
from cykernels._runtime.workspace cimport new_workspace
from cykernels._shared.transposing cimport gradient_table
from cykernels._shared.pooling cimport (
    N_BUFFERS, SUM, Pooling, plan_pooling, pooling_time, sum_groups,
)
from cykernels._shared.tiles cimport byte, ceil_div, dtype_of, store_rows
from cykernels._simd.api cimport CK_F32, Rows, StoredTable, Tile, real

from cykernels._inputs.arguments import FLOAT64, as_size
from cykernels._inputs.bags import Bags, as_bags, joined
from cykernels._inputs.gradients import as_row_gradients
from cykernels._kernels.expand_grad import sum_rows
from cykernels._updates.accumulation import accumulate
from cykernels._shared.axes import reduce_axes
from cykernels._updates.grouping import group_ids

cdef enum:
    NARROW_ROW_BYTES = 512  # Such rows cost less to write twice than to store one by one.
    MIN_STREAMED_RUN = 2048  # Bytes of zeros between two narrow rows, on average.


def embedding_grad(grad, ids, num_rows, padding_idx, sparse, out):
    op = "embedding_grad"
    bags, n_rows = Bags(as_ids(op, "ids", ids), None), as_size(op, "num_rows", num_rows)
    return gradient(op, grad, bags, None, n_rows, padding_idx, sparse, out)


def embedding_bag_grad(
    grad, ids, num_rows, offsets, mode, weights, mask, padding_idx, include_last, sparse, out
):
    op = "embedding_bag_grad"
    n_rows = as_size(op, "num_rows", num_rows)
    bags = joined(as_bags(op, ids, offsets, include_last, mode, weights, mask, n_rows))
    return gradient(op, grad, bags, mode, n_rows, padding_idx, sparse, out)


cdef gradient(op, grad, bags, mode, n_rows, padding_idx, sparse, out):
    grad, row_shape = as_row_gradients(op, grad, bags, mode)
    dtype, is_sparse = computed_dtype(op, "grad", grad.dtype), as_flag(op, "sparse", sparse)
    if is_sparse and out is not None:
        raise ValueError(f"{op}: sparse=True gives two arrays, so out must be None")
    parts = None if is_sparse else accumulate(op, grad, bags, mode, n_rows, padding_idx)
    if parts is not None:
        result = result_for(op, out, (n_rows, *row_shape), dtype)
        reduce_axes(sum_rows, parts, 1, True, as_matrix(result))
        return deliver(result, out)

    rows, starts, sources, factors = group_ids(op, bags, mode, n_rows, padding_idx)
    result = result_for(op, out, (len(rows) if is_sparse else n_rows, *row_shape), dtype, (grad,))
    if not (rows.size and result.size):
        result.fill(0)
    elif is_sparse:
        grads = gradient_table(grad)
        every_row = IdRange(grads.stored.n_rows, 0, False)
        pool(grads, sources, starts, factors, every_row, SUM, dtype is FLOAT64, as_matrix(result))
    else:
        grads, sums = gradient_table(grad), matrix_view(as_matrix(result))
        if dtype is FLOAT64:
            sum_into_rows[double](rows, starts, sources, flat_view(factors), sums, grads.stored, 0)
        else:
            sum_into_rows[float](rows, starts, sources, flat_view(factors), sums, grads.stored, 0)
    return (rows.copy(), result) if is_sparse else deliver(result, out)


cdef int sum_into_rows(
    const int64_t[::1] rows, const int64_t[::1] starts, const int64_t[:] sources,
    const byte[:] factors, byte[:, :] out, StoredTable grad, real _working,
) except -1:
    """A task is a range of the result's rows."""
    cdef int64_t n_ids = sources.shape[0], n_rows = out.shape[0]
    cdef Pooling how = plan_pooling(grad, n_ids, rows.shape[0], sizeof(real))
    cdef int64_t row_bytes = out.strides[0]
    cdef bint has_long_runs = row_bytes > NARROW_ROW_BYTES or (
        n_rows * row_bytes >= MIN_STREAMED_RUN * rows.shape[0]
    )
    cdef bint stream = has_long_runs and should_stream(n_rows * row_bytes, n_ids * row_bytes)
    cdef Team team = start_team(pooling_time(&how, n_ids) + copy_time(n_rows * row_bytes), n_rows)
    cdef int64_t task, n_tasks = ceil_div(n_rows, team.chunksize)
    cdef real[:, :, ::1] buffers
    buffers = new_workspace(team.n_threads, N_BUFFERS, how.buffer_size, sizeof(real))
    if team.is_brief:
        sum_task(rows, starts, sources, factors, out, 0, 1, stream, buffers, 0, &how)
        return 0
    for task in prange(n_tasks, nogil=True, num_threads=team.n_threads, schedule="dynamic"):
        thread = enter_team(&team)
        sum_task(rows, starts, sources, factors, out, task, n_tasks, stream, buffers, thread, &how)
    finish_team(team)
    return 0


cdef inline void sum_task(
    const int64_t[::1] rows, const int64_t[::1] starts, const int64_t[:] sources,
    const byte[:] factors, byte[:, :] out, int64_t task, int64_t n_tasks, bint stream,
    real[:, :, ::1] buffers, int thread, const Pooling *how,
) noexcept nogil:
    # A task is an equal share of the work, so a long gap between two rows may span several.
    cdef int64_t row = first_row(starts, rows, out.shape[0], task, n_tasks)
    cdef int64_t end_row = first_row(starts, rows, out.shape[0], task + 1, n_tasks)
    cdef int64_t bag = bags_before(rows, row), end = bags_before(rows, end_row)
    cdef Tile sums
    while bag < end:
        sums = sum_groups(starts, sources, factors, bag, end, buffers, thread, how)
        write_rows(sums, &rows[bag], row, out, stream)
        bag += sums.n_rows
        row = rows[bag - 1] + 1
    zero_rows(out, row, end_row, stream)


cdef int64_t first_row(
    const int64_t[::1] starts, const int64_t[::1] rows, int64_t n_rows, int64_t task,
    int64_t n_tasks,
) noexcept nogil:
    """Cut the result into tasks that read and write equally many rows."""
    cdef double share = <double>(starts[rows.shape[0]] + n_rows) * task / n_tasks
    cdef int64_t low = 0, high = n_rows, middle
    while low < high and 0 < task < n_tasks:
        middle = (low + high) // 2
        if starts[bags_before(rows, middle)] + middle < share:
            low = middle + 1
        else:
            high = middle
    return high if task else 0


cdef inline int64_t bags_before(const int64_t[::1] rows, int64_t row) noexcept nogil:
    cdef int64_t low = 0, high = rows.shape[0], middle
    while low < high:
        middle = (low + high) // 2
        if rows[middle] < row:
            low = middle + 1
        else:
            high = middle
    return low


cdef inline void write_rows(
    Tile sums, const int64_t *rows, int64_t row, byte[:, :] out, bint stream
) noexcept nogil:
    """Write each sum to its row, and zeros to the other rows from `row` on."""
    cdef Tile run = sums
    cdef int64_t i = 0
    if dtype_of(out).format == sums.format and not stream and out.strides[0] <= NARROW_ROW_BYTES:
        zero_rows(out, row, rows[sums.n_rows - 1] + 1, False)
        zeros = Rows(<char *>&out[0, 0], 0, 0, out.strides[0], sums.format, False, NULL)
        simd_for(4 if sums.format == CK_F32 else 8).add_to_rows(sums, 1, rows, zeros)
        return
    while i < sums.n_rows:
        zero_rows(out, row, rows[i], stream)
        row, run.data, run.n_rows = rows[i], sums.data + i * sums.stride, 1
        while i + run.n_rows < sums.n_rows and rows[i + run.n_rows] == row + run.n_rows:
            run.n_rows += 1
        store_rows(run, out, row, stream)
        row, i = row + run.n_rows, i + run.n_rows


cdef inline void zero_rows(byte[:, :] out, int64_t first, int64_t last, bint stream) noexcept nogil:
    if first < last:
        zero(&out[first, 0], (last - first) * out.strides[0], stream)
