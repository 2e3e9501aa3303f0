"""Paddle's ragged batches."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import pairwise
from typing import cast

from numpy.typing import ArrayLike

from .arguments import Array, as_array
from .devices import gpu_of_object
from .id_arrays import as_ids


class LoDTensor:
    """An array whose rows are grouped into sequences, as in Paddle ("level of detail").

    Parameters
    ----------
    data : array_like
        The rows of all sequences, one after another. An array is not copied, and a PyTorch
        tensor on a GPU stays there.
    lod : list of lists of int
        Offsets for each level, outermost first. Each level has two entries or more, starts at 0
        and never decreases. The last level ends at ``len(data)``. Any other ends at the number of
        sequences in the next level. ``[]`` is no grouping.

    Examples
    --------
    >>> ck.LoDTensor([[7], [8], [9]], [[0, 1, 3]]).lod
    [[0, 1, 3]]
    """

    __slots__ = ("_data", "_levels")

    def __init__(self, data: ArrayLike, lod: Iterable[ArrayLike]) -> None:
        if gpu_of_object(data) is not None:
            self._data = cast(Array, data)
        else:
            empty_list = isinstance(data, list) and not data
            self._data = (as_ids if empty_list else as_array)("LoDTensor", "data", data)
        if not isinstance(lod, Iterable):
            raise TypeError(f"LoDTensor: lod is {lod!r}; it must be a list of offset lists")
        self._levels = [_as_level(f"lod[{depth}]", level) for depth, level in enumerate(lod)]
        if self._levels and not self._data.ndim:
            raise ValueError("LoDTensor: data is 0-d; it must have rows for lod to group")
        for depth, level in enumerate(self._levels):
            below = self._levels[depth + 1 :]
            end = len(below[0]) - 1 if below else len(self._data)
            if level[-1] != end:
                raise ValueError(
                    f"LoDTensor: lod[{depth}] ends at {level[-1]}; it must end at {end}, the "
                    f"number of {'sequences in the next level' if below else 'rows of data'}"
                )

    @property
    def data(self) -> Array:
        """The rows."""
        return self._data

    @property
    def lod(self) -> list[list[int]]:
        """A copy of the offsets."""
        return [list(level) for level in self._levels]

    def __reduce__(self) -> tuple[type, tuple[Array, list[list[int]]]]:
        return type(self), (self._data, self._levels)

    def __repr__(self) -> str:
        return f"LoDTensor({self._data!r}, lod={self._levels})"


def _as_level(name: str, value: ArrayLike) -> list[int]:
    array = as_ids("LoDTensor", name, value, too_large=ValueError)
    if array.ndim != 1 or len(array) < 2:
        raise ValueError(f"LoDTensor: {name} is {value!r}; it must list two offsets or more")
    level: list[int] = array.tolist()
    if level[0] != 0:
        raise ValueError(f"LoDTensor: {name} starts at {level[0]}; it must start at 0")
    for before, after in pairwise(level):
        if after < before:
            raise ValueError(f"LoDTensor: {name} falls from {before} to {after}; it must not fall")
    return level
