cimport cykernels._runtime.numpy_api as cnp


cpdef cnp.ndarray empty(tuple shape, cnp.dtype dtype)
cpdef cnp.ndarray copy_as(cnp.ndarray array, cnp.dtype dtype)
