"""The call of the embedding_bag kernel, which lookups, bags and gradients share."""

from .._kernels.embedding_bag import embedding_bag
from .arguments import Array
from .id_arrays import flat_ids
from .panels import column_panels, is_worth_panels
from .views import choose_types, flat_view, matrix_view, typed

MODES = ("sum", "mean", "sqrt", "max")  # In the kernel's order.


def pool(
    table: Array,
    ids: Array,
    result: Array,
    *,
    bits: int = 0,
    starts: Array | None = None,
    weights: Array | None = None,
    padding: int | None = None,
    mode: str = "sum",
    wide: bool = False,
) -> bool:
    """Fill `result`, which is not empty, with a row for each bag. Returns whether an id was bad."""
    numbers = flat_ids(ids)
    bags = numbers, typed(flat_view(starts)), flat_view(weights)
    in_panels = not bits and table.ndim == 2 and is_worth_panels(table, ids.size)
    for columns, part in column_panels(table, result) if in_panels else [(None, table)]:
        rows, out = matrix_view(part), matrix_view(result[..., columns] if in_panels else result)
        kernel = embedding_bag[f"{numbers.ctype}|{choose_types(wide, rows, out)}"]
        if kernel(*bags, rows, out, bits, padding, MODES.index(mode)):
            return True
    return False
