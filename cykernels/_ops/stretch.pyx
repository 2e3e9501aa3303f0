"""The checks of expand's shapes, and the call of its kernel."""

cimport numpy as cnp
from libc.stdint cimport int64_t, uint64_t

from cykernels._ops.arguments cimport as_integer, movable, require_broadcast, shape_of
from cykernels._ops.results cimport deliver, result_avoiding
from cykernels._ops.views cimport View, new_view

from collections.abc import Iterable, Mapping, Set

import numpy as np

from .._kernels.expand import expand

cnp.import_array()

cdef enum:
    RANK = 6  # Of the kernel's view, without the axis of an element's bytes.
    SHORT_RUNS_BYTES = 256


cdef tuple as_shape(op, name, shape):
    if type(shape) is tuple:
        for size in <tuple>shape:
            if type(size) is not int:
                break
        else:
            return shape
    if isinstance(shape, Set | Mapping | str | bytes):
        raise TypeError(f"{op}: {name} is {shape!r}; it must be a sequence of integers")
    if not getattr(shape, "ndim", isinstance(shape, Iterable)):  # Paddle's tensors lack __iter__.
        return (as_integer(op, name, shape),)
    return tuple([as_integer(op, f"{name}[{axis}]", size) for axis, size in enumerate(shape)])


def as_sizes(op, name, shape, least):
    sizes = as_shape(op, name, shape)
    for size in sizes:
        if size < least:
            raise ValueError(f"{op}: {name} is {sizes}; each size must be {least} or more")
    return sizes


def expanded_shape(shape, cnp.ndarray x):
    """expand's `shape`, with each -1 replaced by the size that `x` has."""
    target = as_shape("expand", "shape", shape)
    added, sizes = len(target) - x.ndim, list(target)
    for axis in range(len(target)):
        if target[axis] < (0 if axis < added else -1):
            raise ValueError(
                f"expand: dimension {axis} of shape {target} is {target[axis]}; it must be 0 or "
                f"more, or -1 for a dimension that x, of shape {shape_of(x)}, has"
            )
        if target[axis] < 0:
            sizes[axis] = x.shape[axis - added]
    return tuple(sizes)


def stretched_axes(tuple shape, int ndim):
    """`shape` with leading 1s up to `ndim` axes, and a bit for each axis of size 1."""
    cdef tuple padded = (1,) * (ndim - len(shape)) + shape
    cdef uint64_t axes = 0
    for axis in range(ndim):
        if padded[axis] == 1:
            axes |= (<uint64_t>1) << axis
    return padded, axes


cdef View broadcast_view(cnp.ndarray x, cnp.ndarray like):
    """`x` stretched to the shape of `like`, with its axes coalesced, or None if too many remain."""
    cdef int64_t lengths[65]
    cdef int64_t strides[65]
    cdef int64_t itemsize = cnp.PyArray_ITEMSIZE(x), stride
    cdef int count = 0, first = 0, own
    for axis in reversed(range(like.ndim)):
        own = axis - like.ndim + x.ndim
        stride = x.strides[own] if own >= 0 and x.shape[own] > 1 else 0
        if count and stride == strides[count - 1] * lengths[count - 1]:
            lengths[count - 1] *= like.shape[axis]
        elif like.shape[axis] > 1:
            lengths[count], strides[count] = like.shape[axis], stride
            count += 1
    # A short contiguous run becomes one element, so that each copy covers one more axis.
    if count > 2 and strides[0] == itemsize and (
        itemsize * lengths[0] * lengths[1] <= SHORT_RUNS_BYTES
    ):
        itemsize, first = itemsize * lengths[0], 1
    if count - first > RANK:
        return None
    cdef View view = new_view(x)
    for axis in reversed(range(first, first + RANK)):
        view.add_axis(lengths[axis] if axis < count else 1, strides[axis] if axis < count else 0)
    view.add_axis(itemsize, 1)
    return view


cdef int fill(cnp.ndarray x, cnp.ndarray result) except -1:
    cdef View source = broadcast_view(x, result), out = new_view(result)
    if source is None:
        for part, place in zip(np.broadcast_to(x, shape_of(result)), result):
            fill(part, place)
        return 0
    out.add_axis(cnp.PyArray_NBYTES(result), 1)
    expand(source, out, cnp.PyArray_NBYTES(x))
    return 0


def stretch(op, cnp.ndarray x, tuple target, out):
    require_broadcast(op, "x", shape_of(x), target)
    result = result_avoiding(op, out, target, movable(op, "x", x.descr), (x,))
    if cnp.PyArray_NBYTES(result):
        fill(x, result)
    return deliver(result, out)
