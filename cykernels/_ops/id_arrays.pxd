cimport numpy as cnp

from cykernels._ops.views cimport View


cpdef cnp.ndarray as_int64(cnp.ndarray ids)
cpdef cnp.ndarray as_int32_or_int64(cnp.ndarray ids)
cpdef View flat_ids(cnp.ndarray ids)
