cimport numpy as cnp


cdef as_mask(op, value, tuple leading, n_rows)
cdef cnp.ndarray mask_offsets(mask, tuple leading)
cdef lists_from_mask(op, cnp.ndarray mask, tuple leading, double max_share)
