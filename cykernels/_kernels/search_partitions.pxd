cimport cykernels._runtime.numpy_api as cnp
from cykernels._scoring.searches cimport Search


cdef search_partitions(Search job, partitions, recall, cnp.ndarray values, cnp.ndarray indices)
