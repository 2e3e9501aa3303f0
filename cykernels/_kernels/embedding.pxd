cimport cykernels._runtime.numpy_api as cnp
from cykernels._inputs.tables cimport Table


cdef embed(op, cnp.ndarray ids, tuple shape, Table table, padding, dtype, out)
