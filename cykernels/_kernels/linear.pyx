"""linear: out = x @ table.T + bias or, given ids, only those columns of it for each query."""

cimport cython
from cython.parallel cimport prange
from libc.stdint cimport int64_t

cimport cykernels._runtime.numpy_api as cnp
from cykernels._inputs.arguments cimport as_integer, leading_shape
from cykernels._inputs.id_arrays cimport as_ids
from cykernels._inputs.operands cimport as_operands, converted, one_for_each_row
from cykernels._inputs.results cimport deliver, result_for
from cykernels._inputs.row_lists cimport RowLists, lists_from_array
from cykernels._inputs.tables cimport Table, describe, is_quantized, reads_in_place, rows_in_place
from cykernels._inputs.views cimport flat_view, matrix_view, typed
from cykernels._runtime.arrays cimport empty
from cykernels._runtime.dispatch cimport simd_for
from cykernels._runtime.threads cimport Team, check_signals, enter_team, finish_team, start_team
from cykernels._scoring.dot_products cimport choose_dot_product
from cykernels._scoring.engine cimport Engine, new_engine
from cykernels._scoring.products cimport Product, as_rows
from cykernels._scoring.reductions cimport Reduction, Scores, scores_of
from cykernels._scoring.sources cimport listed_row_time, new_source
from cykernels._scoring.tasks cimport FEW_QUERIES, TASK_WORK, count_tasks
from cykernels._simd.api cimport CK_F32, CK_F64, Rows, Selection, StoredTable, number_at, real

import numpy as np

cdef enum:
    MAX_SHORT_LIST = 64  # Longer ones gain from the deeper prefetching of the general loop.
    MAX_SHORT_LIST_COLS = 2048  # That loop sums wider rows in chunks, which gives other bits.
    SHORT_TASKS = 6  # For one query, how many take the time of one of a search's.
    TASKS_BETWEEN_SIGNALS = 256


def linear(queries, weight, any_bias=None, any_ids=None, x_bits=16, out=None):
    op = "linear"
    cdef Table table
    cdef RowLists lists
    x, table, dtype = as_operands(op, "x", queries, "weight", weight)
    bias = one_for_each_row(op, "bias", any_bias, table, dtype)
    bits = as_integer(op, "x_bits", x_bits)
    if bits not in (8, 16):
        raise ValueError(f"{op}: x_bits is {bits}; it must be 8 or 16")
    leading, n_scores, lists = leading_shape(x), table.stored.n_rows, None
    if any_ids is not None:
        ids = as_ids(op, "ids", any_ids)
        lists = lists_from_array(op, "ids", ids, leading)
        lists.check_ids(op, table.stored.n_rows, None)
        n_scores = ids.shape[ids.ndim - 1]
    result = result_for(op, out, leading + (n_scores,), dtype, (x, bias) + table.arrays())
    if cnp.PyArray_SIZE(result):
        write_linear(converted(x, dtype), table, lists, bias, result, bits)
    return deliver(result, out)


cdef write_linear(
    cnp.ndarray x, Table table, RowLists lists, bias, cnp.ndarray result, int x_bits
):
    """The arrays have the working type and C order. Without `lists`, `result` may be padded.

    With `x_bits` of 0, `x` is never quantised.
    """
    if lists is None and suits_swapping(table, cnp.PyArray_SIZE(x) // table.stored.n_cols):
        return write_swapped(x.reshape(-1, table.stored.n_cols), table, bias, result)
    rows, scores = typed(matrix_view(x)), typed(matrix_view(result))
    biases = typed(flat_view(bias))
    if cnp.PyArray_ITEMSIZE(x) == 8:
        score_table[double](rows, table, lists, biases, scores, x_bits)
    else:
        score_table[float](rows, table, lists, biases, scores, x_bits)


cdef bint suits_swapping(Table table, int64_t n_queries) noexcept:
    """Whether the table has so few wide rows that they would leave most of a vector idle."""
    cdef const StoredTable *rows = &table.stored
    return n_queries >= FEW_QUERIES and rows.n_rows <= min(rows.n_cols // 32, 6) and not (
        is_quantized(rows.dtype.format) or rows.row_chunks
    )


cdef write_swapped(cnp.ndarray x, Table table, bias, result):
    """The table's rows serve as the queries."""
    cdef object scores = empty((table.stored.n_rows, len(x)), x.descr)
    write_linear(converted(table.data, x.descr), describe(x), None, None, scores, 0)
    if bias is not None:
        with np.errstate(all="ignore"):
            scores += bias[:, None]
    for row in range(len(scores)):  # NumPy transposes several times more slowly.
        result[..., row] = scores[row].reshape(leading_shape(result))


cdef int score_table(
    const real[:, ::1] x, Table table, RowLists lists, const real[::1] bias, real[:, :] out,
    int x_bits,
) except -1:
    if lists is not None and suits_short_lists(lists, &table.stored, out):
        return score_short_lists(x, table.stored, lists.ids, bias, out)
    queries = as_rows(&x[0, 0], x.shape[0], x.shape[1])
    source = new_source(table, queries.format, lists)
    cdef Product product = choose_dot_product(source, queries, x_bits)
    cdef WriteScores write = WriteScores.__new__(WriteScores)
    write.out, write.stride, write.itemsize = <char *>&out[0, 0], out.strides[0], sizeof(real)
    write.bias, write.has_own_lists = NULL if bias is None else <char *>&bias[0], source.n_runs > 1
    cdef double work = product.estimate_time()
    cdef Team team = start_team(work, out.shape[0] * out.shape[1])
    # Short tasks even out unequal cores. But with more queries, each task's first block is a stall.
    n_tasks = count_tasks((SHORT_TASKS if x.shape[0] == 1 else 1) * work, team.n_threads)
    split = product.plan_split(n_tasks, team.n_threads)
    cdef Engine engine = new_engine(source.make_tasks(x.shape[0], split), product, write, team)
    cdef int thread
    while engine.resume():
        for thread in prange(team.n_threads, nogil=True, num_threads=team.n_threads):
            engine.work(thread)
    finish_team(team)
    return 0


@cython.final
cdef class WriteScores(Reduction):
    """Has the product write straight into the result, and adds the bias."""

    cdef char *out
    cdef const char *bias  # Or NULL.
    cdef int64_t stride, itemsize
    cdef bint has_own_lists

    cdef void prepare(self, int thread, Scores *scores) noexcept nogil:
        cdef int64_t col = scores.rows.first - self.has_own_lists * scores.task.first_place
        scores.data = self.out + number_at(&scores.queries, 0) * self.stride + col * self.itemsize
        scores.stride = self.stride

    cdef void reduce(self, int thread, const Scores *scores) noexcept nogil:
        for i in range(scores.queries.count if self.bias else 0):
            if self.itemsize == 8:
                add_bias(<double *>scores_of(scores, i), <const double *>self.bias, scores.rows)
            else:
                add_bias(<float *>scores_of(scores, i), <const float *>self.bias, scores.rows)


cdef inline void add_bias(real *scores, const real *bias, Selection rows) noexcept nogil:
    if not rows.ids:
        simd_for(sizeof(real)).add(scores, bias + rows.first, rows.count)
    for i in range(rows.count if rows.ids else 0):
        scores[i] += bias[rows.ids[rows.first + i]]


cdef bint suits_short_lists(RowLists lists, const StoredTable *table, real[:, :] out) noexcept:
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
        check_signals()
        end = min(start + TASKS_BETWEEN_SIGNALS * step, n_queries)
        for first in prange(
            start, end, step, nogil=True, num_threads=team.n_threads, schedule="dynamic"
        ):
            enter_team(&team)
            count = min(step, end - first)
            queries = as_rows(&x[first, 0], count, x.shape[1])
            simd_for(sizeof(real)).score_lists(
                &queries, ids + first * length, length, count * length, &rows, &out[first, 0]
            )
            for i in range(first * length, 0 if bias is None else (first + count) * length):
                scores[i] = scores[i] + bias[ids[i]]
        start = end
    finish_team(team)
    return 0
