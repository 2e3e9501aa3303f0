from numpy.typing import ArrayLike

from .._inputs.arguments import Padding
from .._inputs.bags import BagLike

SGD: int
ADAGRAD: int
ROWWISE_ADAGRAD: int
ADAM: int

def step(
    op: str, optimizer: object, grad: ArrayLike, ids: ArrayLike | None, padding_idx: Padding
) -> None: ...
def bag_step(
    op: str,
    optimizer: object,
    grad: ArrayLike,
    ids: BagLike,
    offsets: ArrayLike | None,
    mode: str,
    weights: BagLike | None,
    mask: BagLike | None,
    padding_idx: Padding,
    include_last: bool,
) -> None: ...
