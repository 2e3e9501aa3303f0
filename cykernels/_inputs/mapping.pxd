cimport numpy as cnp


cdef mapping_of(cnp.ndarray array)
