"""The arguments that search and range_search share: queries, a metric, filters and progress.

Filters act in one of two ways. The rows that `candidates` or a selective mask keeps are listed, and
no other row is read. Any other filter is only tested on the few rows whose scores are good enough.
"""

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int64_t

from cykernels._inputs.arguments cimport as_choice, leading_shape
from cykernels._inputs.masks cimport as_mask, lists_from_mask, mask_offsets
from cykernels._inputs.operands cimport as_operands, converted
from cykernels._inputs.results cimport result_for
from cykernels._inputs.tables cimport Table, as_table, describe, row_bytes_of
from cykernels._inputs.views cimport View, matrix_view, typed
from cykernels._runtime.dispatch cimport simd_for
from cykernels._runtime.system cimport now
from cykernels._shared.lists cimport describe_lists, sort_lists
from cykernels._shared.scoring cimport (
    COSINE, UNIT_COSINE, Metric, Scoring, count_finished, listed_row_time, product_time, row_time,
)
from cykernels._shared.tiles cimport dense_rows
from cykernels._simd.api cimport StoredTable, real

import math

import numpy as np

from cykernels._inputs.arguments import FLOAT32, FLOAT64
from cykernels._inputs.row_lists import as_row_lists

cnp.import_array()

METRICS = ("dot", "cosine", "euclidean")  # In the order of `Metric`.


cdef Search check_search(op, queries, weight, metric, progress):
    cdef Search search = Search.__new__(Search)
    if type(weight) is IndexedTable:
        if queries is not None:  # Or else the table is replaced by a copy.
            search.rounded = (<IndexedTable>weight).rounded
        weight = (<IndexedTable>weight).weight
    if queries is None:  # prepare_queries() replaces this stand-in.
        table = as_table(op, "weight", weight)
        queries, weight = np.broadcast_to(False, (table.stored.n_rows, table.stored.n_cols)), table
        search.filters.against_itself = True
    search.x, search.table, search.dtype = as_operands(op, "queries", queries, "weight", weight)
    search.op, search.leading = op, leading_shape(search.x)
    search.metric = <Metric>as_choice(op, "metric", metric, METRICS)
    if progress is not None:
        if not callable(progress):
            raise TypeError(f"{op}: progress is {progress!r}; it must be a function of a count")
        search.reported_at = now()
    search.progress = progress
    return search


@cython.final
cdef class IndexedTable:
    pass


@cython.final
@cython.no_gc
cdef class Search:
    cdef add_filters(self, mask, candidates, exclude):
        if mask is None and candidates is None and exclude is None:
            return
        n_rows, offsets = self.table.stored.n_rows, None
        listed = as_sorted_lists(self, "candidates", candidates)
        excluded = as_sorted_lists(self, "exclude", exclude)
        if mask is not None:
            mask = as_mask(self.op, mask, self.leading, n_rows)
        if mask is not None and listed is None and mask.strides[mask.ndim - 1]:
            max_share = max_listed_share(self, mask.size > n_rows)
            listed = lists_from_mask(self.op, mask, self.leading, max_share)
            mask = mask if listed is None else None
        if mask is not None:
            self.filters.mask = cnp.PyArray_BYTES(mask)
            self.filters.mask_stride = mask.strides[mask.ndim - 1]
            if mask.size > n_rows:
                offsets = mask_offsets(mask, self.leading)
                self.filters.mask_offsets = <int64_t *>cnp.PyArray_DATA(offsets)
        self.listed, self.filters.excluded = describe_lists(listed), describe_lists(excluded)
        self.owners = listed, excluded, mask, offsets

    cdef bint has_no_rows(self) noexcept:
        """Whether the table is empty, or every list of rows is."""
        if self.listed.ids:
            return not self.listed.starts[self.listed.n_lists]
        return not self.table.stored.n_rows

    cdef View prepare_queries(self):
        """The queries as a matrix of the working type. For the cosine, they have length 1."""
        cdef cnp.ndarray x = self.x
        cdef bint wide = self.dtype is FLOAT64
        if self.filters.against_itself:
            x = all_rows(self.op, self.table, self.dtype)
        elif self.metric == COSINE and x.itemsize > self.dtype.itemsize and x.dtype.kind == "f":
            x = near_length_one(self.op, x)
        x = converted(x, self.dtype)
        if self.metric == COSINE:
            is_own = x is not self.x and x is not self.table.data
            unit = x if is_own else result_for(self.op, None, (<object>x).shape, self.dtype)
            if wide:
                normalize[double](typed(matrix_view(x)), typed(matrix_view(unit)))
            else:
                normalize[float](typed(matrix_view(x)), typed(matrix_view(unit)))
            x = unit
        if self.filters.against_itself:
            # With the same numbers on both sides, a pair's value is the same in both directions.
            self.table = describe(x)
            self.metric = UNIT_COSINE if self.metric == COSINE else self.metric
        return typed(matrix_view(x))

    cdef report_progress(self, const Scoring *plan):
        if self.progress is not None and 2 * (now() - self.reported_at) >= plan.time_slice:
            count = min(count_finished(plan), plan.end_query) - self.n_reported
            self.n_reported, self.reported_at = self.n_reported + count, now()
            self.progress(count)

    cdef report_end(self):
        if self.progress is not None:
            self.progress(math.prod(self.leading) - self.n_reported)


cdef as_sorted_lists(Search search, name, value):
    if value is None:
        return None
    lists = as_row_lists(search.op, name, value, search.leading, search.table.stored.n_rows)
    sort_lists(lists)
    return lists


cdef double max_listed_share(Search search, bint for_each_query) except -1:
    """Up to which share of the rows it is quicker to list those that a mask keeps."""
    cdef const StoredTable *table = &search.table.stored
    cdef double n_queries = math.prod(search.leading)
    cdef double product = product_time(table.n_cols, search.dtype.itemsize)
    cdef int64_t row_bytes = row_bytes_of(table)
    cdef double scanned = row_time(row_bytes, False) + n_queries * product
    if for_each_query:  # Up to an eighth, the lists are no larger than the mask.
        return min(scanned / (n_queries * (2 * row_time(row_bytes, False) + product + 16)), 0.125)
    if search.rounded.screen:
        scanned /= 3
    return 0.9 * scanned / (listed_row_time(table) + n_queries * product)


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


cdef near_length_one(op, x):
    """Float64 queries times powers of two, so that float32 keeps their direction."""
    scaled = result_for(op, None, x.shape, FLOAT32)
    with np.errstate(all="ignore"):
        largest = np.maximum(x.max(-1, keepdims=True), -x.min(-1, keepdims=True))
        np.ldexp(x, -np.frexp(largest)[1], out=scaled)
    return scaled


cdef int normalize(const real[:, ::1] x, real[:, ::1] unit) except -1:
    for i in range(x.shape[0]):
        simd_for(sizeof(real)).normalize(&x[i, 0], x.shape[1], &unit[i, 0])
        PyErr_CheckSignals()
    return 0
