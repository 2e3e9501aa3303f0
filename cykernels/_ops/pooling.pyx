"""The call of the embedding_bag kernel, which lookups, bags and gradients share."""

cimport numpy as cnp

from cykernels._ops.id_arrays cimport flat_ids
from cykernels._ops.views cimport choose_types, flat_view, matrix_view, typed

from .._kernels.embedding_bag import embedding_bag
from .panels import column_panels, is_worth_panels

cnp.import_array()

MODES = ("sum", "mean", "sqrt", "max")  # In the kernel's order.


def pool(
    cnp.ndarray table, cnp.ndarray ids, cnp.ndarray result, *, bits=0, starts=None, weights=None,
    padding=None, mode="sum", bint wide=False,
):
    """Fill `result`, which is not empty, with a row for each bag. Returns whether an id was bad."""
    numbers = flat_ids(ids)
    bags = numbers, typed(flat_view(starts)), flat_view(weights)
    in_panels = (
        not bits and table.ndim == 2 and not cnp.PyArray_IS_C_CONTIGUOUS(table)
        and is_worth_panels(table, ids.size)
    )
    for columns, part in column_panels(table, result) if in_panels else [(None, table)]:
        rows, out = matrix_view(part), matrix_view(result[..., columns] if in_panels else result)
        kernel = embedding_bag[f"{numbers.ctype}|{choose_types(wide, rows, out)}"]
        if kernel(*bags, rows, out, bits, padding, MODES.index(mode)):
            return True
    return False
