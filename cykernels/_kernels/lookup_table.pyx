"""lookup_table: embedding, with the conventions of exported Paddle models."""

cimport numpy as cnp

from cykernels._inputs.arguments cimport as_array, leading_shape, native_float, shape_of
from cykernels._inputs.id_arrays cimport as_ids
from cykernels._inputs.tables cimport as_table
from cykernels._kernels.embedding cimport embed

import numpy as np

from cykernels._inputs.arguments import FLOAT64, INT64
from cykernels._inputs.ids import bad_id_error, place_name, skipped_id
from cykernels._inputs.lod import LoDTensor

cnp.import_array()


def lookup_table(op, ids, weight, padding_idx, out, bint replaces_last):
    table = as_table(op, "weight", weight)
    padding = skipped_id(op, "padding_idx", padding_idx)
    if padding == -1:
        padding = None
    numbers = as_array(op, "ids", ids.data if isinstance(ids, LoDTensor) else ids)
    shape = shape_of(numbers)
    if replaces_last:
        if not numbers.ndim or numbers.shape[numbers.ndim - 1] != 1:
            raise ValueError(f"{op}: ids has shape {shape}; its last dimension must be 1")
        shape = leading_shape(numbers)
    if native_float(numbers.descr) is not None:
        numbers = whole_numbers(op, numbers, table.stored.n_rows, padding)
    rows = embed(op, as_ids(op, "ids", numbers), shape, table, padding, None, out)
    return LoDTensor(rows, ids.lod) if isinstance(ids, LoDTensor) else rows


cdef cnp.ndarray whole_numbers(op, ids, bound, padding):
    wide = ids.astype(FLOAT64, order="C").reshape(-1)
    whole = np.isfinite(wide) & (np.floor(wide) == wide)
    if not whole.all():
        first = int(whole.argmin())
        place = place_name("ids", first, ids.shape)
        raise ValueError(f"{op}: {place} is {wide[first]}; a float id must be a whole number")
    if not (np.abs(wide) < 2**63).all():  # No integer could stand for it in the usual error.
        first = int((((wide < 0) | (wide >= bound)) & (wide != padding)).argmax())
        raise bad_id_error(op, place_name("ids", first, ids.shape), wide[first], bound)
    return wide.astype(INT64).reshape(ids.shape)
