from libc.stdint cimport int64_t


cdef struct Lists:  # The arrays of a `RowLists`. `ids` is NULL for none.
    const int64_t *ids
    const int64_t *starts
    const int64_t *numbers
    int64_t n_lists

cdef Lists describe_lists(lists) except *
cdef sort_lists(lists)


cdef inline Lists no_lists() noexcept nogil:
    return Lists(NULL, NULL, NULL, 0)


cdef inline int64_t list_of(const Lists *lists, int64_t query) noexcept nogil:
    return lists.numbers[query] if lists.numbers else query if lists.n_lists > 1 else 0
