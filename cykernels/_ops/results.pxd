cimport numpy as cnp


cdef cnp.ndarray result_avoiding(op, out, tuple shape, cnp.dtype dtype, tuple inputs)
cpdef deliver(cnp.ndarray result, out)
