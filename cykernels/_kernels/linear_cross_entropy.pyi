from numpy.typing import ArrayLike

from .._inputs.arguments import Array
from .._inputs.loss_options import LossArguments
from .._inputs.tables import QuantizedRows

def linear_cross_entropy(
    queries: ArrayLike,
    weight: ArrayLike | QuantizedRows,
    labels: ArrayLike,
    bias: ArrayLike | None,
    loss_options: LossArguments,
) -> Array: ...
