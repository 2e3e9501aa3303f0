"""Checks of ids and offsets, and the reading of lists of them."""

cimport numpy as cnp
from cpython.long cimport PyLong_AsLongLongAndOverflow, PyLong_CheckExact
from libc.stdint cimport int64_t

from cykernels._kernels.matrix cimport Matrix, flat
from cykernels._simd.api cimport CK_ID_BATCH

import numpy as np

cnp.import_array()


def first_bad_id(cnp.ndarray ids, int64_t bound, padding):
    """The flat position of the first id that is neither in [0, bound) nor padding, or -1."""
    cdef Matrix source = flat(ids)
    cdef IdRule rule = id_rule(bound, padding)
    cdef int64_t buffer[2 * CK_ID_BATCH]
    cdef int64_t first = 0, count, i, found = -1
    cdef const int64_t *batch
    with nogil:
        while first < source.minor.size and found < 0:
            count = min(<int64_t>CK_ID_BATCH, source.minor.size - first)
            batch = read_ids(source, first, count, <char *>buffer)
            for i in range(count):
                if not in_range(&rule, batch[i]) and not is_padding(&rule, batch[i]):
                    found = first + i
                    break
            first += count
    return found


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
    cdef int64_t[::1] flat_ids = ids
    for bag_number, bag in enumerate(frozen):
        i = start[bag_number]
        if type(bag) is tuple:
            for id in <tuple>bag:
                if not PyLong_CheckExact(id):
                    break
                flat_ids[i] = PyLong_AsLongLongAndOverflow(id, &overflow)
                if overflow:
                    break
                i += 1
        if i < start[bag_number + 1]:
            ids[start[bag_number]:start[bag_number + 1]] = as_ids(bag)
    return ids, starts
