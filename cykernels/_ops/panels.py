"""Tables whose rows are not contiguous, such as pandas' column-major ones.

Each id then costs a cache miss for every column. Where there are many ids, it is quicker to copy
the table to C order, a panel of columns at a time.
"""

from collections.abc import Iterator

from .arguments import Array
from .stretch import stretch

_PANEL_BYTES = 2 << 20
_CACHE_LINE = 64


def is_worth_panels(table: Array, n_ids: int) -> bool:
    """Whether a 2-D table's rows are scattered, and so many ids read a good part of them."""
    scattered = table.strides[1] != table.itemsize and table.shape[1] > 1
    return scattered and 0 < len(table) <= 4 * n_ids


def column_panels(table: Array, result: Array) -> Iterator[tuple[slice, Array]]:
    """Yield a slice of the columns, and a copy of them. No panel is the whole table."""
    n_rows, width = table.shape
    # A large result is written faster in wide panels, and can afford them.
    step = max(max(_PANEL_BYTES, result.nbytes // 8) // n_rows, _CACHE_LINE) // table.itemsize
    step = max(1, min(step, (width + 1) // 2))
    for start in range(0, width, step):
        columns = slice(start, start + step)
        yield columns, in_c_order(table[:, columns])


def in_c_order(array: Array) -> Array:
    """A copy, which expand's kernel makes several times as fast as NumPy transposes."""
    return stretch("expand", array, array.shape, None)
