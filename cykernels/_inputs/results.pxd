cimport cykernels._runtime.numpy_api as cnp


cdef cnp.ndarray result_for(
    op, out, tuple shape, cnp.dtype dtype, tuple inputs=*, bint may_be_strided=*
)
cdef require_writable(op, name, cnp.ndarray array)
cdef unless_replaced(cnp.ndarray x, out)
cdef deliver(cnp.ndarray result, out)
