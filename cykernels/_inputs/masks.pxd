from libc.stdint cimport int64_t

cimport cykernels._runtime.numpy_api as cnp
from cykernels._inputs.row_lists cimport RowLists


cdef as_mask(op, value, tuple leading, n_rows)
cdef cnp.ndarray mask_offsets(mask, tuple leading)
cdef RowLists lists_from_mask(op, cnp.ndarray mask, tuple leading, double max_share)
cdef mask_from_lists(op, RowLists lists, int64_t n_rows, bint keeps, other)
