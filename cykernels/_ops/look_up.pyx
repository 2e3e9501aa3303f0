"""What embedding and lookup_table do once they have their ids."""

cimport numpy as cnp

from cykernels._ops.arguments cimport PyArray_IntTupleFromIntp, as_array, movable, shape_of
from cykernels._ops.id_arrays cimport flat_ids
from cykernels._ops.results cimport deliver, result_avoiding
from cykernels._ops.views cimport View, matrix_view, new_view
from cykernels._runtime.arrays cimport empty

import numpy as np

from .._kernels.embedding import embedding
from .arguments import FLOAT32, FLOAT_NAMES, native_float, requested_dtype
from .ids import check_ids, report_bad_id, require_rows, require_table
from .panels import column_panels, is_worth_panels
from .pooling import pool
from .quantize import QuantizedTable
from .views import can_merge

cnp.import_array()


def as_table(op, weight, bint any_rank=False):
    if not cnp.PyArray_CheckExact(weight) and isinstance(weight, QuantizedTable):
        return weight
    table = as_array(op, "weight", weight)
    if table.ndim != 2:
        (require_rows if any_rank else require_table)(op, shape_of(table))
    return table


cpdef as_matrix(cnp.ndarray table):
    """A 2-D view of a table that is not empty, or None if no one stride runs through a row."""
    if table.ndim == 2:
        return table
    row_axes = sum([1 << <object>axis for axis in range(1, table.ndim)])
    return table.reshape(len(table), -1) if can_merge(row_axes, table) else None


cdef bint copy_rows(cnp.ndarray ids, cnp.ndarray table, padding, cnp.ndarray result) except -1:
    """Returns whether an id was bad."""
    cdef Py_ssize_t size = cnp.PyArray_ITEMSIZE(table), row_bytes = table.shape[1] * size
    if cnp.PyArray_IS_C_CONTIGUOUS(table) or not is_worth_panels(table, cnp.PyArray_SIZE(ids)):
        return copy_columns(ids, table, padding, result, 0, row_bytes)
    for columns, panel in column_panels(table.view(f"V{size}"), result):
        if copy_columns(ids, panel, padding, result, columns.start * size, row_bytes):
            return True
    return False


cdef bint copy_columns(
    cnp.ndarray ids, cnp.ndarray panel, padding, cnp.ndarray result, Py_ssize_t offset,
    Py_ssize_t row_bytes,
) except -1:
    """Fill the part of each of the result's rows that starts `offset` bytes into it."""
    cdef View numbers = flat_ids(ids), rows = matrix_view(panel), out = new_view(result)
    rows.add_axis(rows.dtype.itemsize, 1)
    out.data += offset
    out.add_axis(numbers.shape[0], row_bytes)
    out.add_axis(rows.shape[1] * rows.dtype.itemsize, 1)
    return embedding[numbers.ctype](numbers, rows, out, padding)


cdef bint read_rows(cnp.ndarray ids, cnp.ndarray table, padding, cnp.ndarray result) except -1:
    """Fill `result` from a table of any rank. Returns whether an id was bad."""
    matrix = as_matrix(table)
    if matrix is None:
        return read_slices(ids, table, padding, result)
    if matrix is not table:
        result = result.reshape(-1, matrix.shape[1])
    if cnp.PyArray_TYPE(result) == cnp.PyArray_TYPE(table):
        return copy_rows(ids, matrix, padding, result)
    # A row is converted as the maximum of a bag that holds it alone. A sum would lose -0.
    wide = cnp.PyArray_ITEMSIZE(table) == 8
    return pool(matrix, ids, result, padding=padding, mode="max", wide=wide)


cdef bint read_slices(cnp.ndarray ids, cnp.ndarray table, padding, cnp.ndarray result) except -1:
    """Look up each slice along a row's shortest axis, since a reshape would copy the table."""
    axis = min([(table.shape[i], i) for i in range(1, table.ndim)])[1]
    places = np.moveaxis(result, axis - table.ndim, 0)
    part = empty(places.shape[1:], result.descr)
    for source, place in zip(np.moveaxis(table, axis, 0), places):
        if read_rows(ids, source, padding, part):
            return True
        place[...] = part
    return False


cdef cnp.dtype converted_dtype(op, cnp.dtype stored, dtype):
    wanted = requested_dtype(op, dtype)
    if native_float(stored) is None:
        raise TypeError(f"{op}: weight has dtype {stored}; with dtype, it must be {FLOAT_NAMES}")
    return stored if wanted == native_float(stored) else wanted


def look_up(op, cnp.ndarray ids, table, padding, tuple leading_shape, out, dtype=None):
    cdef cnp.ndarray data
    if cnp.PyArray_Check(table):
        data, bits = table, 0
        n_rows, stored = data.shape[0], movable(op, "weight", data.descr)
        row_shape = PyArray_IntTupleFromIntp(data.ndim - 1, data.shape + 1)
    else:
        data, bits, stored = table.data, table.bits, FLOAT32
        n_rows, row_shape = len(table), table.shape[1:]
    dtype = stored if dtype is None else converted_dtype(op, stored, dtype)
    result = result_avoiding(op, out, leading_shape + row_shape, dtype, (ids, data))
    if result is out or not cnp.PyArray_NBYTES(result) or not n_rows:
        check_ids(op, "ids", ids, n_rows, padding)
    if cnp.PyArray_NBYTES(result) and (
        # A quantised row is decoded as the sum of a bag that holds it alone.
        pool(data, ids, result, bits=bits, padding=padding) if bits
        else read_rows(ids, data, padding, result)
    ):
        report_bad_id(op, "ids", ids, n_rows, padding)
    return deliver(result, out)
