"""Changes the rows of a table that some ids name, for embedding_update and the optimisers.

It groups the ids, sums each row's gradients, and applies a rule to the row. So one thread alone
changes a row. The table is written in one call, which nothing interrupts: all of it, or nothing.
"""

from cython.parallel cimport prange
from libc.stdint cimport int64_t

from cykernels._inputs.arguments cimport as_array, computed_dtype, native_float, require_shape
from cykernels._inputs.results cimport require_writable
from cykernels._inputs.tables cimport as_matrix, as_table, describe, holds_numbers
from cykernels._inputs.views cimport flat_view, matrix_view
from cykernels._runtime.dispatch cimport simd_for
from cykernels._runtime.threads cimport Team, enter_team, finish_team, start_team
from cykernels._runtime.workspace cimport new_workspace
from cykernels._shared.transposing cimport gradient_table
from cykernels._shared.pooling cimport (
    N_BUFFERS, TARGET_ROW, Pooling, first_bag, plan_pooling, pooling_time, sum_groups,
)
from cykernels._shared.tiles cimport byte, ceil_div, dtype_of, load_rows, store_rows
from cykernels._simd.api cimport (
    CK_ADD, CK_F32, CK_IN_CACHE_TABLE_BYTES, Dtype, Selection, Rows, Rule, StoredTable, Tile, real,
    number_at,
)
from cykernels._updates.locks cimport lock_array, may_overlap

import numpy as np

from cykernels._inputs.arguments import FLOAT_NAMES
from cykernels._inputs.gradients import as_row_gradients
from cykernels._inputs.tables import QuantizedRows
from cykernels._inputs.tensors import is_tensor, note_update
from cykernels._updates.grouping import group_ids


cpdef as_updatable(op, weight, bint any_rank):
    """An array on the memory of `weight`."""
    if isinstance(weight, QuantizedRows):
        raise TypeError(f"{op}: weight is quantised; update its dequantize() and quantize again")
    if not (holds_numbers(weight) or is_tensor(weight)):
        raise TypeError(
            f"{op}: weight is a {type(weight).__name__}, which cannot be changed in place; it must "
            "be a writable array or tensor"
        )
    cdef object table = as_table(op, "weight", weight, any_rank).data
    if native_float(table.dtype) is None:
        raise TypeError(f"{op}: weight has dtype {table.dtype}; it must be one of {FLOAT_NAMES}")
    require_writable(op, "weight", table)
    if not holds_numbers(weight) and table.size and (
        not may_overlap(table, as_array(op, "weight", weight))
    ):
        raise TypeError(
            f"{op}: weight is a {type(weight).__name__}, which gives NumPy a copy, so the "
            "update would be lost; it must share its memory"
        )
    return table


cdef as_table_gradient(op, table, grad, bags, mode):
    """A flat row for each bag or, without a `mode`, for each id."""
    grad, row_shape = as_row_gradients(op, grad, bags, mode)
    require_shape(op, "each row of grad", row_shape, table.shape[1:])
    computed_dtype(op, "grad", grad.dtype)
    return grad


cdef update_rows(op, owner, table, grad, bags, mode, padding_idx, const Rule *rule, bint wide):
    """`owner` is what the caller passed as the table. With `wide`, it computes in float64."""
    rows, starts, sources, factors = group_ids(op, bags, mode, len(table), padding_idx)
    if not (rows.size and table.size):
        return
    grads, matrix = gradient_table(grad), as_matrix(table)
    cdef bint is_copy = matrix is None
    weights = flat_view(factors)
    with lock_array(table):
        if may_overlap(table, grads.data):
            grads = describe(grads.data.copy())
        if is_copy:  # No one stride runs through a row, so a copy of the rows is updated.
            touched = np.ascontiguousarray(table[rows])
            matrix = as_matrix(touched)
        out, grad_rows = matrix_view(matrix), grads.stored
        note_update(owner)
        if wide:
            update_groups[double](rows, starts, sources, weights, out, is_copy, grad_rows, rule, 0)
        else:
            update_groups[float](rows, starts, sources, weights, out, is_copy, grad_rows, rule, 0)
        if is_copy:
            table[rows] = touched


cdef int update_groups(
    const int64_t[::1] rows, const int64_t[::1] starts, const int64_t[:] sources,
    const byte[:] factors, byte[:, :] table, bint is_copy, StoredTable grad, const Rule *rule,
    real _working,
) except -1:
    """A task is a range of `rows`."""
    cdef int64_t n_ids = sources.shape[0], n_rows = rows.shape[0]
    cdef int64_t n_arrays = 1 + (rule.means != NULL) + (rule.squares != NULL)
    cdef Pooling how = plan_pooling(grad, n_ids, n_rows, sizeof(real))
    cdef Team team = start_team(pooling_time(&how, n_ids + 2 * n_arrays * n_rows), n_rows)
    cdef int64_t task, n_tasks = ceil_div(n_rows, team.chunksize)
    cdef real[:, :, ::1] buffers
    buffers = new_workspace(team.n_threads, N_BUFFERS, how.buffer_size, sizeof(real))
    if team.is_brief:
        update_task(rows, starts, sources, factors, rule, table, is_copy, 0, 1, buffers, 0, &how)
        return 0
    for task in prange(n_tasks, nogil=True, num_threads=team.n_threads, schedule="dynamic"):
        update_task(
            rows, starts, sources, factors, rule, table, is_copy, task, n_tasks, buffers,
            enter_team(&team), &how,
        )
    finish_team(team)
    return 0


cdef inline void update_task(
    const int64_t[::1] rows, const int64_t[::1] starts, const int64_t[:] sources,
    const byte[:] factors, const Rule *rule, byte[:, :] table, bint is_copy, int64_t task,
    int64_t n_tasks, real[:, :, ::1] buffers, int thread, const Pooling *how,
) noexcept nogil:
    cdef int64_t bag = first_bag(starts, task, n_tasks), end = first_bag(starts, task + 1, n_tasks)
    while bag < end:
        sums = sum_groups(starts, sources, factors, bag, end, buffers, thread, how)
        apply_rule(
            rule, sums, Selection(&rows[0], bag, 1, end - bag), is_copy, table,
            &buffers[thread, TARGET_ROW, 0],
        )
        bag += sums.n_rows


cdef void apply_rule(
    const Rule *rule, Tile grads, Selection rows, bint is_copy, byte[:, :] table, real *buffer
) noexcept nogil:
    """Change the first of `rows`, which have these gradients. The others may be prefetched.

    If `is_copy`, the table holds only the rows `rows.ids`. `buffer` has room for one.
    """
    simd = simd_for(sizeof(real))
    cdef const Dtype *dtype = dtype_of(table)
    cdef int64_t n_rows = grads.n_rows, place
    cdef bint has_loop = rule.kind != CK_ADD or dtype.format in (CK_F32, grads.format)
    if has_loop and dtype.aligned and not (dtype.swapped or is_copy) and (
        table.strides[1] == dtype.itemsize
    ):
        simd.apply_rule(rule, grads, rows, Rows(
            <char *>&table[0, 0], 0, 0, table.strides[0], dtype.format,
            table.shape[0] * table.shape[1] * dtype.itemsize <= CK_IN_CACHE_TABLE_BYTES, NULL,
        ))
        return
    grads.n_rows = rows.count = 1
    for _ in range(n_rows):
        place = rows.first if is_copy else number_at(&rows, 0)
        row = load_rows(table, place, 1, buffer)
        simd.apply_rule(rule, grads, rows, Rows(row.data, 1, 0, 0, row.format, True, NULL))
        store_rows(row, table, place, False)
        grads.data, rows.first = grads.data + grads.stride, rows.first + 1
