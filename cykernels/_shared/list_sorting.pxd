from cykernels._inputs.row_lists cimport RowLists


cdef sort_lists(RowLists lists)
