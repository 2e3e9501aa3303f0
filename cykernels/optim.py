"""Optimisers that change a table in place, and only in the rows that a step's ids name."""

from __future__ import annotations

import copy
import math
import sys
from collections.abc import Mapping
from functools import partial
from typing import Any, Generic, NamedTuple, Self, SupportsIndex, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike

from ._inputs.arguments import FLOAT32, FLOAT64, Array, Padding, as_flag, as_size
from ._inputs.bags import BagLike
from ._inputs.optim_options import (
    as_option,
    as_saved_arrays,
    new_state,
    require_grown_table,
    with_rows,
)
from ._inputs.owners import is_on_heap
from ._inputs.tensors import is_instance
from ._kernels import optim as kernel
from ._updates.locks import lock_array, lock_object
from ._updates.updating import as_updatable

__all__ = ["SGD", "Adagrad", "Adam"]

_STATE_VERSION = 1
_Value = TypeVar("_Value")


class _Rule(NamedTuple):
    """One step's fields of `ck_rule`."""

    kind: int
    decay: float
    lr: float
    eps: float = 0.0
    beta1: float = 0.0
    beta2: float = 0.0
    means: Array | None = None
    squares: Array | None = None


class _Option(Generic[_Value]):
    """An attribute that may be assigned between steps, with the constructor's checks."""

    def __init__(self, doc: str) -> None:
        self.__doc__ = doc

    def __set_name__(self, owner: type, name: str) -> None:
        self._key = name

    def __get__(self, optimizer: _Optimizer | None, owner: type | None = None) -> _Value:
        return cast("_Value", self if optimizer is None else optimizer._options[self._key])

    def __set__(self, optimizer: _Optimizer, value: _Value) -> None:
        value = as_option(optimizer._name, self._key, value)
        with lock_object(optimizer):
            optimizer._options[self._key] = value


def _is_shared(weight: Any) -> bool:
    if isinstance(weight, np.ndarray):
        return not is_on_heap(weight)
    return is_instance(weight, "torch", "Tensor") and weight.is_shared()


class _Optimizer:
    # Without a __dict__, assigning to a misspelt option is an error.
    __slots__ = (
        "__weakref__",
        "_dtype",
        "_name",
        "_options",
        "_shape",
        "_state",
        "_state_dtype",
        "_step_count",
        "_weight",
    )

    lr = _Option[float]("The learning rate. Assign to it between steps for a schedule.")
    weight_decay = _Option[float]("The decoupled weight decay.")
    seed = _Option[int]("The seed of the stochastic rounding.")

    def __init__(self, weight: Array, **options: Any) -> None:
        self._name = type(self).__name__
        table = as_updatable(self._name, weight, True)
        self._weight, self._shape, self._dtype = weight, table.shape, table.dtype
        self._state_dtype = FLOAT64 if table.itemsize == 8 else FLOAT32
        self._options = {key: as_option(self._name, key, each) for key, each in options.items()}
        self._state: dict[str, Array] = {}
        self._step_count = 0

    @property
    def weight(self) -> Array:
        """The table, as it was passed.

        Assigning to it moves the optimiser to another table of the same dtype and width, with at
        least as many rows. The old rows keep their state, and the new ones start afresh.
        """
        return self._weight

    @weight.setter
    def weight(self, weight: Array) -> None:
        op = self._name
        table = as_updatable(op, weight, True)
        with lock_object(self):
            require_grown_table(op, table, self._shape, self._dtype)
            initial = self._options.get("initial_accumulator_value", 0.0)
            state = {k: with_rows(op, k, v, len(table), initial) for k, v in self._state.items()}
            self._weight, self._state = weight, state
            self._shape, self._dtype = table.shape, table.dtype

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
        kernel.bag_step(f"{self._name}.bag_step", self, grad, ids, offsets, *options)

    def state_dict(self) -> dict[str, Array]:
        """Copies of the state, the options and `step_count`, for `numpy.savez`. Not the table."""
        with lock_object(self):
            items = {"version": _STATE_VERSION, "step_count": self._step_count}
            return {k: np.array(v) for k, v in (items | self._options | self._state).items()}

    def load_state_dict(self, state: Mapping[str, ArrayLike]) -> None:
        """Resume from a `state_dict`, or from what `numpy.load` gives for one.

        Its options, such as `lr`, replace this optimiser's. Keys that no optimiser uses, such as
        one for the table, are skipped. An error changes nothing.
        """
        op = f"{self._name}.load_state_dict"
        saved = as_saved_arrays(op, state, _STATE_VERSION, {*self._options, *self._state})
        count = as_size(op, "step_count", saved["step_count"])
        options = {key: as_option(op, key, saved[key]) for key in self._options if key in saved}
        with lock_object(self):
            new = {k: new_state(op, k, v.shape, v.dtype, saved[k]) for k, v in self._state.items()}
            self._options, self._state, self._step_count = self._options | options, new, count

    def __reduce__(self) -> tuple[Any, ...]:
        # The table itself is an argument, so that what is pickled with the optimiser still shares
        # it. But it is read after this returns, when another thread may have changed it. So if
        # there is one, a copy that belongs to the state goes along.
        with lock_object(self):
            state = self.state_dict()
            if len(sys._current_frames()) > 1:
                with lock_array(table := as_updatable(self._name, self._weight, True)):
                    state["weight"] = table.copy()
            return self._constructor(), (self._weight, self.lr), state

    def __setstate__(self, state: Mapping[str, Array]) -> None:
        self.load_state_dict(state)
        # A table that travelled by reference is in use, and must not be set back.
        if "weight" in state and not _is_shared(self._weight):
            as_updatable(self._name, self._weight, True)[...] = state["weight"]

    def __copy__(self) -> Self:
        with lock_object(self):
            return self._copy_on(self._weight)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        with lock_object(self), lock_array(table := as_updatable(self._name, self._weight, True)):
            is_earlier_copy = memo.get(id(self._weight), self._weight) is not self._weight
            weight = copy.deepcopy(self._weight, memo)
            if is_earlier_copy:  # Steps may have been taken since.
                as_updatable(self._name, weight, True)[...] = table
            return self._copy_on(weight)

    def _copy_on(self, weight: Array) -> Self:
        other: Self = self._constructor()(weight, self.lr)
        other.load_state_dict(self.state_dict())
        return other

    def __repr__(self) -> str:
        options = ", ".join(f"{key}={value}" for key, value in self._options.items())
        return f"{self._name}(shape={self._shape}, {options})"

    def _constructor(self) -> Any:
        return type(self)

    def _decay(self) -> float:
        return float(self._options["lr"] * self._options["weight_decay"])

    def _eps(self, square_weight: float = 1.0) -> float:
        """It is at least the gradient whose weighted square underflows, which bounds the step."""
        least = 2.0**-511 if self._state_dtype is FLOAT64 else 2.0**-63
        return max(float(self._options["eps"]), least / math.sqrt(square_weight))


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

    __slots__ = ()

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

    __slots__ = ("_rowwise",)

    eps = _Option[float]("What is added to the denominator.")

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
        self._options["initial_accumulator_value"] = initial
        self._rowwise = as_flag(self._name, "rowwise", rowwise)
        shape = self._shape[:1] if self._rowwise else self._shape
        self._state["sum"] = new_state(self._name, "sum", shape, self._state_dtype, initial)

    @property
    def initial_accumulator_value(self) -> float:
        """What the sum of a new row starts at."""
        return float(self._options["initial_accumulator_value"])

    @property
    def rowwise(self) -> bool:
        """Whether a row has only one sum."""
        return self._rowwise

    def _constructor(self) -> Any:
        return partial(type(self), rowwise=self._rowwise)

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

    __slots__ = ()

    betas = _Option[tuple[float, float]]("How much a step keeps of the two moving averages.")
    eps = _Option[float]("What is added to the denominator.")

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
        lr, eps = self.lr * root / (1 - beta1**count), self._eps(1 - beta2) * root
        return _Rule(kernel.ADAM, self._decay(), lr, eps, beta1, beta2, *self._state.values())
