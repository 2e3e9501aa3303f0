cimport cython
cimport numpy as cnp
from libc.stdint cimport int64_t

from cykernels._inputs.tables cimport Table
from cykernels._inputs.views cimport View
from cykernels._shared.lists cimport Lists, list_of
from cykernels._shared.scoring cimport Metric, Scoring
from cykernels._shared.screening cimport RoundedTable
from cykernels._simd.api cimport Filter


cdef struct Filters:  # Those that are tested on a row once its score is good enough.
    const char *mask  # The first query's, or NULL.
    const int64_t *mask_offsets  # How many bytes later each query's starts. NULL if none does.
    int64_t mask_stride
    Lists excluded
    bint against_itself  # Query q is row q.


@cython.final
cdef class IndexedTable:  # What a SearchIndex passes for a table.
    cdef object weight, owners
    cdef RoundedTable rounded


@cython.final
@cython.no_gc
cdef class Search:
    cdef object op, progress
    cdef cnp.ndarray x
    cdef Table table
    cdef RoundedTable rounded
    cdef cnp.dtype dtype  # To compute in.
    cdef tuple leading  # The queries' shape without its last axis.
    cdef Metric metric
    cdef Lists listed  # The only rows that are scored.
    cdef Filters filters
    cdef tuple owners  # Of the memory that those two point to.
    cdef int64_t n_reported, reported_at

    cdef add_filters(self, mask, candidates, exclude)
    cdef bint has_no_rows(self) noexcept
    cdef View prepare_queries(self)
    cdef report_progress(self, const Scoring *plan)
    cdef report_end(self)


cdef Search check_search(op, queries, weight, metric, progress)


cdef inline const Filter *filter_of(
    const Filters *filters, int64_t query, Filter *filter
) noexcept nogil:
    """Fill in a query's filter. Returns it, or NULL if it allows every row."""
    cdef const Lists *excluded = &filters.excluded
    if not (filters.mask or excluded.ids or filters.against_itself):
        return NULL
    filter[0] = Filter(
        filters.mask, filters.mask_stride, NULL, 0, query if filters.against_itself else -1
    )
    if filters.mask_offsets:
        filter.mask += filters.mask_offsets[query]
    if excluded.ids:
        start = excluded.starts + list_of(excluded, query)
        filter.excluded, filter.n_excluded = excluded.ids + start[0], start[1] - start[0]
    return filter
