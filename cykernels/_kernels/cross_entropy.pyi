from typing import SupportsIndex

from numpy.typing import ArrayLike

from .._inputs.arguments import Array
from .._inputs.loss_options import LossArguments

def cross_entropy(
    op: str,
    any_logits: ArrayLike,
    any_labels: ArrayLike,
    grad: ArrayLike | None,
    any_axis: SupportsIndex,
    loss_options: LossArguments,
) -> tuple[Array, Array]: ...
