cimport numpy as cnp

from cykernels._inputs.tables cimport Table


cdef write_linear(cnp.ndarray x, Table table, lists, bias, cnp.ndarray result, bint may_round)
