"""Lists of a table's rows, one for each query: linear's ids, and a search's filters.

`leading` is the queries' shape without its last axis.
"""

cimport cython
cimport numpy as cnp
from libc.stdint cimport int64_t

from cykernels._inputs.arguments cimport leading_shape, require_broadcast, shape_of
from cykernels._inputs.id_arrays cimport as_ids, as_int64
from cykernels._inputs.tables cimport holds_numbers
from cykernels._runtime.arrays cimport copy_as, empty

import math

import numpy as np

from cykernels._inputs.arguments import INT64
from cykernels._inputs.bags import joined, ragged_bags
from cykernels._inputs.id_arrays import first_bad_id
from cykernels._inputs.ids import bad_id_error, place_name

cnp.import_array()


@cython.final
@cython.no_gc
cdef class RowLists:
    cdef int64_t longest(self) noexcept:
        cdef int64_t length = 0, i
        for i in range(self.n_lists):
            length = max(length, self.starts[i + 1] - self.starts[i])
        return length


cdef RowLists new_lists(cnp.ndarray ids, cnp.ndarray starts, tuple shape, tuple leading):
    cdef RowLists lists = RowLists.__new__(RowLists)
    lists.id_array, lists.start_array, lists.shape = ids, starts, shape
    lists.ids, lists.starts = <int64_t *>ids.data, <int64_t *>starts.data
    lists.n_lists = starts.shape[0] - 1
    if lists.n_lists != 1 and lists.n_lists != math.prod(leading):
        numbers = np.arange(lists.n_lists).reshape(shape)
        lists.number_array = np.broadcast_to(numbers, leading).ravel()
        lists.numbers = <int64_t *>lists.number_array.data
    return lists


cdef RowLists lists_from_array(op, name, cnp.ndarray ids, tuple leading, int64_t n_rows, skipped):
    """`ids` has the shape (..., N), and its other axes broadcast to `leading`."""
    if not ids.ndim:
        raise ValueError(f"{op}: {name} has shape (); it must have an axis that lists rows")
    cdef int64_t length = ids.shape[ids.ndim - 1], n_lists = 1, i
    require_broadcast(op, name, shape_of(ids), leading + (length,))
    ids = without_repeats(ids)
    copy = copy_as(as_int64(ids), INT64)
    if (position := first_bad_id(copy, n_rows, skipped)) >= 0:
        place = place_name(name, position, shape_of(ids))
        raise bad_id_error(op, place, (<object>ids).flat[position], n_rows)
    for i in range(ids.ndim - 1):
        n_lists *= ids.shape[i]
    cdef cnp.ndarray starts = empty((n_lists + 1,), INT64)
    for i in range(n_lists + 1):
        (<int64_t *>starts.data)[i] = i * length
    return new_lists(copy, starts, leading_shape(ids), leading)


cdef RowLists as_row_lists(op, name, value, tuple leading, int64_t n_rows):
    """From an array, or from bags of any lengths, or None from None. The ids may include -1."""
    if value is None:
        return None
    is_array = holds_numbers(value) or is_flat_or_deep_list(value)
    parts = None if is_array else ragged_bags(op, name, value, n_rows)
    if parts is None:
        return lists_from_array(op, name, as_ids(op, name, value), leading, n_rows, -1)
    bags = joined(parts)
    shape = leading if bags.number == math.prod(leading) else (bags.number,)
    if shape not in (leading, (1,), leading[len(leading) - 1:]):
        raise ValueError(
            f"{op}: {name} has {bags.number} lists; it must have one for each of the "
            f"{math.prod(leading)} queries, or be one flat list"
        )
    copy = copy_as(as_int64(bags.ids), INT64)
    if (position := first_bad_id(copy, n_rows, -1)) >= 0:
        raise bad_id_error(op, bags.place(position), bags.ids.flat[position], n_rows)
    shape = () if bags.number == 1 else shape
    return new_lists(copy, copy_as(bags.all_starts(), INT64), shape, leading)


cdef cnp.ndarray without_repeats(cnp.ndarray array):
    """The array with length 1 along each axis, except the last, that is only broadcast."""
    for axis in range(array.ndim - 1):
        if not array.strides[axis]:
            array = array[(slice(None),) * axis + (slice(1),)]
    return array


cdef bint is_flat_or_deep_list(value) except -1:
    """Whether `value` is an empty list or lists nested three deep, which only an array can be."""
    return isinstance(value, (list, tuple)) and (not value or np.ndim(value[0]) > 1)
