from libc.stdint cimport uint64_t

cimport cykernels._runtime.numpy_api as cnp

cpdef cnp.ndarray as_array(op, name, value)
cpdef cnp.dtype movable(op, name, cnp.dtype dtype)
cpdef native_float(cnp.dtype dtype)
cpdef cnp.dtype computed_dtype(op, name, cnp.dtype dtype)
cpdef cnp.ndarray as_logit_mask(op, value, tuple shape)
cpdef bint needs_float64(double factor) noexcept
cpdef bint as_flag(op, name, value) except -1
cpdef as_integer(op, name, value)
cdef tuple tuple_of(int length, const cnp.npy_intp *sizes)
cdef tuple as_shape(op, name, shape)
cdef tuple as_sizes(op, name, shape, least)
cpdef as_number(op, name, value)
cpdef double as_scale(op, value) except -1
cpdef int as_choice(op, name, value, tuple choices) except -1
cpdef int as_axis(op, axis, int ndim) except -1
cpdef uint64_t axis_bits(op, axis, int ndim) except? 0
cdef require_axes(op, name, cnp.ndarray array, int least)
cpdef require_shape(op, name, shape, wanted)
cpdef require_broadcast(op, name, tuple shape, tuple to)


cdef inline tuple shape_of(cnp.ndarray array):
    return tuple_of(array.ndim, array.shape)


cdef inline tuple leading_shape(cnp.ndarray array):
    """The shape without the last axis."""
    return tuple_of(max(array.ndim - 1, 0), array.shape)


cdef inline tuple shape_with(cnp.ndarray array, int axis, cnp.npy_intp size):
    """The shape, but with `size` along `axis`."""
    cdef cnp.npy_intp sizes[64]
    for i in range(array.ndim):
        sizes[i] = size if i == axis else array.shape[i]
    return tuple_of(array.ndim, sizes)
