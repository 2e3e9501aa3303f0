cimport cykernels._runtime.numpy_api as cnp
from cykernels._inputs.id_ranges cimport IdRange
from cykernels._inputs.tables cimport Table
from cykernels._shared.pooling cimport Mode


cdef bint pool(
    Table table, cnp.ndarray ids, bag_starts, id_weights, IdRange valid, Mode mode, bint wide,
    cnp.ndarray result,
) except -1
