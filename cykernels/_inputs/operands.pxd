cimport cykernels._runtime.numpy_api as cnp
from cykernels._inputs.tables cimport Table


cdef tuple as_operands(op, x_name, queries, table_name, weight)
cdef cnp.ndarray one_for_each_row(op, name, value, Table table, cnp.dtype dtype)
cdef cnp.ndarray converted(cnp.ndarray array, cnp.dtype dtype)
