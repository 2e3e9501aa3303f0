from libc.stdint cimport int64_t

cimport cykernels._runtime.numpy_api as cnp
from cykernels._inputs.tables cimport Table


cdef bint is_worth_transposing(Table table, int64_t n_ids) noexcept
cdef Table gradient_table(cnp.ndarray grad)
