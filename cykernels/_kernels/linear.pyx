"""linear: out = x @ table.T + bias or, given ids, only those columns of it for each query."""

cimport numpy as cnp
from cython.parallel cimport prange
from libc.stdint cimport int64_t

from cykernels._inputs.arguments cimport leading_shape
from cykernels._inputs.id_arrays cimport as_ids
from cykernels._inputs.operands cimport as_operands, converted, one_for_each_row
from cykernels._inputs.results cimport deliver, result_for
from cykernels._inputs.tables cimport Table
from cykernels._inputs.views cimport flat_view, matrix_view, typed
from cykernels._runtime.dispatch cimport simd_for
from cykernels._runtime.threads cimport Team, finish_team, start_team, swap_float_mode
from cykernels._runtime.workspace cimport Workspace, new_workspace
from cykernels._shared.lists cimport Lists, describe_lists
from cykernels._shared.scoring cimport (
    DOT, MAX_BLOCK_QUERIES, Scan, Scoring, as_rows, count_tasks, next_group, plan_scoring,
    plan_block_products, resume, scan_of, score, split_tasks, start_scans, suits_rounding,
)
from cykernels._simd.api cimport Format, StoredTable, real

from cykernels._inputs.arguments import FLOAT64
from cykernels._inputs.row_lists import lists_from_array

cnp.import_array()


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
        rows, scores = typed(matrix_view(converted(x, dtype))), typed(matrix_view(result))
        biases = typed(flat_view(bias))
        if dtype is FLOAT64:
            score_table[double](rows, table.stored, describe_lists(lists), biases, scores)
        else:
            score_table[float](rows, table.stored, describe_lists(lists), biases, scores)
    return deliver(result, out)


cdef int score_table(
    const real[:, ::1] x, StoredTable table, Lists lists, const real[::1] bias, real[:, ::1] out
) except -1:
    cdef Scoring plan
    _queries = plan_scoring(&plan, as_rows(&x[0, 0], x.shape[0], x.shape[1]), table, DOT, lists)
    if real is float and suits_rounding(&plan):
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
    const real[::1] bias, real[:, ::1] out, Scan *scan, Scoring *plan
) noexcept nogil:
    cdef const int64_t *ids = plan.lists.ids
    cdef int64_t query, col, i
    while next_group(scan, plan, <real>0):
        col = scan.row - scan.first_row if plan.own_lists else scan.row
        score(scan, &out[scan.query, col], out.shape[1], plan)
        if bias is None:
            continue
        for query in range(scan.query, scan.query + scan.n_queries):
            if ids:
                for i in range(scan.n_rows):
                    out[query, col + i] += bias[ids[scan.row + i]]
            else:
                simd_for(sizeof(real)).add(&out[query, col], &bias[col], scan.n_rows)
