"""An optimiser's step in NumPy and in PyTorch. Each gives the table."""

from typing import Any

import numpy as np

from benchmarks.calls import LR
from benchmarks.cases import Case
from benchmarks.inputs import Array


def summed(grad: Array, ids: Array) -> tuple[Array, Array]:
    """The distinct ids and their gradients. Each row of `grad` is for equally many ids."""
    from scipy import sparse

    rows, places = np.unique(ids.ravel(), return_inverse=True)
    starts = np.arange(0, ids.size + 1, ids.size // len(grad))
    counts = sparse.csr_array((np.ones(ids.size, grad.dtype), places, starts))
    return rows, counts.T @ grad


class NumPyOptimizer:
    def __init__(self, kind: str, table: Array) -> None:
        self.kind, self.table, self.count = kind, table, 0
        self.means, self.squares = np.zeros(table.shape, "f4"), np.zeros(table.shape, "f4")

    def step(self, grad: Array, ids: Array | None) -> Array:
        rows, grad = (slice(None), grad) if ids is None else summed(grad, ids)
        self.count += 1
        if self.kind == "Adagrad":
            self.squares[rows] = squares = self.squares[rows] + grad * grad
            grad = grad / (np.sqrt(squares) + 1e-10)
        elif self.kind == "Adam":
            self.means[rows] = means = 0.9 * self.means[rows] + 0.1 * grad
            self.squares[rows] = squares = 0.999 * self.squares[rows] + 0.001 * grad * grad
            root = (1 - 0.999**self.count) ** 0.5
            grad = root / (1 - 0.9**self.count) * means / (np.sqrt(squares) + 1e-8 * root)
        self.table[rows] -= LR * grad
        return self.table


def torch_optimizer(torch: Any, case: Case, table: Any) -> Any:
    if case.variant == "dense":
        return getattr(torch.optim, case.op)([table], LR, fused=True)
    if case.op == "Adam":  # It leaves eps out of the bias correction. This is ours, at step 1.
        return torch.optim.SparseAdam([table], LR, eps=1e-8 * 0.001**0.5)
    return getattr(torch.optim, case.op)([table], LR)


def torch_step(torch: Any, grad: Any, optimizer: Any, ids: Any = None) -> Any:
    (table,) = optimizer.param_groups[0]["params"]
    if ids is not None:
        rows = grad if ids.ndim == 1 else grad.repeat_interleave(ids.shape[1], 0)
        grad = torch.sparse_coo_tensor(ids.reshape(1, -1), rows, table.shape)
    table.grad = grad
    optimizer.step()
    return table
