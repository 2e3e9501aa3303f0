"""A search's mask of rows, for all queries or for each."""

from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memset

cimport cykernels._runtime.numpy_api as cnp
from cykernels._inputs.arguments cimport as_array, leading_shape, require_broadcast
from cykernels._inputs.id_ranges cimport read_once
from cykernels._inputs.results cimport result_for
from cykernels._inputs.row_lists cimport RowLists, new_lists, without_repeats
from cykernels._runtime.dispatch cimport copy, simd_for
from cykernels._simd.api cimport Strided

import numpy as np

from cykernels._inputs.arguments import INT64

cdef enum:  # How many of the mask's entries are taken at a time.
    COUNTED_SLICE = 1 << 18
    LISTED_SLICE = 2048


cdef as_mask(op, value, tuple leading, n_rows):
    """The mask with an entry for each row, or None if there is no row or no query."""
    cdef object mask = as_array(op, "mask", value)
    if mask.dtype.kind != "b":
        raise TypeError(f"{op}: mask has dtype {mask.dtype}; it must have dtype bool")
    require_broadcast(op, "mask", mask.shape, leading + (n_rows,))
    if not n_rows or 0 in leading:
        return None
    if not mask.ndim or mask.shape[mask.ndim - 1] != n_rows:
        mask = np.broadcast_to(mask, leading_shape(mask) + (n_rows,))
    return without_repeats(mask)


cdef cnp.ndarray mask_offsets(mask, tuple leading):
    """How many bytes after the first query's mask each query's starts."""
    offsets = np.zeros(leading, INT64)
    for axis in range(mask.ndim - 1):
        steps = np.arange(mask.shape[axis]) * mask.strides[axis]
        offsets += steps.reshape((-1,) + (1,) * (mask.ndim - 2 - axis))
    return offsets


cdef RowLists lists_from_mask(op, cnp.ndarray mask, tuple leading, double max_share):
    """The rows that the mask keeps, or None if that is over `max_share` of them."""
    cdef int64_t n_rows = mask.shape[mask.ndim - 1], stride = mask.strides[mask.ndim - 1]
    cdef int64_t n_kept = count_kept(mask, max_share * mask.size), count = 0, i, row, n
    if n_kept < 0:
        return None
    cdef cnp.ndarray offsets = mask_offsets(mask, leading_shape(mask))
    cdef cnp.ndarray ids = result_for(op, None, (n_kept + LISTED_SLICE + 4,), INT64)
    cdef cnp.ndarray starts = result_for(op, None, (offsets.size + 1,), INT64)
    cdef char gathered[LISTED_SLICE]
    cdef char *entries
    for i in range(offsets.size):
        (<int64_t *>starts.data)[i], row = count, 0
        while row < n_rows:
            n = min(n_rows - row, <int64_t>LISTED_SLICE)
            entries = mask.data + (<int64_t *>offsets.data)[i] + row * stride
            if stride != 1:
                copy(Strided(&gathered[0], 0, 1), Strided(entries, 0, stride), 1, n, 1, False)
                entries = gathered
            count += simd_for(4).list_nonzero(entries, n, row, <int64_t *>ids.data + count)
            if count > n_kept:
                raise ValueError(f"{op}: mask changed during the call")
            row += n
            PyErr_CheckSignals()
    starts[offsets.size] = count
    return new_lists(ids, starts, leading_shape(mask), leading)


cdef mask_from_lists(op, RowLists lists, int64_t n_rows, bint keeps, other):
    """A mask that keeps just the listed rows or drops them, and drops what `other` does."""
    # Each list has one more place, for the id -1.
    cdef cnp.ndarray places = result_for(op, None, lists.shape + (n_rows + 1,), np.dtype(bool))
    cdef char *row = places.data
    cdef const int64_t *ids = lists.ids
    cdef uint64_t place
    cdef bint failed = False
    cdef int64_t i, j
    with nogil:  # Checking the ids here saves a copy of them, which may outlast the search.
        memset(row, not keeps, lists.n_lists * (n_rows + 1))
        for i in range(lists.n_lists):
            for j in range(lists.starts[i], lists.starts[i + 1]):
                place = <uint64_t>read_once(ids + j) + 1
                if place > <uint64_t>n_rows:
                    failed = True
                else:
                    row[place] = keeps
            row += n_rows + 1
    if failed:
        lists.check_ids(op, n_rows, -1)
        raise IndexError(f"{op}: a list of rows changed during the call, and left their range")
    mask = places[..., 1:]
    return mask if other is None else np.logical_and(mask, other.reshape(n_rows), out=mask)


cdef int64_t count_kept(mask, double limit) except -2:
    """Returns -1 as soon as the count is over the limit."""
    cdef int64_t count = 0
    mask = mask.squeeze() if mask.size > 1 else mask
    step = max(COUNTED_SLICE * len(mask) // mask.size, 1)
    for start in range(0, len(mask), step):
        count += np.count_nonzero(mask[start:start + step])
        if count > limit:
            return -1
        PyErr_CheckSignals()
    return count
