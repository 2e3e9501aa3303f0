"""Drawing a token from each row of logits."""

from __future__ import annotations

from typing import Any

from numpy.typing import ArrayLike

from .._inputs.arguments import Array
from .._kernels import sample as kernel


def sample(
    logits: ArrayLike,
    *,
    temperature: ArrayLike = 1.0,
    top_k: ArrayLike | None = None,
    top_p: ArrayLike | None = None,
    min_p: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    rng: Any = None,
) -> Array:
    """Draw an id from the softmax of each row of the last axis.

    The mask comes first, and then the other options in their order here. Each of those may be a
    number, or an array with one for each row. Tokens rank by logit, and ties go to the lower index.

    Parameters
    ----------
    logits : array_like, shape (..., V)
        As for `softmax`.
    temperature : float, default 1.0
        Divides the logits. 0 takes the first token.
    top_k : int, optional
        Keeps the first k tokens, or all if there are fewer.
    top_p : float, optional
        Keeps the shortest prefix of those whose share of their probability reaches p, and at
        least one token.
    min_p : float, optional
        Keeps the tokens that are at least this fraction as likely as the first.
    mask : array_like, optional
        As for `softmax`.
    rng : optional
        Whatever `numpy.random.default_rng` takes. Each call draws one number for each row.

    Returns
    -------
    ndarray of int64, shape (...)

    Raises
    ------
    ValueError
        If a row has NaN or +inf in a place that the mask keeps, or has nothing to draw.

    Examples
    --------
    >>> ck.sample([[0.0, 2.0, 1.0]] * 8, top_k=2, rng=0)
    array([1, 1, 1, 1, 2, 2, 1, 1])
    """
    return kernel.sample(logits, temperature, top_k, top_p, min_p, mask, rng)
