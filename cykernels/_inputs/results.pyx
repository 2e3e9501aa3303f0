"""Where a kernel writes, and how that reaches the caller's `out`."""

cimport numpy as cnp

from cykernels._inputs.arguments cimport require_shape
from cykernels._inputs.devices cimport gpu_of
from cykernels._runtime.arrays cimport empty

import numpy as np

from cykernels._inputs.arguments import refuse_masked
from cykernels._inputs.tensors import not_on_cpu_error

cnp.import_array()


cdef cnp.ndarray result_for(op, out, tuple shape, cnp.dtype dtype, tuple inputs=()):
    """A C-ordered array that shares nothing with `inputs`: `out` itself if it is one."""
    if out is not None:
        check_out(op, out, shape, dtype if dtype.isnative else dtype.newbyteorder("="))
        if (
            out.flags.carray
            and dtype.isnative
            and not any([each is not None and np.may_share_memory(out, each) for each in inputs])
        ):
            return out
    try:
        return empty(shape, dtype)
    except (MemoryError, OverflowError, ValueError):
        raise no_result_error(op, shape, dtype) from None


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
    if not isinstance(out, np.ndarray):
        if gpu_of(out) is not None:
            raise not_on_cpu_error(op, "out", out)
        raise TypeError(f"{op}: out is a {type(out).__name__}; it must be a numpy.ndarray")
    if type(out) is not np.ndarray:
        refuse_masked(op, "out", out)
    if out.dtype != dtype:
        raise out_dtype_error(op, out, dtype)
    require_shape(op, "out", out.shape, shape)
    require_writable(op, "out", out)


cdef require_writable(op, name, array):
    if not array.flags.writeable:
        raise ValueError(f"{op}: {name} is read-only; it must be writable")
    if not array.flags.forc and overlaps_itself(np.asarray(array)):
        raise ValueError(
            f"{op}: {name} has strides {array.strides}, so some of its elements share memory; "
            "each must have its own, as in a copy"
        )


cdef bint overlaps_itself(array) except -1:
    # Two elements that overlap first differ in some axis, and can be shifted to the start of it.
    for _ in range(array.ndim):
        if np.shares_memory(array[:1], array[1:]):
            return True
        array = array[0]
    return False


cdef unless_replaced(x, out):
    """`x` as an input that `out` must avoid, unless each element of `out` is its own of `x`."""
    same_places = out is x or (
        isinstance(out, np.ndarray)
        and (out.dtype, out.strides, out.ctypes.data) == (x.dtype, x.strides, x.ctypes.data)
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
