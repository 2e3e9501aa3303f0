cimport numpy as cnp


cdef cnp.ndarray as_heads(op, name, value)
cdef tuple attention_shape(op, cnp.ndarray query, cnp.ndarray key, cnp.ndarray value)


cdef inline Py_ssize_t size_from_end(cnp.ndarray array, int place) noexcept:
    """The size of axis `-place`, which is 1 if the array lacks it."""
    return array.shape[array.ndim - place] if place <= array.ndim else 1
