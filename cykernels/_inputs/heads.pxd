cimport cykernels._runtime.numpy_api as cnp


cdef cnp.ndarray as_heads(op, name, value)
cdef tuple attention_shape(op, cnp.ndarray query, cnp.ndarray key, cnp.ndarray value)
