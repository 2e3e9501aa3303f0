cimport numpy as cnp
from libc.stdint cimport int64_t

from cykernels._inputs.tables cimport Table


cdef bint is_worth_transposing(Table table, int64_t n_ids) noexcept
cdef Table gradient_table(cnp.ndarray grad)
