"""Optimisers that change a table in place, and only in the rows that a step's ids name."""

from __future__ import annotations

import math
import threading
from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike

from ._inputs.arguments import FLOAT32, FLOAT64, Array, Padding, as_flag, as_size
from ._inputs.bags import BagLike
from ._inputs.optim_options import as_option, as_saved_arrays, new_state
from ._kernels import optim as kernel
from ._shared.updating import as_updatable

__all__ = ["SGD", "Adagrad", "Adam"]

_STATE_VERSION = 1


class _Rule(NamedTuple):
    """One step's fields of `ck_rule`."""

    kind: int
    decay: float
    lr: float
    eps: float = 0.0
    mean_rate: float = 0.0
    square_rate: float = 0.0
    means: Array | None = None
    squares: Array | None = None


class _Optimizer:
    def __init__(self, weight: Array, **options: Any) -> None:
        self._name = type(self).__name__
        table = as_updatable(self._name, weight, True)
        self._weight, self._shape, self._dtype = weight, table.shape, table.dtype
        self._state_dtype = FLOAT64 if table.itemsize == 8 else FLOAT32
        self._options = {key: as_option(self._name, key, each) for key, each in options.items()}
        self._state: dict[str, Array] = {}
        self._step_count = 0
        self._lock = threading.RLock()  # Two steps at once would lose updates.

    @property
    def weight(self) -> Array:
        """The table, as it was passed."""
        return self._weight

    @property
    def lr(self) -> float:
        """The learning rate. Assign to it between steps for a schedule."""
        return float(self._options["lr"])

    @lr.setter
    def lr(self, value: float) -> None:
        self._options["lr"] = as_option(self._name, "lr", value)

    @property
    def step_count(self) -> int:
        """How many steps have been taken, including those that named no row."""
        return self._step_count

    def step(
        self, grad: ArrayLike, ids: ArrayLike | None = None, padding_idx: Padding = None
    ) -> None:
        """Take a step on the rows that `ids` names, each with the sum of its gradients.

        An error changes nothing. After a KeyboardInterrupt, `step_count` tells whether the step
        was taken.

        Parameters
        ----------
        grad : array_like
            The gradient of ``embedding(ids, weight)`` or, without `ids`, of the whole table.
        ids : array_like of int, optional
        padding_idx : int, optional
            A row that stays as it is.
        """
        with self._lock:
            kernel.step(f"{self._name}.step", self, grad, ids, padding_idx)

    def bag_step(
        self,
        grad: ArrayLike,
        ids: BagLike,
        offsets: ArrayLike | None = None,
        *,
        mode: str = "mean",
        per_sample_weights: BagLike | None = None,
        mask: BagLike | None = None,
        padding_idx: Padding = None,
        include_last_offset: bool = False,
    ) -> None:
        """Like `step`, given the gradient of an `embedding_bag` with these arguments."""
        options = mode, per_sample_weights, mask, padding_idx, include_last_offset
        with self._lock:
            kernel.bag_step(f"{self._name}.bag_step", self, grad, ids, offsets, *options)

    def state_dict(self) -> dict[str, Array]:
        """Copies of the state, the options and `step_count`, for `numpy.savez`. Not the table."""
        with self._lock:
            items = {"version": _STATE_VERSION, "step_count": self._step_count}
            return {k: np.array(v) for k, v in (items | self._options | self._state).items()}

    def load_state_dict(self, state: Mapping[str, ArrayLike]) -> None:
        """Resume from a `state_dict`, or from what `numpy.load` gives for one.

        Its options, such as `lr`, replace this optimiser's. An error changes nothing.
        """
        op = f"{self._name}.load_state_dict"
        keys = {"step_count", *self._options, *self._state}
        saved = as_saved_arrays(op, state, _STATE_VERSION, keys)
        count = as_size(op, "step_count", saved["step_count"])
        options = {key: as_option(op, key, saved[key]) for key in self._options}
        arrays = {k: new_state(op, k, v.shape, v.dtype, saved[k]) for k, v in self._state.items()}
        with self._lock:
            self._options, self._state, self._step_count = options, arrays, count

    __setstate__ = load_state_dict

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._weight, self.lr), self.state_dict()

    def __repr__(self) -> str:
        options = ", ".join(f"{key}={value}" for key, value in self._options.items())
        return f"{self._name}(shape={self._shape}, {options})"

    def _decay(self) -> float:
        return float(1 - self._options["lr"] * self._options["weight_decay"])

    def _eps(self, factor: float = 1.0) -> float:
        """It is never 0, so that a row whose gradients have all been 0 stays as it is."""
        return max(float(self._options["eps"] * factor), float(np.finfo(self._state_dtype).tiny))


class SGD(_Optimizer):
    """Stochastic gradient descent: ``w -= lr * g``.

    Parameters
    ----------
    weight : ndarray, shape (V, ...)
        A writable table of float16, bfloat16, float32 or float64. Each step changes it in place.
    lr : float
        The learning rate.
    weight_decay : float, default 0.0
        Before its step, a row is multiplied by ``1 - lr * weight_decay``.
    seed : int, default 0
        Of the stochastic rounding, which lets a half-precision table take small steps.

    Examples
    --------
    >>> table = np.ones((2, 1))
    >>> ck.optim.SGD(table, 0.5).step([[1.0], [3.0]], [1, 1])
    >>> table
    array([[ 1.],
           [-1.]])
    """

    def __init__(
        self, weight: Array, lr: float, *, weight_decay: float = 0.0, seed: SupportsIndex = 0
    ) -> None:
        super().__init__(weight, lr=lr, weight_decay=weight_decay, seed=seed)

    def _rule(self, count: int) -> _Rule:
        return _Rule(kernel.SGD, self._decay(), self.lr)


class Adagrad(_Optimizer):
    """Adagrad: ``s += g**2``, and then ``w -= lr * g / (sqrt(s) + eps)``.

    Parameters
    ----------
    weight, lr, weight_decay, seed
        As for `SGD`.
    eps : float, default 1e-10
    initial_accumulator_value : float, default 0.0
        What ``s`` starts at.
    rowwise : bool, default False
        Keep only one number for each row, which grows by ``mean(g**2)``.

    Examples
    --------
    >>> table = np.zeros((2, 1))
    >>> ck.optim.Adagrad(table, 1.0).step([[1.0], [1.0]], [0, 0])
    >>> table
    array([[-1.],
           [ 0.]])
    """

    def __init__(
        self,
        weight: Array,
        lr: float = 0.01,
        *,
        eps: float = 1e-10,
        initial_accumulator_value: float = 0.0,
        weight_decay: float = 0.0,
        rowwise: bool = False,
        seed: SupportsIndex = 0,
    ) -> None:
        super().__init__(weight, lr=lr, eps=eps, weight_decay=weight_decay, seed=seed)
        initial = as_option(self._name, "initial_accumulator_value", initial_accumulator_value)
        self._rowwise = as_flag(self._name, "rowwise", rowwise)
        shape = self._shape[:1] if self._rowwise else self._shape
        self._state["sum"] = new_state(self._name, "sum", shape, self._state_dtype, initial)

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(type(self), rowwise=self._rowwise), (self._weight,), self.state_dict()

    def _rule(self, count: int) -> _Rule:
        kind = kernel.ROWWISE_ADAGRAD if self._rowwise else kernel.ADAGRAD
        return _Rule(kind, self._decay(), self.lr, self._eps(), squares=self._state["sum"])


class Adam(_Optimizer):
    """Adam with decoupled weight decay (AdamW). Only the rows that occur change.

    Parameters
    ----------
    weight, lr, weight_decay, seed
        As for `SGD`.
    betas : (float, float), default (0.9, 0.999)
        How much a step keeps of the moving averages of ``g`` and of ``g**2``.
    eps : float, default 1e-8

    Examples
    --------
    >>> table = np.zeros((2, 2))
    >>> ck.optim.Adam(table, 0.1).step([[5.0, -3.0]], [0])
    >>> table
    array([[-0.1,  0.1],
           [ 0. ,  0. ]])
    """

    def __init__(
        self,
        weight: Array,
        lr: float = 0.001,
        *,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        seed: SupportsIndex = 0,
    ) -> None:
        super().__init__(weight, lr=lr, betas=betas, eps=eps, weight_decay=weight_decay, seed=seed)
        for key in ("exp_avg", "exp_avg_sq"):
            self._state[key] = new_state(self._name, key, self._shape, self._state_dtype, 0.0)

    def _rule(self, count: int) -> _Rule:
        beta1, beta2 = self._options["betas"]
        root = math.sqrt(1 - beta2**count)
        lr, eps = self.lr * root / (1 - beta1**count), self._eps(root)
        return _Rule(
            kernel.ADAM, self._decay(), lr, eps, 1 - beta1, 1 - beta2, *self._state.values()
        )
