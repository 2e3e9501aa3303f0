"""The gradients of lookups with respect to the table."""

from __future__ import annotations

from typing import Literal, SupportsIndex, overload

from numpy.typing import ArrayLike

from .._inputs.arguments import Array, Padding
from .._inputs.bags import BagLike
from .._kernels import embedding_grad as kernel


@overload
def embedding_grad(
    grad: ArrayLike,
    ids: ArrayLike,
    num_rows: SupportsIndex,
    padding_idx: Padding = None,
    *,
    sparse: Literal[False] = False,
    out: Array | None = None,
) -> Array: ...
@overload
def embedding_grad(
    grad: ArrayLike,
    ids: ArrayLike,
    num_rows: SupportsIndex,
    padding_idx: Padding = None,
    *,
    sparse: Literal[True],
) -> tuple[Array, Array]: ...
def embedding_grad(
    grad: ArrayLike,
    ids: ArrayLike,
    num_rows: SupportsIndex,
    padding_idx: Padding = None,
    *,
    sparse: bool = False,
    out: Array | None = None,
) -> Array | tuple[Array, Array]:
    """The gradient of `embedding` with respect to the table. Repeated ids add up.

    Parameters
    ----------
    grad : array_like, shape ``ids.shape + weight.shape[1:]``
        The gradient of the result.
    ids : array_like of int
        As in the forward call.
    num_rows : int
        V, the table's number of rows.
    padding_idx : int, optional
        A row whose gradient stays zero.
    sparse : bool, default False
        Give only the rows that were looked up, at a cost that does not depend on V.
    out : ndarray, optional
        Where to put a dense result.

    Returns
    -------
    ndarray, or tuple of ndarray
        The table's shape, in the dtype of `grad`. With `sparse`, ``(rows, values)``, where
        ``rows`` is sorted and unique.

    Examples
    --------
    >>> ck.embedding_grad([[1.0], [2.0], [4.0]], [7, 3, 7], 10, sparse=True)
    (array([3, 7]), array([[2.],
           [5.]]))
    """
    return kernel.embedding_grad(grad, ids, num_rows, padding_idx, sparse, out)


@overload
def embedding_bag_grad(
    grad: ArrayLike,
    ids: BagLike,
    num_rows: SupportsIndex,
    offsets: ArrayLike | None = None,
    *,
    mode: str = "mean",
    per_sample_weights: BagLike | None = None,
    mask: BagLike | None = None,
    padding_idx: Padding = None,
    include_last_offset: bool = False,
    sparse: Literal[False] = False,
    out: Array | None = None,
) -> Array: ...
@overload
def embedding_bag_grad(
    grad: ArrayLike,
    ids: BagLike,
    num_rows: SupportsIndex,
    offsets: ArrayLike | None = None,
    *,
    mode: str = "mean",
    per_sample_weights: BagLike | None = None,
    mask: BagLike | None = None,
    padding_idx: Padding = None,
    include_last_offset: bool = False,
    sparse: Literal[True],
) -> tuple[Array, Array]: ...
def embedding_bag_grad(
    grad: ArrayLike,
    ids: BagLike,
    num_rows: SupportsIndex,
    offsets: ArrayLike | None = None,
    *,
    mode: str = "mean",
    per_sample_weights: BagLike | None = None,
    mask: BagLike | None = None,
    padding_idx: Padding = None,
    include_last_offset: bool = False,
    sparse: bool = False,
    out: Array | None = None,
) -> Array | tuple[Array, Array]:
    """The gradient of `embedding_bag` with respect to the table, for any mode but ``"max"``.

    `grad` has shape (bags, D). `num_rows`, `sparse`, `out` and the result are as in
    `embedding_grad`, and the other parameters as in the forward call.

    Examples
    --------
    >>> ck.embedding_bag_grad([[6.0]], [[0, 2, 2]], 3)
    array([[2.],
           [0.],
           [4.]])
    """
    options = mode, per_sample_weights, mask, padding_idx, include_last_offset
    return kernel.embedding_bag_grad(grad, ids, num_rows, offsets, *options, sparse, out)
