cimport cykernels._runtime.numpy_api as cnp
from cykernels._inputs.views cimport View


cpdef cnp.ndarray as_ids(op, name, value, too_large=*)
cpdef cnp.ndarray as_int64(cnp.ndarray ids)
cpdef cnp.ndarray as_int32_or_int64(cnp.ndarray ids)
cdef View flat_ids(cnp.ndarray ids)
