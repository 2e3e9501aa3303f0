"""A search's `mask`, `candidates` and `exclude`.

If they keep few rows, those are listed, and no other row is read. Otherwise all rows are read, and
only the few whose scores are good enough are tested. Which way the caller wrote them is immaterial.
"""

cimport cython
from libc.stdint cimport int64_t

cimport cykernels._runtime.numpy_api as cnp
from cykernels._inputs.masks cimport as_mask, lists_from_mask, mask_from_lists, mask_offsets
from cykernels._inputs.row_ids cimport RowIds
from cykernels._inputs.row_lists cimport RowLists, as_row_lists
from cykernels._inputs.tables cimport Table, row_bytes_of
from cykernels._runtime.limits cimport limits
from cykernels._scoring.products cimport product_time
from cykernels._scoring.sources cimport listed_row_time, run_row_time
from cykernels._shared.list_sorting cimport sort_lists
from cykernels._simd.api cimport Filter


cdef Filters as_filters(
    op, any_mask, candidates, exclude, tuple leading, Table table, int64_t itemsize, bint has_codes,
    RowIds ids,
):
    """`leading` is the queries' shape without its last axis. `ids` are an index's, or None."""
    cdef Filters filters = Filters.__new__(Filters)
    if ids is not None:
        filters.removed_at, filters.n_removed = ids.removals(), ids.n_removed
    if any_mask is None and candidates is None and exclude is None:
        return filters
    cdef int64_t n_rows = table.stored.n_rows
    cdef double n_queries = 1
    for size in leading:
        n_queries *= size
    cdef RowLists listed = as_lists(op, "candidates", candidates, leading, n_rows, ids)
    cdef RowLists excluded = as_lists(op, "exclude", exclude, leading, n_rows, ids)
    mask = None if any_mask is None else as_mask(op, any_mask, leading, n_rows - filters.n_removed)
    if mask is not None and filters.n_removed:
        mask = ids.spread_mask(mask)

    if listed is not None and is_long(
        listed, n_rows * max_listed_share(table, n_queries, listed.n_lists, itemsize, has_codes)
    ) and fits(listed, mask):
        mask, listed = mask_from_lists(op, listed, n_rows, True, mask), None
    elif listed is not None:
        listed.check_ids(op, n_rows, -1)
        sort_lists(listed)
    elif mask is not None and mask.strides[mask.ndim - 1]:
        share = max_listed_share(table, n_queries, mask.size // n_rows, itemsize, has_codes)
        listed = lists_from_mask(op, mask, leading, share)
        mask = mask if listed is None else None
    if excluded is not None and is_long(excluded, n_rows / 8.0) and fits(excluded, mask):
        mask, excluded = mask_from_lists(op, excluded, n_rows, False, mask), None
    elif excluded is not None:
        excluded.check_ids(op, n_rows, -1)
        sort_lists(excluded)

    filters.listed, filters.excluded = listed, excluded
    if mask is not None:
        filters.mask_array, filters.mask = mask, cnp.PyArray_BYTES(mask)
        filters.mask_stride = mask.strides[mask.ndim - 1]
        if mask.size > n_rows:
            filters.offset_array = mask_offsets(mask, leading)
            filters.mask_offsets = <int64_t *>cnp.PyArray_DATA(filters.offset_array)
    return filters


cdef RowLists as_lists(op, name, value, tuple leading, int64_t n_rows, RowIds ids):
    cdef RowLists lists = as_row_lists(op, name, value, leading, n_rows if ids is None else None)
    if lists is not None and ids is not None:
        lists.replace_ids_by_rows(ids)
    return lists


cdef bint is_long(RowLists lists, double length) noexcept:
    return lists.n_ids() >= max(lists.n_lists * length, limits.min_masked_ids)


cdef bint fits(RowLists lists, mask) except -1:
    """Whether the mask is one for all queries, so that it can be joined with each list."""
    return lists.n_lists and (mask is None or mask.size == mask.shape[mask.ndim - 1])


cdef double max_listed_share(
    Table table, double n_queries, int64_t n_lists, int64_t itemsize, bint has_codes
) noexcept:
    """Up to which share of the rows it is quicker to read only those that are kept."""
    cdef double product = product_time(table.stored.n_cols, itemsize)
    cdef double reading = run_row_time(row_bytes_of(&table.stored))
    cdef double scanned = reading + n_queries * product
    if n_lists > 1:  # Up to an eighth, the lists are no larger than the mask.
        return min(scanned / (n_queries * (2 * reading + product + 16)), 0.125)
    if has_codes:
        scanned /= 3
    return 0.9 * scanned / (listed_row_time(&table.stored) + n_queries * product)


@cython.final
@cython.no_gc
@cython.freelist(2)
cdef class Filters:
    cdef const Filter *filter_of(self, int64_t query, Filter *filter) noexcept nogil:
        """Fill in a query's filter. Returns it, or NULL if it allows every row."""
        if not self.tests_rows():
            return NULL
        filter[0] = Filter(
            self.mask, self.mask_stride, NULL, 0, -1, self.removed_at, self.n_removed
        )
        if self.query_numbers:
            query = self.query_numbers[query]
        if self.excludes_own_row:
            filter.own_row = query
        if self.mask_offsets:
            filter.mask += self.mask_offsets[query]
        if self.excluded is not None:
            start = self.excluded.starts + self.excluded.list_of(query)
            filter.excluded, filter.n_excluded = self.excluded.ids + start[0], start[1] - start[0]
        return filter
