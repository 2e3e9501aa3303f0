"""What embedding and lookup_table do once they have their ids."""

cimport numpy as cnp

from cykernels._ops.arguments cimport as_array, movable, shape_of
from cykernels._ops.id_arrays cimport flat_ids
from cykernels._ops.results cimport deliver, result_avoiding
from cykernels._ops.views cimport View, matrix_view, new_view
from cykernels._runtime.arrays cimport empty

from .._kernels.embedding import embedding
from .arguments import FLOAT32
from .ids import check_ids, report_bad_id, require_table
from .panels import column_panels, is_worth_panels
from .pooling import pool
from .quantize import QuantizedTable

cnp.import_array()

cdef enum:
    BATCH_BYTES = 1 << 20  # Of rows gathered from a panel, which stay in cache until copied.


def as_table(op, weight):
    if not cnp.PyArray_CheckExact(weight) and isinstance(weight, QuantizedTable):
        return weight
    table = as_array(op, "weight", weight)
    if table.ndim != 2:
        require_table(op, shape_of(table))
    return table


cdef bint copy_rows(cnp.ndarray ids, cnp.ndarray table, padding, cnp.ndarray result) except -1:
    """Returns whether an id was bad."""
    if not cnp.PyArray_IS_C_CONTIGUOUS(table) and is_worth_panels(table, cnp.PyArray_SIZE(ids)):
        opaque = f"V{cnp.PyArray_ITEMSIZE(table)}"
        flat, out_rows = ids.reshape(-1), result.view(opaque).reshape(-1, table.shape[1])
        for columns, panel in column_panels(table.view(opaque), result):
            step = max(1, BATCH_BYTES // panel.strides[0])
            for start in range(0, len(flat), step):
                some = flat[start:start + step]
                part = empty((len(some), panel.shape[1]), panel.dtype)
                if copy_rows(some, panel, padding, part):
                    return True
                out_rows[start:start + step, columns] = part
        return False
    cdef View numbers = flat_ids(ids), rows = matrix_view(table), out = new_view(result)
    row_bytes = rows.shape[1] * rows.dtype.itemsize
    rows.add_axis(rows.dtype.itemsize, 1)
    out.add_axis(numbers.shape[0], row_bytes)
    out.add_axis(row_bytes, 1)
    return embedding[numbers.ctype](numbers, rows, out, padding)


def look_up(op, cnp.ndarray ids, table, padding, tuple leading_shape, out):
    cdef cnp.ndarray data
    if cnp.PyArray_Check(table):
        data, bits = table, 0
        n_rows, width, dtype = data.shape[0], data.shape[1], movable(op, "weight", data.descr)
    else:
        data, bits, dtype = table.data, table.bits, FLOAT32
        n_rows, width = table.shape
    result = result_avoiding(op, out, leading_shape + (width,), dtype, (ids, data))
    if result is out or not cnp.PyArray_NBYTES(result):
        check_ids(op, "ids", ids, n_rows, padding)
    if cnp.PyArray_NBYTES(result) and (
        # A quantised row is decoded as the sum of a bag that holds it alone.
        pool(data, ids, result, bits=bits, padding=padding) if bits
        else copy_rows(ids, data, padding, result)
    ):
        report_bad_id(op, "ids", ids, n_rows, padding)
    return deliver(result, out)
