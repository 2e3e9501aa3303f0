"""Updates of a table that never build its gradient."""

from __future__ import annotations

from numpy.typing import ArrayLike

from .._inputs.arguments import Array, Padding
from .._inputs.bags import BagLike
from .._kernels import embedding_update as kernel


def embedding_update(
    weight: Array, grad: ArrayLike, ids: ArrayLike, padding_idx: Padding = None, *, scale: float
) -> None:
    """Add ``scale * embedding_grad(...)`` to a table in place, without building the gradient.

    The cost does not depend on the table's size. An error leaves the table as it was. After a
    KeyboardInterrupt, it is either as it was or fully updated.

    Parameters
    ----------
    weight : ndarray, shape (V, ...)
        A writable table of float16, bfloat16, float32 or float64.
    grad, ids, padding_idx
        As in `embedding_grad`.
    scale : float
        Any finite factor. ``-learning_rate`` makes a step of SGD.

    Examples
    --------
    >>> table = np.ones((2, 1))
    >>> ck.embedding_update(table, [[1.0], [3.0]], [1, 1], scale=-0.5)
    >>> table
    array([[ 1.],
           [-1.]])
    """
    kernel.embedding_update(weight, grad, ids, padding_idx, scale)


def embedding_bag_update(
    weight: Array,
    grad: ArrayLike,
    ids: BagLike,
    offsets: ArrayLike | None = None,
    *,
    scale: float,
    mode: str = "mean",
    per_sample_weights: BagLike | None = None,
    mask: BagLike | None = None,
    padding_idx: Padding = None,
    include_last_offset: bool = False,
) -> None:
    """Add ``scale * embedding_bag_grad(...)`` to a table in place, as `embedding_update` does.

    Examples
    --------
    >>> table = np.zeros((2, 1))
    >>> ck.embedding_bag_update(table, [[4.0]], [[0, 1]], scale=-0.5)
    >>> table
    array([[-1.],
           [-1.]])
    """
    options = mode, per_sample_weights, mask, padding_idx, include_last_offset
    kernel.embedding_bag_update(weight, grad, ids, offsets, scale, *options)
