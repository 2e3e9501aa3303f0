"""Checks that turn what a caller passed into what a kernel takes. `op` names the caller.

They are compiled because in Python they would take longer than a small kernel.
"""

from cpython.sequence cimport PySequence_SetItem
from libc.math cimport INFINITY
from libc.stdint cimport uint64_t

cimport cykernels._runtime.numpy_api as cnp

import math
import numbers
import operator
from collections.abc import Iterable, Mapping, Set
from typing import Any, SupportsIndex

import numpy as np
from numpy.exceptions import AxisError
from numpy.typing import NDArray

from cykernels._inputs.tensors import import_item, import_tensor, is_tensor, to_numpy


cdef extern from "numpy/arrayobject.h":
    int PyArray_ImportNumPyAPI() except -1
    tuple PyArray_IntTupleFromIntp(int length, const cnp.npy_intp *values)

PyArray_ImportNumPyAPI()

cdef enum:
    MAX_DIMENSIONS = 64  # Of an array.

# No memory holds more, and the kernels' counts of bytes and tasks stay far below 2**63.
cdef double MAX_SIZE = 2.0**48

Array = NDArray[Any]
DType = np.dtype[Any]
Axes = SupportsIndex | tuple[SupportsIndex, ...] | None
Padding = SupportsIndex | None

FLOAT32, FLOAT64, INT64 = np.dtype(np.float32), np.dtype(np.float64), np.dtype(np.int64)
SLICE_SIZE = 1 << 23  # How many elements a long job takes between two looks for Ctrl-C.
FLOAT_NAMES = "float16, bfloat16, float32, float64"
cdef dict _FLOATS = {t: np.dtype(t) for t in (np.float16, np.float32, np.float64)}


cpdef cnp.ndarray as_array(op, name, value):
    """`value` as a plain ndarray, without a copy unless it is a list."""
    cdef cnp.ndarray array = value if cnp.PyArray_CheckExact(value) else convert(op, name, value)
    cdef double size = 1
    for axis in range(array.ndim):
        size *= array.shape[axis] or 1
    if size > MAX_SIZE:
        raise MemoryError(
            f"{op}: {name} has shape {shape_of(array)}; an array may have at most 2**48 elements, "
            "even if it is broadcast"
        )
    return array


cdef cnp.ndarray convert(op, name, value):
    if cnp.PyArray_Check(value):
        refuse_masked(op, name, value)
        return np.asarray(value)
    if isinstance(value, (list, tuple)):
        value, to_array = with_arrays(op, name, value, MAX_DIMENSIONS), np.asarray
    elif is_tensor(value):
        return import_tensor(op, name, value)
    else:
        to_array = to_numpy
    try:
        return to_array(value)
    except MemoryError as error:
        raise MemoryError(f"{op}: no room for {name} as an array") from error
    except Exception as error:  # Libraries raise classes of their own.
        kind = ValueError if isinstance(error, ValueError) else TypeError
        raise kind(f"{op}: {name} is not an array: {error}") from error


cdef with_arrays(op, name, items, int depth):
    """Nested lists that asarray reads rightly: it would drop a mask, and misread some tensors."""
    cdef list changed = None
    cdef Py_ssize_t position
    if not depth:
        raise ValueError(f"{op}: {name} is not an array: its lists are nested too deeply")
    for position, item in enumerate(items):
        if type(item) is float or type(item) is int or cnp.PyArray_CheckExact(item):
            continue
        if isinstance(item, (list, tuple)):
            converted = with_arrays(op, name, item, depth - 1)
        elif isinstance(item, (bool, cnp.generic)):
            continue
        elif not cnp.PyArray_Check(item) and is_tensor(item):
            converted = import_item(op, f"an item of {name}", item)
        elif hasattr(item, "__array__"):
            converted = as_array(op, f"an item of {name}", item)
        else:
            continue
        if converted is not item:
            changed = changed or list(items)
            PySequence_SetItem(changed, position, converted)
    return changed or items


def refuse_masked(op, name, value):
    if isinstance(value, np.ma.MaskedArray):
        raise TypeError(
            f"{op}: {name} is a numpy.ma array, whose mask would be ignored; pass its "
            ".filled(value) or .data"
        )


cdef tuple tuple_of(int length, const cnp.npy_intp *sizes):
    return PyArray_IntTupleFromIntp(length, sizes)


cpdef cnp.dtype movable(op, name, cnp.dtype dtype):
    if not cnp.PyDataType_ISNUMBER(dtype) and dtype.hasobject:
        raise TypeError(
            f"{op}: {name} has dtype {dtype}, which holds pointers; convert it to a fixed-size "
            "dtype with astype"
        )
    return dtype


cpdef native_float(cnp.dtype dtype):
    """`dtype` in native byte order, or None if it is not a float that the kernels take."""
    scalar_type = <object>dtype.typeobj
    known = _FLOATS.get(scalar_type)
    if known is None and scalar_type.__name__ == "bfloat16":
        return np.dtype(scalar_type)
    return known


cpdef cnp.dtype computed_dtype(op, name, cnp.dtype dtype):
    """The dtype of what is computed from an array of `dtype`."""
    known = _FLOATS.get(<object>dtype.typeobj)
    if known is None:
        known = FLOAT64 if dtype.kind in b"iub" else native_float(dtype)
    if known is None:
        raise TypeError(
            f"{op}: {name} has dtype {dtype}; the supported dtypes are {FLOAT_NAMES}, integers "
            "and bool, so convert it with astype"
        )
    return known


def requested_dtype(op, dtype):
    try:
        known = native_float(np.dtype(dtype))
    except (TypeError, ValueError):
        known = None
    if known is None:
        raise TypeError(
            f"{op}: dtype is {dtype!r}; it must be a NumPy dtype: numpy.float16, numpy.float32, "
            "numpy.float64 or ml_dtypes.bfloat16"
        )
    return known


cpdef cnp.ndarray as_logit_mask(op, value, tuple shape):
    """A mask that keeps logits of `shape`, or is added to them."""
    mask = as_array(op, "mask", value)
    if cnp.PyArray_ISINTEGER(mask):
        raise TypeError(
            f"{op}: mask has dtype {mask.dtype}, which could mean keep or add; pass mask != 0 to "
            "keep where it is not 0, or mask.astype(float) to add it"
        )
    if not cnp.PyArray_ISBOOL(mask) and native_float(mask.descr) is None:
        raise TypeError(f"{op}: mask has dtype {mask.dtype}; it must be bool or {FLOAT_NAMES}")
    require_broadcast(op, "mask", shape_of(mask), shape)
    return mask


cpdef bint needs_float64(double factor) noexcept:
    """Whether float32 would turn `factor` into 0 or infinity, or lose its digits."""
    return factor != 0 and not 1.2e-38 < abs(factor) < 3.4e38


cpdef bint as_flag(op, name, value) except -1:
    if type(value) is bool:
        return value
    if isinstance(value, int | np.integer | np.bool_) and value in (0, 1):
        return value == 1
    raise TypeError(f"{op}: {name} is {value!r}; it must be True or False")


cdef without_tensor(op, name, value):
    """The Python number in a tensor of one element. Paddle's __index__ would truncate a float."""
    if cnp.PyArray_Check(value):
        refuse_masked(op, name, value)
    elif not isinstance(value, cnp.generic) and hasattr(value, "__dlpack__"):
        if not hasattr(value, "item") or math.prod(value.shape) != 1:
            raise TypeError(f"{op}: {name} is {value!r}; it must be a single number")
        try:
            return value.item()
        except RuntimeError as error:
            raise TypeError(f"{op}: {name} is a tensor with no value to read ({error})") from error
    return value


cpdef as_integer(op, name, value):
    if type(value) is int:
        return value
    if not isinstance(value, (bool, np.bool_)):
        value = without_tensor(op, name, value)
        try:
            return operator.index(value)
        except TypeError:
            pass
    raise TypeError(f"{op}: {name} is {value!r}; it must be an integer")


def as_seed(op, value):
    seed = as_integer(op, "seed", value)
    if not 0 <= seed < 2**64:
        raise ValueError(f"{op}: seed is {seed}; it must lie in [0, 2**64)")
    return seed


def as_size(op, name, value):
    size = as_integer(op, name, value)
    if not 0 <= size < 2**63:
        raise ValueError(f"{op}: {name} is {size}; it must lie in [0, 2**63)")
    return size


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


cdef tuple as_sizes(op, name, shape, least):
    sizes = as_shape(op, name, shape)
    for size in sizes:
        if size < least:
            raise ValueError(f"{op}: {name} is {sizes}; each size must be {least} or more")
    return sizes


cpdef as_number(op, name, value):
    if type(value) is float:
        return value
    if type(value) is not int:
        value = without_tensor(op, name, value)
    if isinstance(value, np.ndarray | np.generic) and value.ndim == 0:
        value = value.item()
    if not isinstance(value, numbers.Real):
        raise TypeError(f"{op}: {name} is {value!r}; it must be a real number")
    try:
        return float(value)
    except OverflowError:
        return -math.inf if value < 0 else math.inf


cpdef double as_scale(op, value) except -1:
    scale = as_number(op, "scale", value)
    if not 0 < <double>scale < INFINITY:
        raise ValueError(f"{op}: scale is {scale}; it must be finite and positive")
    return scale


cpdef int as_choice(op, name, value, tuple choices) except -1:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{op}: {name} is {value!r}; it must be one of {choices}")
    return choices.index(value)


cpdef int as_axis(op, axis, int ndim) except -1:
    number = as_integer(op, "axis", axis)
    if not -ndim <= number < ndim:
        raise AxisError(number, ndim, op)
    return (<int>number + ndim) % ndim


cpdef uint64_t axis_bits(op, axis, int ndim) except? 0:
    """A bit for each of the axes. A 0-d array counts as having one."""
    ndim = ndim or 1
    if axis is None:
        return ~(<uint64_t>0) >> (64 - ndim)
    if not isinstance(axis, tuple):
        return (<uint64_t>1) << as_axis(op, axis, ndim)
    distinct = {as_axis(op, each, ndim) for each in axis}
    if len(distinct) < len(axis):
        raise ValueError(f"{op}: axis is {axis}; it must name no axis twice")
    return sum([1 << each for each in distinct])


cdef require_axes(op, name, cnp.ndarray array, int least):
    if array.ndim < least:
        raise ValueError(
            f"{op}: {name} has shape {shape_of(array)}; it must have {least} or more dimensions"
        )


cpdef require_shape(op, name, shape, wanted):
    if shape != wanted:
        raise ValueError(f"{op}: {name} has shape {shape}; it must have shape {wanted}")


cpdef require_broadcast(op, name, tuple shape, tuple to):
    added = len(to) - len(shape)
    if added < 0:
        raise ValueError(
            f"{op}: {name} has shape {shape}, of rank {len(shape)}, and cannot stretch to {to}, "
            f"of the lower rank {len(to)}"
        )
    for axis in range(added, len(to)):
        size = shape[axis - added]
        if size != 1 and size != to[axis]:
            raise ValueError(
                f"{op}: {name} has shape {shape} and cannot stretch to {to}: dimension {axis} "
                f"is {size}, and must be 1 or {to[axis]}"
            )
