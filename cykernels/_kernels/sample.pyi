from numpy.typing import ArrayLike

from .._inputs.arguments import Array

def sample(
    any_logits: ArrayLike,
    temperature: ArrayLike,
    top_k: ArrayLike | None,
    top_p: ArrayLike | None,
    min_p: ArrayLike | None,
    mask: ArrayLike | None,
    rng: object,
) -> Array: ...
