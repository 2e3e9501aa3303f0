"""The checks of index_sample, and the call of its kernel."""

cimport numpy as cnp
from libc.stdint cimport uint64_t

from cykernels._ops.arguments cimport as_array, as_axis, movable, shape_of
from cykernels._ops.id_arrays cimport as_int32_or_int64
from cykernels._ops.results cimport deliver, result_avoiding
from cykernels._ops.views cimport View, choose_item, row_views, typed

import numpy as np

from .._kernels.index_sample import index_sample
from .ids import as_ids, check_ids, report_bad_id

cnp.import_array()


cdef bint fill_with_picks(
    cnp.ndarray x, cnp.ndarray index, int axis, cnp.ndarray result
) except -1:
    """Fill `result`, which is not empty. Returns whether an index was bad."""
    cdef View picks, items, out
    index = as_int32_or_int64(index)
    if cnp.PyArray_SIZE(index) < cnp.PyArray_SIZE(result):  # row_views() stretches the others.
        index = np.broadcast_to(index, shape_of(result))
    for picks, items, out in row_views((index, x, result), (), (<uint64_t>1) << axis):
        if index_sample[f"{choose_item(items, out)}|{typed(picks).ctype}"](items, picks, out):
            return True
    return False


cdef tuple picked_shape(op, cnp.ndarray x, cnp.ndarray index, int axis):
    """The shape of `index`, broadcast with that of `x` in every dimension but `axis`."""
    shape = shape_of(index)
    for other in range(x.ndim):
        if index.ndim == x.ndim and (other == axis or x.shape[other] in (1, index.shape[other])):
            continue
        if index.ndim != x.ndim or index.shape[other] != 1:
            raise ValueError(
                f"{op}: index has shape {shape_of(index)} and x has shape {shape_of(x)}; they must "
                f"have the same rank, and broadcast in every dimension but {axis}"
            )
        shape = shape[:other] + (x.shape[other],) + shape[other + 1:]
    return shape


def pick(op, items, positions, any_axis, out):
    cdef cnp.ndarray x = as_array(op, "x", items), index = as_ids(op, "index", positions)
    axis = as_axis(op, any_axis, x.ndim)
    shape = picked_shape(op, x, index, axis)
    result = result_avoiding(op, out, shape, movable(op, "x", x.descr), (x, index))
    if result is out or not cnp.PyArray_NBYTES(result) or not x.shape[axis]:
        check_ids(op, "index", index, x.shape[axis])
    if cnp.PyArray_NBYTES(result) and fill_with_picks(x, index, axis, result):
        report_bad_id(op, "index", index, x.shape[axis])
    return deliver(result, out)
