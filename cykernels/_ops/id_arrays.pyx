"""Conversions and checks of ids and offsets."""

cimport numpy as cnp
from cpython.long cimport PyLong_AsLongLongAndOverflow, PyLong_CheckExact
from libc.stdint cimport INT64_MAX, int32_t, int64_t

from cykernels._kernels.ids cimport IdRange, id_range, in_range, integer, is_padding
from cykernels._ops.views cimport View, flat_view, typed

import numpy as np

cnp.import_array()


cdef inline bint is_native_signed(cnp.ndarray ids, int itemsize) noexcept:
    return (
        cnp.PyArray_ISSIGNED(ids) and cnp.PyArray_ITEMSIZE(ids) == itemsize
        and cnp.PyArray_ISBEHAVED_RO(ids)
    )


cpdef cnp.ndarray as_int64(cnp.ndarray ids):
    if is_native_signed(ids, 8):
        return ids
    if cnp.PyArray_ISUNSIGNED(ids) and cnp.PyArray_ITEMSIZE(ids) == 8:
        # Wrapping round could make a bad id equal to a negative padding id.
        ids = np.asarray(np.minimum(ids, INT64_MAX))
    return ids.astype(np.int64, "C")


cpdef cnp.ndarray as_int32_or_int64(cnp.ndarray ids):
    return ids if is_native_signed(ids, 4) else as_int64(ids)


cpdef View flat_ids(cnp.ndarray ids):
    return typed(flat_view(as_int32_or_int64(ids)))


cdef int64_t find_bad_id(const integer[:] ids, IdRange valid) noexcept:
    cdef int64_t i
    with nogil:
        for i in range(ids.shape[0]):
            if not in_range(ids[i], valid) and not is_padding(ids[i], valid):
                return i
    return -1


def first_bad_id(cnp.ndarray ids, int64_t bound, padding):
    """The flat position of the first id that is neither in [0, bound) nor padding, or -1."""
    view = flat_ids(ids)
    if view.ctype == "int32_t":
        return find_bad_id[int32_t](view, id_range(bound, padding))
    return find_bad_id[int64_t](view, id_range(bound, padding))


def first_bad_offset(const int64_t[::1] offsets, int64_t total):
    """The position of the first offset that falls or passes `total`, or -1."""
    cdef int64_t i, previous = 0
    for i in range(offsets.shape[0]):
        if not previous <= offsets[i] <= total:
            return i
        previous = offsets[i]
    return -1


def flatten_bags(bags, as_ids):
    """The ids of a sequence of bags, and each bag's start followed by their number.

    `as_ids` makes a checked 1-D int64 array of any bag that is not a list of plain integers.
    """
    cdef int64_t bag_number, count = 0, i
    cdef int overflow = 0
    cdef tuple frozen = tuple([
        tuple(bag) if type(bag) is list or type(bag) is tuple else as_ids(bag) for bag in bags
    ])
    starts = np.empty(len(frozen) + 1, np.int64)
    cdef int64_t[::1] start = starts
    for bag_number, bag in enumerate(frozen):
        start[bag_number] = count
        count += len(bag)
    start[len(frozen)] = count
    ids = np.empty(count, np.int64)
    cdef int64_t[::1] flat = ids
    for bag_number, bag in enumerate(frozen):
        i = start[bag_number]
        if type(bag) is tuple:
            for id in <tuple>bag:
                if not PyLong_CheckExact(id):
                    break
                flat[i] = PyLong_AsLongLongAndOverflow(id, &overflow)
                if overflow:
                    break
                i += 1
        if i < start[bag_number + 1]:
            ids[start[bag_number]:start[bag_number + 1]] = as_ids(bag)
    return ids, starts
