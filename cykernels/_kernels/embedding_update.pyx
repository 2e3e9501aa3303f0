"""The update of a table in place: table[id] += scale * the sum of the gradient's rows for that id.

It groups the ids, sums each row's gradients, and applies a rule to the row. So one thread alone
changes a row. The table is written in one call, which nothing interrupts: all of it, or nothing.
"""

cimport numpy as cnp
from cython.parallel cimport prange, threadid
from libc.math cimport isfinite
from libc.stdint cimport int64_t

from cykernels._inputs.arguments cimport (
    as_array, as_number, computed_dtype, native_float, needs_float64, require_shape,
)
from cykernels._inputs.id_arrays cimport as_ids
from cykernels._inputs.results cimport require_writable
from cykernels._inputs.tables cimport as_matrix, as_table, describe, holds_numbers
from cykernels._inputs.views cimport flat_view, matrix_view
from cykernels._runtime.dispatch cimport simd_for
from cykernels._runtime.threads cimport Team, finish_team, start_team, swap_float_mode
from cykernels._runtime.workspace cimport new_workspace
from cykernels._shared.panels cimport gradient_table
from cykernels._shared.pooling cimport (
    N_BUFFERS, TARGET_ROW, Pooling, first_bag, plan_pooling, pooling_time, sum_groups,
)
from cykernels._shared.tiles cimport byte, ceil_div, dense_rows, dtype_of, load_rows, store_rows
from cykernels._simd.api cimport (
    CK_F32, CK_IN_CACHE_TABLE_BYTES, Dtype, Rows, StoredTable, Tile, real,
)

import numpy as np

from cykernels._inputs.arguments import FLOAT64, FLOAT_NAMES
from cykernels._inputs.bags import Bags, as_bags, joined
from cykernels._inputs.gradients import as_row_gradients
from cykernels._inputs.tables import QuantizedRows
from cykernels._inputs.tensors import is_tensor, note_update
from cykernels._shared.accumulation import accumulate
from cykernels._shared.grouping import group_ids

cnp.import_array()

cdef enum:
    BATCH_ROWS = 256  # Of accumulated sums.

cdef enum:  # A thread's buffers for those.
    STEPS, CHANGED_ROWS, ONE_ROW, N_STEP_BUFFERS


def embedding_update(weight, grad, ids, padding_idx, scale):
    op = "embedding_update"
    table = as_updatable(op, weight, True)
    update(op, weight, table, grad, Bags(as_ids(op, "ids", ids), None), None, padding_idx, scale)


def embedding_bag_update(
    weight, grad, ids, offsets, scale, mode, weights, mask, padding_idx, include_last
):
    op = "embedding_bag_update"
    table = as_updatable(op, weight, False)
    bags = joined(as_bags(op, ids, offsets, include_last, mode, weights, mask, len(table)))
    update(op, weight, table, grad, bags, mode, padding_idx, scale)


cdef as_updatable(op, weight, bint any_rank):
    if isinstance(weight, QuantizedRows):
        raise TypeError(f"{op}: weight is quantised; update its dequantize() and quantize again")
    if not is_tensor(weight):
        raise TypeError(
            f"{op}: weight is a {type(weight).__name__}, which cannot be changed in place; it must "
            "be a writable array or tensor"
        )
    cdef object table = as_table(op, "weight", weight, any_rank).data
    if native_float(table.dtype) is None:
        raise TypeError(f"{op}: weight has dtype {table.dtype}; it must be one of {FLOAT_NAMES}")
    if not holds_numbers(weight):
        if not table.flags.writeable:
            raise ValueError(
                f"{op}: weight is read-only as NumPy imports it, as any tensor is before NumPy "
                "2.2.5; pass its .numpy() if that shares its memory, or else a writable copy"
            )
        if table.size and not np.may_share_memory(table, as_array(op, "weight", weight)):
            raise TypeError(
                f"{op}: weight is a {type(weight).__name__}, which gives NumPy a copy, so the "
                "update would be lost; it must share its memory"
            )
    require_writable(op, "weight", table)
    return table


cdef update(op, owner, table, grad, bags, mode, padding_idx, any_scale):
    """`table` is an array on the memory of `owner`, which is what the caller passed."""
    grad, row_shape = as_row_gradients(op, grad, bags, mode)
    require_shape(op, "each row of grad", row_shape, table.shape[1:])
    dtype = computed_dtype(op, "grad", grad.dtype)
    cdef double scale = as_number(op, "scale", any_scale)
    if not isfinite(scale):
        raise ValueError(f"{op}: scale is {scale}; it must be finite")
    matrix = as_matrix(table) if table.size else None
    parts = None if matrix is None else accumulate(op, grad, bags, mode, len(table), padding_idx)
    if parts is not None:
        note_update(owner)
        update_from_parts(parts, scale, matrix_view(matrix))
        return

    rows, starts, sources, factors = group_ids(op, bags, mode, len(table), padding_idx)
    if not (rows.size and table.size):
        return
    grads = gradient_table(grad)
    if np.may_share_memory(table, grads.data):
        grads = describe(grads.data.copy())
    if matrix is None:  # No one stride runs through a row, so a copy of the rows is updated.
        touched = np.ascontiguousarray(table[rows])
        out, places = matrix_view(as_matrix(touched)), np.arange(len(rows))
    else:
        out, places = matrix_view(matrix), rows
    weights = flat_view(factors)
    note_update(owner)
    if dtype is FLOAT64 or table.itemsize == 8 or needs_float64(scale):
        update_groups[double](places, starts, sources, weights, out, grads.stored, scale, 0)
    else:
        update_groups[float](places, starts, sources, weights, out, grads.stored, scale, 0)
    if matrix is None:
        table[rows] = touched


cdef int update_groups(
    const int64_t[::1] rows, const int64_t[::1] starts, const int64_t[:] sources,
    const byte[:] factors, byte[:, :] table, StoredTable grad, double scale, real _working,
) except -1:
    """A task is a range of `rows`."""
    cdef int64_t n_ids = sources.shape[0], n_rows = rows.shape[0]
    cdef Pooling how = plan_pooling(grad, n_ids, n_rows, sizeof(real))
    cdef Team team = start_team(pooling_time(&how, n_ids + 2 * n_rows), n_rows)
    cdef int64_t task, n_tasks = ceil_div(n_rows, team.chunksize)
    cdef real[:, :, ::1] buffers
    buffers = new_workspace(team.n_threads, N_BUFFERS, how.buffer_size, sizeof(real))
    if team.is_brief:
        update_task(rows, starts, sources, factors, scale, table, 0, 1, buffers, 0, &how)
        return 0
    for task in prange(n_tasks, nogil=True, num_threads=team.n_threads, schedule="dynamic"):
        own_mode = swap_float_mode(team.float_mode)
        update_task(
            rows, starts, sources, factors, scale, table, task, n_tasks, buffers, threadid(), &how
        )
        swap_float_mode(own_mode)
    finish_team(team)
    return 0


cdef inline void update_task(
    const int64_t[::1] rows, const int64_t[::1] starts, const int64_t[:] sources,
    const byte[:] factors, double scale, byte[:, :] table, int64_t task, int64_t n_tasks,
    real[:, :, ::1] buffers, int thread, const Pooling *how,
) noexcept nogil:
    cdef int64_t bag = first_bag(starts, task, n_tasks), end = first_bag(starts, task + 1, n_tasks)
    while bag < end:
        sums = sum_groups(starts, sources, factors, bag, end, buffers, thread, how)
        apply_sgd(sums, scale, &rows[bag], table, &buffers[thread, TARGET_ROW, 0])
        bag += sums.n_rows


cdef int update_from_parts(const double[:, :, ::1] parts, double scale, byte[:, :] table) except -1:
    """From what accumulate() gave. A task is a batch of rows."""
    cdef int64_t row, n_rows = table.shape[0], width = table.shape[1]
    cdef Team team = start_team(1.0 * parts.shape[0] * n_rows * width, ceil_div(n_rows, BATCH_ROWS))
    cdef double[:, :, ::1] buffers
    buffers = new_workspace(team.n_threads, N_STEP_BUFFERS, BATCH_ROWS * width, 8)
    for row in prange(
        0, n_rows, <int64_t>BATCH_ROWS, nogil=True, num_threads=team.n_threads, schedule="static"
    ):
        own_mode = swap_float_mode(team.float_mode)
        update_batch(parts, scale, table, row, buffers, threadid())
        swap_float_mode(own_mode)
    finish_team(team)
    return 0


cdef inline void update_batch(
    const double[:, :, ::1] parts, double scale, byte[:, :] table, int64_t first,
    double[:, :, ::1] buffers, int thread,
) noexcept nogil:
    """A row without a gradient is not written, so its page stays clean."""
    cdef int64_t *rows = <int64_t *>&buffers[thread, CHANGED_ROWS, 0]
    cdef double *steps = &buffers[thread, STEPS, 0]
    cdef int64_t width = table.shape[1], count = 0, row, col, part
    cdef double total
    cdef bint changes
    for row in range(first, min(first + BATCH_ROWS, table.shape[0])):
        changes = False
        for col in range(width):
            total = parts[0, row, col]
            for part in range(1, parts.shape[0]):
                total += parts[part, row, col]
            steps[count * width + col] = scale * total if total else -0.0  # It changes no zero.
            changes |= total != 0
        rows[count] = row  # Kept only if it changes, which no branch could predict.
        count += changes
    apply_sgd(dense_rows(steps, count, width), 1, rows, table, &buffers[thread, ONE_ROW, 0])


cdef inline void apply_sgd(
    Tile sums, double scale, const int64_t *rows, byte[:, :] table, real *buffer
) noexcept nogil:
    """The rule: table[rows[i]] += scale * sums[i]."""
    simd = simd_for(sizeof(real))
    cdef const Dtype *dtype = dtype_of(table)
    cdef int64_t n_rows = sums.n_rows, first = 0, i
    if dtype.format in (CK_F32, sums.format) and dtype.aligned and not dtype.swapped and (
        table.strides[1] == dtype.itemsize
    ):
        simd.add_to_rows(sums, scale, rows, Rows(
            <char *>&table[0, 0], 0, 0, table.strides[0], dtype.format,
            table.shape[0] * table.shape[1] * dtype.itemsize <= CK_IN_CACHE_TABLE_BYTES, NULL,
        ))
        return
    sums.n_rows = 1
    for i in range(n_rows):
        row = load_rows(table, rows[i], 1, buffer)
        simd.add_to_rows(sums, scale, &first, Rows(row.data, 1, 0, 0, row.format, True, NULL))
        store_rows(row, table, rows[i], False)
        sums.data += sums.stride
