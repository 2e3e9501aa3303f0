"""lookup_table on a GPU."""

from typing import Any

from torch import Tensor

from .._inputs.ids import whole_numbers
from .embedding import embedding
from .tiles import Sizes


def lookup_table(
    op: str, ids: Tensor, shape: Sizes, weight: Tensor, padding: int | None, out: Any
) -> Tensor:
    if ids.is_floating_point():
        ids = ids.double()
        if not ((ids == ids.floor()) & (ids.abs() < 2.0**63)).all():
            whole_numbers(op, ids.cpu().numpy(), len(weight), padding)  # It raises the error.
        ids = ids.long()
    return embedding(op, ids, shape, weight, padding, None, out)
