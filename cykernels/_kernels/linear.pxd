cimport cykernels._runtime.numpy_api as cnp
from cykernels._inputs.row_lists cimport RowLists
from cykernels._inputs.tables cimport Table


cdef write_linear(
    cnp.ndarray x, Table table, RowLists lists, bias, cnp.ndarray result, int x_bits
)
