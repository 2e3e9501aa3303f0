"""Lists of a table's rows, one for each query: linear's ids, and a search's filters.

`leading` is the queries' shape without its last axis.
"""

cimport cython
from libc.stdint cimport int64_t

cimport cykernels._runtime.numpy_api as cnp
from cykernels._inputs.arguments cimport leading_shape, require_broadcast, shape_of
from cykernels._inputs.id_arrays cimport as_ids, as_int64
from cykernels._inputs.row_ids cimport RowIds
from cykernels._inputs.tables cimport holds_numbers
from cykernels._runtime.arrays cimport copy_as, empty

import math
from collections.abc import Set

import numpy as np

from cykernels._inputs.arguments import INT64
from cykernels._inputs.bags import joined, ragged_bags
from cykernels._inputs.id_arrays import first_bad_id
from cykernels._inputs.ids import bad_id_error, place_name


@cython.final
@cython.no_gc
cdef class RowLists:
    cdef int64_t longest(self) noexcept:
        cdef int64_t length = 0, i
        for i in range(self.n_lists):
            length = max(length, self.starts[i + 1] - self.starts[i])
        return length

    cdef check_ids(self, op, int64_t n_rows, skipped):
        """It keeps a copy, so that no other thread can change what has been checked."""
        self.id_array = copy_as(self.id_array, INT64)
        self.ids = <int64_t *>self.id_array.data
        if (position := first_bad_id(self.id_array, n_rows, skipped)) < 0:
            return
        if cnp.PyArray_Check(self.given):
            place, ids = place_name(self.name, position, self.given.shape), self.given
        else:
            place, ids = self.given.place(position), self.given.ids
        raise bad_id_error(op, place, ids.flat[position], n_rows)

    cdef replace_ids_by_rows(self, RowIds ids):
        """For lists of an index's ids. One that it does not hold becomes -1."""
        # These are as the caller has them, where `id_array` has clipped a large uint64.
        given = self.given if cnp.PyArray_Check(self.given) else self.given.ids
        self.id_array = ids.find_rows(given)
        self.ids = <int64_t *>self.id_array.data


cdef RowLists new_lists(cnp.ndarray ids, cnp.ndarray starts, tuple shape, tuple leading):
    cdef RowLists lists = RowLists.__new__(RowLists)
    ids = ids if cnp.PyArray_IS_C_CONTIGUOUS(ids) else copy_as(ids, INT64)
    lists.id_array, lists.start_array, lists.shape = ids, starts, shape
    lists.ids, lists.starts = <int64_t *>ids.data, <int64_t *>starts.data
    lists.n_lists = starts.shape[0] - 1
    if lists.n_lists != 1 and lists.n_lists != math.prod(leading):
        numbers = np.arange(lists.n_lists).reshape(shape)
        lists.number_array = np.broadcast_to(numbers, leading).ravel()
        lists.numbers = <int64_t *>lists.number_array.data
    return lists


cdef RowLists lists_from_array(op, name, cnp.ndarray ids, tuple leading):
    """`ids` has the shape (..., N), and its other axes broadcast to `leading`."""
    if not ids.ndim:
        raise ValueError(f"{op}: {name} has shape (); it must have an axis that lists rows")
    cdef int64_t length = ids.shape[ids.ndim - 1], n_lists = 1, i
    require_broadcast(op, name, shape_of(ids), leading + (length,))
    ids = without_repeats(ids)
    for i in range(ids.ndim - 1):
        n_lists *= ids.shape[i]
    cdef cnp.ndarray starts = empty((n_lists + 1,), INT64)
    for i in range(n_lists + 1):
        (<int64_t *>starts.data)[i] = i * length
    lists = new_lists(as_int64(ids), starts, leading_shape(ids), leading)
    lists.name, lists.given = name, ids
    return lists


cdef RowLists as_row_lists(op, name, value, tuple leading, n_rows):
    """From an array, or from bags of any lengths, or None from None. The ids may include -1."""
    if value is None:
        return None
    if not cnp.PyArray_Check(value) and isinstance(value, Set):
        value = list(value)
    is_array = holds_numbers(value) or is_flat_or_deep_list(value)
    parts = None if is_array else ragged_bags(op, name, value, n_rows)
    if parts is None:
        return lists_from_array(op, name, as_ids(op, name, value), leading)
    bags = joined(parts)
    shape = leading if bags.number == math.prod(leading) else (bags.number,)
    if shape not in (leading, (1,), leading[len(leading) - 1:]):
        raise ValueError(
            f"{op}: {name} has {bags.number} lists; it must have one for each of the "
            f"{math.prod(leading)} queries, or be one flat list"
        )
    shape = () if bags.number == 1 else shape
    lists = new_lists(as_int64(bags.ids), copy_as(bags.all_starts(), INT64), shape, leading)
    lists.given = bags
    return lists


cdef cnp.ndarray without_repeats(cnp.ndarray array):
    """The array with length 1 along each axis, except the last, that is only broadcast."""
    for axis in range(array.ndim - 1):
        if not array.strides[axis]:
            array = array[(slice(None),) * axis + (slice(1),)]
    return array


cdef bint is_flat_or_deep_list(value) except -1:
    """Whether `value` is an empty list or lists nested three deep, which only an array can be."""
    return isinstance(value, (list, tuple)) and (not value or np.ndim(value[0]) > 1)
