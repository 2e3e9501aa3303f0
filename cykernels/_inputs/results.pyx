"""Where a kernel writes, and how that reaches the caller's `out`."""

from libc.stdint cimport uintptr_t
from libc.stdlib cimport llabs

cimport cykernels._runtime.numpy_api as cnp
from cykernels._inputs.arguments cimport require_shape, shape_of
from cykernels._inputs.devices cimport gpu_of
from cykernels._runtime.arrays cimport empty

import numpy as np

from cykernels._inputs.arguments import refuse_masked
from cykernels._inputs.tensors import not_on_cpu_error


cdef cnp.ndarray result_for(
    op, out, tuple shape, cnp.dtype dtype, tuple inputs=(), bint may_be_strided=False
):
    """An array that shares nothing with `inputs`: `out` itself if it is one.

    It is aligned and C-ordered, unless it `may_be_strided`.
    """
    if out is not None:
        is_native = dtype.isnative
        check_out(op, out, shape, dtype if is_native else dtype.newbyteorder("="))
        if is_native and (may_be_strided or cnp.PyArray_ISCARRAY(out)):
            for each in inputs:
                if each is not None and may_overlap(out, each):
                    break
            else:
                return out
    try:
        return empty(shape, dtype)
    except (MemoryError, OverflowError, ValueError):
        raise no_result_error(op, shape, dtype) from None


cdef bint may_overlap(cnp.ndarray a, cnp.ndarray b) noexcept:
    """numpy.may_share_memory, whose call takes as long as a small kernel."""
    return extent(a, -1) < extent(b, 1) and extent(b, -1) < extent(a, 1) and (
        cnp.PyArray_SIZE(a) > 0 and cnp.PyArray_SIZE(b) > 0
    )


cdef uintptr_t extent(cnp.ndarray array, int direction) noexcept:
    """The lowest address of an array for -1, and that after its highest for 1."""
    cdef uintptr_t address = <uintptr_t>cnp.PyArray_DATA(array)
    for axis in range(array.ndim):
        if array.strides[axis] * direction > 0:
            address += array.strides[axis] * (array.shape[axis] - 1)
    return address + (cnp.PyArray_ITEMSIZE(array) if direction > 0 else 0)


def no_result_error(op, shape, dtype):
    if len(shape) > 64:
        return ValueError(
            f"{op}: the result has {len(shape)} dimensions; an array has at most 64 dimensions"
        )
    return MemoryError(f"{op}: no room for a result of shape {shape}, dtype {dtype}")


def check_gpu_out(op, stand_in, strides, shape, dtype):
    """Check a tensor from its stand-in, and its strides in bytes unless it is contiguous."""
    if stand_in.dtype != dtype:
        raise out_dtype_error(op, stand_in, dtype)
    require_shape(op, "out", stand_in.shape, shape)
    if strides is not None:  # The view has no memory behind it, and only its addresses are used.
        require_writable(op, "out", np.lib.stride_tricks.as_strided(stand_in, strides=strides))


cdef out_dtype_error(op, out, dtype):
    return TypeError(f"{op}: out has dtype {out.dtype}; it must have dtype {dtype}")


cdef check_out(op, out, shape, dtype):
    if not cnp.PyArray_Check(out):
        if gpu_of(out) is not None:
            raise not_on_cpu_error(op, "out", out)
        raise TypeError(f"{op}: out is a {type(out).__name__}; it must be a numpy.ndarray")
    if not cnp.PyArray_CheckExact(out):
        refuse_masked(op, "out", out)
    if (<cnp.ndarray>out).descr is not dtype and out.dtype != dtype:
        raise out_dtype_error(op, out, dtype)
    require_shape(op, "out", shape_of(out), shape)
    require_writable(op, "out", out)


cdef require_writable(op, name, cnp.ndarray array):
    if not cnp.PyArray_ISWRITEABLE(array):
        raise ValueError(f"{op}: {name} is read-only; it must be writable")
    if not has_nested_axes(array) and overlaps_itself(np.asarray(array)):
        raise ValueError(
            f"{op}: {name} has strides {(<object>array).strides}, so some of its elements share "
            "memory; each must have its own, as in a copy"
        )


cdef bint has_nested_axes(cnp.ndarray array) noexcept:
    """Whether each axis steps over all those of smaller strides, as in slices and transposes."""
    cdef double spanned
    for axis in range(array.ndim if cnp.PyArray_SIZE(array) else 0):
        spanned, stride = cnp.PyArray_ITEMSIZE(array), llabs(array.strides[axis])
        for other in range(array.ndim):
            if other != axis and llabs(array.strides[other]) <= stride:
                spanned += <double>llabs(array.strides[other]) * (array.shape[other] - 1)
        if array.shape[axis] > 1 and stride < spanned:
            return False
    return True


cdef bint overlaps_itself(array) except -1:
    # Two elements that overlap first differ in some axis, and can be shifted to the start of it.
    for _ in range(array.ndim):
        if np.shares_memory(array[:1], array[1:]):
            return True
        array = array[0]
    return False


cdef unless_replaced(cnp.ndarray x, out):
    """`x` as an input that `out` must avoid, unless each element of `out` is its own of `x`."""
    same_places = out is x or (
        cnp.PyArray_Check(out) and cnp.PyArray_DATA(out) == cnp.PyArray_DATA(x)
        and (out.dtype, out.strides) == (x.dtype, (<object>x).strides)
    )
    return None if same_places else x


cdef deliver(cnp.ndarray result, out):
    if out is None:
        is_native = cnp.PyArray_ISNUMBER(result) and cnp.PyArray_ISNOTSWAPPED(result)
        if is_native or result.dtype.isnative:
            return result
        return result.astype(result.dtype.newbyteorder("="))
    if result is not out:
        out[...] = result
    return out
