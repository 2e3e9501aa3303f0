"""Each row's nearest centre."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._inputs.arguments import FLOAT64, INT64, Array, DType
from .._inputs.tables import table_shape
from .._kernels.assignment import MIN_WIDE_COLS, compare, rescore
from .._kernels.encoding import encode, start_codes
from .._scoring.codes import Codes

N_UNSCREENED = 12  # So many centres give the rows their first thresholds.
MIN_SCREENED_CENTRES, MIN_SCREENED_NARROW_VALUES = 80, 1 << 14
GROWTH = 4  # The thresholds are renewed once so many times as many centres have been seen.


class Assignment:
    """`labels` and `scores` are what `search` gives, but that a distance is negated."""

    def __init__(self, table: Any, metric: str, dtype: DType) -> None:
        self.table, self.metric, self.dtype = table, metric, dtype
        self.n_rows, self.width = table_shape("kmeans", table)
        self.labels, self.scores = np.empty(self.n_rows, INT64), np.empty(self.n_rows, dtype)
        self._codes: Codes | None = None

    def assign(self, centres: Array) -> None:
        self.labels[:], self.scores[:] = 0, -np.inf
        end = N_UNSCREENED if self._uses_screen(centres) else len(centres)
        compare(self.table, self.metric, None, centres, np.arange(end), self.scores, self.labels)
        while end < len(centres):
            first, end = end, min(GROWTH * end, len(centres))
            self.consider(centres, np.arange(first, end))

    def reassign(self, centres: Array) -> None:
        """After the centres have moved a little. A row's old centre gives a good threshold."""
        if self._uses_screen(centres):
            rescore(self.table, self.metric, centres, self.scores, self.labels)
            self.consider(centres, np.arange(len(centres)))
        else:
            self.assign(centres)

    def consider(self, centres: Array, numbers: Array) -> None:
        """Those centres, in order, have been added, or have moved while they had no rows."""
        codes = self._codes if self._uses_screen(centres) else None
        compare(self.table, self.metric, codes, centres, numbers, self.scores, self.labels)

    def _uses_screen(self, centres: Array) -> bool:
        """It encodes the rows when that first pays."""
        has_own_loop = self.metric == "euclidean" and self.width < MIN_WIDE_COLS
        if len(centres) < MIN_SCREENED_CENTRES or (
            has_own_loop and centres.size < MIN_SCREENED_NARROW_VALUES
        ):
            return False
        if self._codes is None and (codes := start_codes(self.table, self.metric)):
            self._codes = codes.with_panels([encode(self.table, self.metric, codes)])
        return self._codes is not None

    def distances(self) -> Array:
        """From each row to its centre, or 1 minus their cosine, in float64."""
        scores: Array = self.scores.astype(FLOAT64)
        return 1 - scores if self.metric == "cosine" else 0 - scores

    def costs(self, unit: float = 1.0) -> Array:
        """Each row's term of the inertia, with distances in some unit."""
        return self.distances() if self.metric == "cosine" else np.square(self.distances() / unit)


def distances_to(point: Array, table: Any) -> Array:
    """Of each row, in float64. One that is not finite gets inf."""
    nearest = Assignment(table, "euclidean", point.dtype)
    nearest.assign(point[None])
    return nearest.distances()
