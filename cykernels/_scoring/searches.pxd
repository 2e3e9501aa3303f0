cimport cython

cimport cykernels._runtime.numpy_api as cnp
from cykernels._inputs.row_ids cimport RowIds
from cykernels._inputs.tables cimport Table
from cykernels._inputs.views cimport View
from cykernels._scoring.codes cimport Codes
from cykernels._scoring.filters cimport Filters
from cykernels._scoring.metrics cimport Metric
from cykernels._scoring.progress cimport Progress
from cykernels._simd.api cimport Rows


@cython.final
cdef class IndexedTable:  # What a SearchIndex passes for a table.
    cdef Table table
    cdef RowIds ids
    cdef Codes codes  # Or None.


@cython.final
@cython.no_gc
cdef class Search:
    cdef object op
    cdef cnp.ndarray x
    cdef tuple leading  # The queries' shape without its last axis.
    cdef bint is_against_itself
    cdef Table table
    cdef cnp.dtype dtype  # To compute in.
    cdef Metric metric
    cdef RowIds ids  # Or None.
    cdef Codes codes  # Or None.
    cdef Filters filters
    cdef Progress progress  # Or None.

    cdef add_filters(self, mask, candidates, exclude)
    cdef double least_score(self, threshold) except? -1
    cdef bint has_no_rows(self) noexcept
    cdef bint is_symmetric(self) noexcept
    cdef View prepare_queries(self)
    cdef View keep_queries(self, cnp.ndarray numbers)
    cdef bind_metric(self, Rows queries)
    cdef finish(self, cnp.ndarray rows)


cdef Rows rows_of(cnp.ndarray matrix) noexcept
cdef Search check_search(op, queries, weight, metric, progress)
