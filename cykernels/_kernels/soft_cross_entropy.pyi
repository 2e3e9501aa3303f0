from .._inputs.arguments import Array
from .._inputs.loss_options import LossOptions

def soft_cross_entropy(
    op: str,
    logits: Array,
    labels: Array,
    axis: int,
    options: LossOptions,
    wide: bool,
    upstream: Array | None,
    losses: Array | None,
    logits_grad: Array | None,
) -> float: ...
