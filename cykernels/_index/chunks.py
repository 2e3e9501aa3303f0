"""A matrix that grows at its end, without moving a row."""

from __future__ import annotations

from typing import NamedTuple

from .._inputs.arguments import SLICE_SIZE, Array
from .._inputs.tables import describe_chunks
from .._kernels.embedding import embedding
from .._runtime.arrays import empty


class Chunks(NamedTuple):
    """Matrices that hold the rows between them. If there are several, they are C-ordered."""

    arrays: list[Array]
    n_rows: int
    buffer: Array | None = None  # The last array is its start, and later rows go after that.

    def appended(self, rows: Array) -> Chunks:
        """With a copy of more rows. It overwrites those that an earlier call appended to `self`."""
        *arrays, last = self.arrays
        buffer, start = self.buffer, len(last)
        if buffer is None or start + len(rows) > len(buffer):
            arrays += [last] if len(last) else []
            size = max(len(rows), self.n_rows // 2)
            buffer, start = empty((size, last.shape[1]), last.dtype), 0
        for part in slices(len(rows), last.shape[1]):
            buffer[start + part.start : start + part.stop] = rows[part]
        return Chunks([*arrays, buffer[: start + len(rows)]], self.n_rows + len(rows), buffer)

    def take(self, rows: Array, out: Array) -> Array:
        return embedding(rows, describe_chunks(self.arrays), None, None, out)


def as_chunks(*arrays: Array) -> Chunks:
    return Chunks(list(arrays), sum(map(len, arrays)))


def slices(n_rows: int, width: int) -> list[slice]:
    """A loop over these is never far from a look for Ctrl-C."""
    step = max(SLICE_SIZE // max(width, 1), 1)
    return [slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step)]
