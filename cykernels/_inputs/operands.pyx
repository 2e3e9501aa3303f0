"""The queries and the table of linear, search and linear_cross_entropy."""

from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int64_t

cimport cykernels._runtime.numpy_api as cnp
from cykernels._inputs.arguments cimport (
    as_array, computed_dtype, leading_shape, require_shape, shape_of,
)
from cykernels._inputs.tables cimport Table, as_table, describe, holds_numbers, working_dtype
from cykernels._runtime.arrays cimport empty

import numpy as np

from cykernels._inputs.arguments import SLICE_SIZE
from cykernels._inputs.vectors import as_vectors


cdef tuple as_operands(op, x_name, queries, table_name, weight):
    """The queries as they are stored, the table, and the dtype to compute in."""
    cdef cnp.ndarray x = (
        as_array(op, x_name, queries) if holds_numbers(queries) else as_vectors(op, x_name, queries)
    )
    computed_dtype(op, x_name, x.descr)
    table = as_table(op, table_name, weight)
    dtype = working_dtype(op, table_name, table)
    cdef int64_t width = table.stored.n_cols
    if not x.ndim or x.shape[x.ndim - 1] != width:
        raise ValueError(
            f"{op}: {x_name} has shape {shape_of(x)}; its last dimension must be {width}, the "
            f"width of {table_name}"
        )
    if not width:  # A column of zeros gives the same scores, and the kernels need one.
        x = np.broadcast_to(np.zeros((), dtype), leading_shape(x) + (1,))
        table = describe(np.broadcast_to(np.zeros((), dtype), (table.stored.n_rows, 1)))
        table.is_padded = True
    return x, table, dtype


cdef cnp.ndarray one_for_each_row(op, name, value, Table table, cnp.dtype dtype):
    if value is None:
        return None
    array = as_array(op, name, value)
    computed_dtype(op, name, array.descr)
    require_shape(op, name, shape_of(array), (table.stored.n_rows,))
    return converted(array, dtype)


cdef cnp.ndarray converted(cnp.ndarray array, cnp.dtype dtype):
    """`array` in C order, aligned, and of `dtype`."""
    if cnp.PyArray_TYPE(array) == dtype.type_num and cnp.PyArray_ISCARRAY_RO(array):
        return array
    result = empty(shape_of(array), dtype)
    step = max(1, len(array) * SLICE_SIZE // max(array.size, 1))
    with np.errstate(all="ignore"):  # A float64 may be too large or too small for float32.
        for start in range(0, len(array), step):
            result[start:start + step] = array[start:start + step]
            PyErr_CheckSignals()
    return result
