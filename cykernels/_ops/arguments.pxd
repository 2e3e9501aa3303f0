cimport numpy as cnp
from libc.stdint cimport uint64_t


cdef extern from "numpy/arrayobject.h":
    tuple PyArray_IntTupleFromIntp(int length, const cnp.npy_intp *values)

cpdef cnp.ndarray as_array(op, name, value)
cpdef cnp.dtype movable(op, name, cnp.dtype dtype)
cpdef native_float(cnp.dtype dtype)
cpdef cnp.dtype computed_dtype(op, name, cnp.dtype dtype)
cpdef cnp.ndarray as_logit_mask(op, value, tuple shape)
cpdef bint needs_float64(double factor) noexcept
cpdef bint as_flag(op, name, value) except -1
cpdef as_integer(op, name, value)
cpdef as_number(op, name, value)
cpdef double as_scale(op, value) except -1
cpdef int as_axis(op, axis, int ndim) except -1
cpdef uint64_t axis_bits(op, axis, int ndim) except? 0
cpdef require_broadcast(op, name, tuple shape, tuple to)


cdef inline tuple shape_of(cnp.ndarray array):
    return PyArray_IntTupleFromIntp(array.ndim, array.shape)
