"""Shortcuts for the commonest calls, whose checks in Python would outlast a small kernel.

Each takes only plain arrays and valid arguments. For anything else it returns None, and the
full checks in `_ops` convert the arguments or raise the error.
"""

cimport numpy as cnp
from libc.math cimport INFINITY
from libc.stdint cimport uint64_t

from cykernels._runtime.buffers cimport try_empty

from cykernels._kernels.embedding import embedding as embedding_kernel
from cykernels._kernels.expand import expand as expand_kernel
from cykernels._kernels.index_sample import index_sample as index_sample_kernel
from cykernels._kernels.softmax import softmax as softmax_kernel

cnp.import_array()


cdef inline bint is_plain(array) noexcept:
    """Whether it is an ndarray of native numbers, with a dimension and an element."""
    return (
        cnp.PyArray_CheckExact(array)
        and cnp.PyArray_ISNUMBER(<cnp.ndarray>array)
        and cnp.PyArray_ISNOTSWAPPED(<cnp.ndarray>array)
        and 0 < (<cnp.ndarray>array).ndim < 64
        and cnp.PyArray_SIZE(<cnp.ndarray>array)
    )


cdef inline bint are_ids(array) noexcept:
    return is_plain(array) and cnp.PyArray_ISINTEGER(<cnp.ndarray>array)


cdef inline int axis_of(cnp.ndarray array, axis) except -2:
    """The axis counted from the front, or -1."""
    if type(axis) is not int or not -array.ndim <= axis < array.ndim:
        return -1
    return (<int>axis + array.ndim) % array.ndim


def embedding(ids, table):
    cdef cnp.npy_intp shape[64]
    if not (are_ids(ids) and is_plain(table) and (<cnp.ndarray>table).ndim == 2):
        return None
    cdef int axis, ndim = (<cnp.ndarray>ids).ndim
    for axis in range(ndim):
        shape[axis] = (<cnp.ndarray>ids).shape[axis]
    shape[ndim] = (<cnp.ndarray>table).shape[1]
    out = try_empty(ndim + 1, shape, (<cnp.ndarray>table).descr)
    return None if out is None or embedding_kernel(ids, table, None, out) else out


def index_sample(x, index, axis):
    if not (is_plain(x) and are_ids(index)):
        return None
    cdef cnp.ndarray items = x, picks = index
    cdef int other, sampled = axis_of(items, axis)
    if sampled < 0 or picks.ndim != items.ndim:
        return None
    for other in range(items.ndim):
        if other != sampled and picks.shape[other] != items.shape[other]:
            return None
    out = try_empty(picks.ndim, picks.shape, items.descr)
    return None if out is None or index_sample_kernel(x, index, sampled, out) else out


def expand(x, target):
    cdef cnp.npy_intp shape[64]
    if not (is_plain(x) and type(target) is tuple):
        return None
    cdef cnp.ndarray items = x
    cdef Py_ssize_t axis, ndim = len(<tuple>target), added = ndim - items.ndim
    if added < 0 or ndim > 64:
        return None
    for axis, size in enumerate(<tuple>target):
        if type(size) is not int or not 0 < size < 2**29:
            return None
        shape[axis] = size
        if axis >= added and items.shape[axis - added] not in (1, shape[axis]):
            return None
    out = try_empty(ndim, shape, items.descr)
    if out is not None:
        expand_kernel(x, out)
    return out


def softmax(x, axis, scale, log):
    if not is_plain(x) or type(scale) is not float or scale != 1:
        return None
    cdef cnp.ndarray logits = x
    cdef int summed = axis_of(logits, axis), number = cnp.PyArray_TYPE(logits)
    if summed < 0 or number not in (cnp.NPY_FLOAT16, cnp.NPY_FLOAT, cnp.NPY_DOUBLE):
        return None
    out = try_empty(logits.ndim, logits.shape, logits.descr)
    if out is not None:
        softmax_kernel(
            x, (<uint64_t>1) << summed, log, INFINITY, scale, None, False,
            number == cnp.NPY_DOUBLE, out,
        )
    return out
