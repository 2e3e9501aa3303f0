"""Turns the arguments that search and range_search share into pieces for the engine."""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int64_t

cimport cykernels._runtime.numpy_api as cnp
from cykernels._inputs.arguments cimport as_number, leading_shape
from cykernels._inputs.operands cimport as_operands, converted
from cykernels._inputs.results cimport result_for
from cykernels._inputs.row_ids cimport RowIds
from cykernels._inputs.tables cimport Table, as_table, describe
from cykernels._inputs.views cimport View, matrix_view, typed
from cykernels._runtime.dispatch cimport simd_for
from cykernels._scoring.codes cimport Codes
from cykernels._scoring.filters cimport as_filters
from cykernels._scoring.metrics cimport new_metric
from cykernels._scoring.products cimport as_rows
from cykernels._scoring.progress cimport as_progress
from cykernels._scoring.sources cimport new_source
from cykernels._shared.tiles cimport dense_rows
from cykernels._simd.api cimport Rows, StoredTable, real

import math

import numpy as np

from cykernels._inputs.arguments import FLOAT32, FLOAT64


cdef Rows rows_of(cnp.ndarray matrix) noexcept:
    """For queries that are C-ordered and of the working type."""
    if matrix.itemsize == 8:
        return as_rows(<const double *>matrix.data, matrix.shape[0], matrix.shape[1])
    return as_rows(<const float *>matrix.data, matrix.shape[0], matrix.shape[1])


cdef Search check_search(op, queries, weight, metric, progress):
    cdef Search search = Search.__new__(Search)
    if type(weight) is IndexedTable:
        index = <IndexedTable>weight
        weight, search.ids, search.codes = index.table, index.ids, index.codes
    if queries is None:  # prepare_queries() replaces this stand-in.
        table = as_table(op, "weight", weight)
        queries, weight = np.broadcast_to(False, (table.stored.n_rows, table.stored.n_cols)), table
        search.is_against_itself, search.codes = True, None
    search.x, search.table, search.dtype = as_operands(op, "queries", queries, "weight", weight)
    search.op, search.leading = op, leading_shape(search.x)
    search.metric, search.progress = new_metric(op, metric), as_progress(op, progress)
    return search


@cython.final
cdef class IndexedTable:
    """With `queries=None`, it must have no removed rows."""

    def __init__(self, Table table, RowIds ids, Codes codes):
        self.table, self.ids, self.codes = table, ids, codes


@cython.final
@cython.no_gc
cdef class Search:
    cdef add_filters(self, mask, candidates, exclude):
        self.filters = as_filters(
            self.op, mask, candidates, exclude, self.leading, self.table, self.dtype.itemsize,
            self.codes is not None, self.ids,
        )
        self.filters.excludes_own_row = self.is_against_itself

    cdef double least_score(self, threshold) except? -1:
        """The least score whose value passes, as NumPy compares it with the threshold."""
        number = as_number(self.op, "threshold", threshold)
        if number != number:
            raise ValueError(f"{self.op}: threshold is nan; it must be a number")
        number = -number if self.metric.is_distance else number
        with np.errstate(all="ignore"):
            least = (<object>self.dtype).type(number)
            # NumPy rounds a Python number to the values' dtype, but not one of its own.
            if isinstance(threshold, np.generic | np.ndarray) and float(least) < number:
                least = np.nextafter(least, np.inf)
        return least

    cdef bint has_no_rows(self) noexcept:
        """Whether the table is empty, or every list of rows is."""
        if self.filters.listed is not None:
            return not self.filters.listed.n_ids()
        return not self.table.stored.n_rows

    cdef bint is_symmetric(self) noexcept:
        """Whether place q holds query q, so that each pair needs scoring only once."""
        return self.is_against_itself and self.metric.source.is_in_order

    cdef View prepare_queries(self):
        """The queries as a matrix of the working type."""
        cdef cnp.ndarray x = self.x
        if self.is_against_itself:
            x = converted(all_rows(self.op, self.table, self.dtype), self.dtype)
            self.table = describe(x)  # It gives the same values, and needs no decoding.
        elif self.metric.ignores_lengths and x.itemsize > self.dtype.itemsize:
            x = within_float32(self.op, x)
        self.x = converted(x, self.dtype)
        return typed(matrix_view(self.x))

    cdef View keep_queries(self, cnp.ndarray numbers):
        """Only some of the prepared queries, for a search without lists. The caller keeps them."""
        self.filters.query_numbers = <int64_t *>numbers.data
        self.is_against_itself = False
        return typed(matrix_view(self.x.reshape(-1, self.table.stored.n_cols)[numbers]))

    cdef bind_metric(self, Rows queries):
        self.metric.bind(new_source(self.table, queries.format, self.filters.listed), queries)

    cdef finish(self, cnp.ndarray rows):
        """`rows` are those of the result, in whose place an index gives its ids."""
        if self.ids is not None:
            self.ids.replace_rows_by_ids(rows)
        if self.progress is not None:
            self.progress.report(math.prod(self.leading))


cdef cnp.ndarray all_rows(op, Table table, cnp.dtype dtype):
    """The table's own array if that holds all its values as they are, or else a decoded copy."""
    if table.dtype is table.data.descr and not table.stored.row_chunks:
        return table.data
    rows = result_for(op, None, (table.stored.n_rows, table.stored.n_cols), dtype)
    if dtype is FLOAT64:
        decode[double](table.stored, typed(matrix_view(rows)))
    else:
        decode[float](table.stored, typed(matrix_view(rows)))
    return rows


cdef int decode(StoredTable table, real[:, ::1] out) except -1:
    cdef int64_t row
    for row in range(out.shape[0]):
        simd_for(sizeof(real)).decode_rows(
            &table, &row, NULL, 0, dense_rows(&out[row, 0], 1, out.shape[1])
        )
        PyErr_CheckSignals()
    return 0


cdef within_float32(op, x):
    """Float64 queries. The very long and short ones get a power of two, to keep their direction."""
    if x.dtype.kind != "f":
        return x
    scaled = result_for(op, None, x.shape, FLOAT32)
    with np.errstate(all="ignore"):
        exponents = np.frexp(np.maximum(x.max(-1, keepdims=True), -x.min(-1, keepdims=True)))[1]
        np.ldexp(x, np.where(abs(exponents) > 40, -exponents, 0), out=scaled)
    return scaled
