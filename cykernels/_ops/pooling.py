"""The call of the embedding_bag kernel, which lookups, bags and gradients share."""

from .._kernels.embedding_bag import embedding_bag
from .arguments import Array
from .id_arrays import flat_ids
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
    rows, out, numbers = matrix_view(table), matrix_view(result), flat_ids(ids)
    kernel = embedding_bag[f"{numbers.ctype}|{choose_types(wide, rows, out)}"]
    return kernel(
        numbers,
        typed(flat_view(starts)),
        flat_view(weights),
        rows,
        out,
        bits,
        padding,
        MODES.index(mode),
    )
