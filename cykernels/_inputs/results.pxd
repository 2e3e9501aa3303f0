cimport numpy as cnp


cdef cnp.ndarray result_for(op, out, tuple shape, cnp.dtype dtype, tuple inputs=*)
cdef require_writable(op, name, array)
cdef unless_replaced(x, out)
cdef deliver(cnp.ndarray result, out)
