from cykernels._simd.tables cimport Target, Tuning

cdef const Target *target  # The SIMD target in use.
cdef Tuning *tuning
