"""linear: out = x @ table.T + bias or, given ids, only those columns of it for each query."""

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from cython.parallel cimport prange
from libc.stdint cimport int64_t

from cykernels._inputs.arguments cimport leading_shape
from cykernels._inputs.id_arrays cimport as_ids
from cykernels._inputs.operands cimport as_operands, converted, one_for_each_row
from cykernels._inputs.results cimport deliver, result_for
from cykernels._inputs.tables cimport Table, describe, is_quantized, reads_in_place, rows_in_place
from cykernels._inputs.views cimport flat_view, matrix_view, typed
from cykernels._runtime.arrays cimport empty
from cykernels._runtime.dispatch cimport simd_for
from cykernels._runtime.threads cimport Team, finish_team, start_team, swap_float_mode
from cykernels._runtime.workspace cimport Workspace, new_workspace
from cykernels._shared.lists cimport Lists, describe_lists
from cykernels._shared.scoring cimport (
    DOT, MAX_BLOCK_QUERIES, MIN_BLOCK_QUERIES, TASK_WORK, Scan, Scoring, as_rows, count_tasks,
    listed_row_time, next_group, plan_block_products, plan_scoring, resume, scan_of, score,
    split_tasks, start_scans, suits_rounding,
)
from cykernels._simd.api cimport CK_F32, CK_F64, Format, Rows, StoredTable, real

import numpy as np

from cykernels._inputs.row_lists import lists_from_array

cnp.import_array()

cdef enum:
    MAX_SHORT_LIST = 64  # Longer ones gain from the deeper prefetching of the general loop.
    MAX_SHORT_LIST_COLS = 2048  # That loop sums wider rows in chunks, which gives other bits.
    TASKS_BETWEEN_SIGNALS = 256


def linear(queries, weight, any_bias, any_ids, out):
    op = "linear"
    cdef Table table
    x, table, dtype = as_operands(op, "x", queries, "weight", weight)
    bias = one_for_each_row(op, "bias", any_bias, table, dtype)
    leading, n_scores, lists = leading_shape(x), table.stored.n_rows, None
    if any_ids is not None:
        ids = as_ids(op, "ids", any_ids)
        lists = lists_from_array(op, "ids", ids, leading, table.stored.n_rows, None)
        n_scores = ids.shape[ids.ndim - 1]
    result = result_for(op, out, leading + (n_scores,), dtype, (x, bias) + table.arrays())
    if cnp.PyArray_SIZE(result):
        write_linear(converted(x, dtype), table, lists, bias, result, True)
    return deliver(result, out)


cdef write_linear(cnp.ndarray x, Table table, lists, bias, cnp.ndarray result, bint may_round):
    """The arrays have the working type and C order. Without `lists`, `result` may be padded."""
    if lists is None and suits_swapping(table, cnp.PyArray_SIZE(x) // table.stored.n_cols):
        return write_swapped(x.reshape(-1, table.stored.n_cols), table, bias, result)
    rows, scores = typed(matrix_view(x)), typed(matrix_view(result))
    biases, listed = typed(flat_view(bias)), describe_lists(lists)
    if cnp.PyArray_ITEMSIZE(x) == 8:
        score_table[double](rows, table.stored, listed, biases, scores, may_round)
    else:
        score_table[float](rows, table.stored, listed, biases, scores, may_round)


cdef bint suits_swapping(Table table, int64_t n_queries) noexcept:
    """Whether the table has so few wide rows that they would leave most of a vector idle."""
    cdef const StoredTable *rows = &table.stored
    return n_queries >= MIN_BLOCK_QUERIES and rows.n_rows <= min(rows.n_cols // 32, 6) and not (
        is_quantized(rows.dtype.format) or rows.row_chunks
    )


cdef write_swapped(cnp.ndarray x, Table table, bias, result):
    """The table's rows serve as the queries."""
    cdef object scores = empty((table.stored.n_rows, len(x)), x.descr)
    write_linear(converted(table.data, x.descr), describe(x), None, None, scores, False)
    if bias is not None:
        with np.errstate(all="ignore"):
            scores += bias[:, None]
    for row in range(len(scores)):  # NumPy transposes several times more slowly.
        result[..., row] = scores[row].reshape(leading_shape(result))


cdef int score_table(
    const real[:, ::1] x, StoredTable table, Lists lists, const real[::1] bias, real[:, :] out,
    bint may_round,
) except -1:
    if suits_short_lists(&lists, &table, out):
        return score_short_lists(x, table, lists.ids, bias, out)
    cdef Scoring plan
    _queries = plan_scoring(&plan, as_rows(&x[0, 0], x.shape[0], x.shape[1]), table, DOT, lists)
    if real is float and may_round and suits_rounding(&plan):
        rounded = round_queries(x, table.dtype.format)
        if rounded is not None:
            plan.rounded = <float *>rounded.data
            plan_block_products(&plan)
    cdef Team team = start_team(plan.work, out.shape[0] * out.shape[1])
    cdef int64_t n_tasks = count_tasks(plan.work, team.n_threads)
    split_tasks(&plan, n_tasks, team.n_threads, MAX_BLOCK_QUERIES, plan.n_rows)
    _scans = start_scans(&plan, team)
    cdef int thread
    while resume(&plan):
        if team.is_brief:
            write_scores(bias, out, scan_of(&plan, 0), &plan)
            continue
        for thread in prange(team.n_threads, nogil=True, num_threads=team.n_threads):
            own_mode = swap_float_mode(team.float_mode)
            write_scores(bias, out, scan_of(&plan, thread), &plan)
            swap_float_mode(own_mode)
    finish_team(team)
    return 0


cdef bint suits_short_lists(
    const Lists *lists, const StoredTable *table, real[:, :] out
) noexcept:
    return lists.n_lists > 1 and not lists.numbers and out.shape[1] <= MAX_SHORT_LIST and (
        table.n_cols <= MAX_SHORT_LIST_COLS
        and reads_in_place(table, CK_F64 if real is double else CK_F32)
        and not (is_quantized(table.dtype.format) or table.row_chunks)
    )


cdef int score_short_lists(
    const real[:, ::1] x, StoredTable table, const int64_t *ids, const real[::1] bias,
    real[:, :] out,
) except -1:
    """For each query's own few ids. A task is a run of queries."""
    cdef int64_t n_queries = x.shape[0], length = out.shape[1], start = 0, end, first, count, i
    cdef double query_time = length * listed_row_time(&table)
    cdef Team team = start_team(n_queries * query_time, n_queries)
    cdef int64_t step = min(team.chunksize, 1 + <int64_t>(TASK_WORK / query_time))
    cdef Rows rows = rows_in_place(&table), queries
    cdef real *scores = &out[0, 0]
    while start < n_queries:
        PyErr_CheckSignals()
        end = min(start + TASKS_BETWEEN_SIGNALS * step, n_queries)
        for first in prange(
            start, end, step, nogil=True, num_threads=team.n_threads, schedule="dynamic"
        ):
            own_mode, count = swap_float_mode(team.float_mode), min(step, end - first)
            queries = as_rows(&x[first, 0], count, x.shape[1])
            simd_for(sizeof(real)).score_lists(
                &queries, ids + first * length, length, count * length, &rows, &out[first, 0]
            )
            for i in range(first * length, 0 if bias is None else (first + count) * length):
                scores[i] = scores[i] + bias[ids[i]]
            swap_float_mode(own_mode)
        start = end
    finish_team(team)
    return 0


cdef Workspace round_queries(const float[:, ::1] x, Format format):
    """The queries in 16-bit integers, or None if one cannot be rounded. A task is a query."""
    simd = simd_for(4)
    cdef int64_t i, n_queries = x.shape[0], n_cols = x.shape[1]
    cdef int64_t length = simd.rounded_length(format, n_cols)
    cdef Workspace space = new_workspace(1, 1, n_queries * length, 4)
    cdef float *rounded = <float *>space.data
    cdef Team team = start_team(0.3 * n_queries * n_cols, n_queries)
    cdef int failed = False
    if team.is_brief:
        for i in range(n_queries):
            failed |= not simd.round_query(&x[i, 0], n_cols, format, rounded + i * length)
        return None if failed else space
    for i in prange(n_queries, nogil=True, num_threads=team.n_threads, schedule="static"):
        own_mode = swap_float_mode(team.float_mode)
        failed |= not simd.round_query(&x[i, 0], n_cols, format, rounded + i * length)
        swap_float_mode(own_mode)
    finish_team(team)
    return None if failed else space


cdef inline void write_scores(
    const real[::1] bias, real[:, :] out, Scan *scan, Scoring *plan
) noexcept nogil:
    cdef const int64_t *ids = plan.lists.ids
    cdef int64_t query, col, i
    while next_group(scan, plan, <real>0):
        col = scan.row - scan.first_row if plan.own_lists else scan.row
        score(scan, &out[scan.query, col], out.strides[0] // <int64_t>sizeof(real), plan)
        if bias is None:
            continue
        for query in range(scan.query, scan.query + scan.n_queries):
            if ids:
                for i in range(scan.n_rows):
                    out[query, col + i] += bias[ids[scan.row + i]]
            else:
                simd_for(sizeof(real)).add(&out[query, col], &bias[col], scan.n_rows)
