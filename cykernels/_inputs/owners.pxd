cimport cykernels._runtime.numpy_api as cnp


cpdef bint is_on_heap(cnp.ndarray array) except -1
