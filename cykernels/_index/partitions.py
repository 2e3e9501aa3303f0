"""An index's rows in clusters, of which a search at a stated recall reads only the nearest."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._inputs.arguments import INT64, Array
from .._inputs.row_ids import RowIds
from .._kernels.encoding import PANEL_ROWS
from .._kernels.search import search
from .._scoring.partitions import PartitionLayout
from .._shared.labels import group_by_label
from .encoded import Encoded
from .recall import Measurement, widened

# What a search pays, in units of a row in an exact one.
CENTRE_COST, PROBED_ROW_COST, PROBED_ROW_COST_WITHOUT_CODES = 4, 1.4, 2.5
MAX_KNOWN_PLANS = 64


class Partitions(NamedTuple):
    """What is stored of them."""

    centres: Array
    labels: Array  # The two partitions of each of the table's first rows. Later rows are in none.
    measurement: Measurement

    def of_rows(self, kept: Array) -> Partitions | None:
        """For a table of only those rows, in order. None if too few are left to gain anything."""
        kept = kept[: kept.searchsorted(len(self.labels))]
        if len(kept) <= CENTRE_COST * len(self.centres):
            return None
        new_rows = np.full(len(self.labels) + 1, -1, INT64)  # The last is for -1.
        new_rows[kept] = np.arange(len(kept))
        old = self.measurement
        measurement = old._replace(rows=new_rows[old.rows], own_rows=new_rows[old.own_rows])
        return Partitions(self.centres, self.labels[kept], measurement)

    def members(self) -> tuple[Array, Array]:
        """Each partition's rows, padded to whole panels, and where each partition starts."""
        places, starts = group_by_label(self.labels.ravel(), len(self.centres), PANEL_ROWS)
        return places // 2, starts


class PartitionSearch:
    """Partitions with all that a search in them needs. `encode` encodes a list of rows."""

    def __init__(
        self, partitions: Partitions, metric: str, encode: Callable[[Array], Encoded | None]
    ) -> None:
        centres, labels, _ = partitions
        members, starts = partitions.members()
        encoded = encode(members)
        self.partitions, self.metric, self.encoded = partitions, metric, encoded
        sizes = np.bincount(labels.ravel(), minlength=len(centres))
        codes = encoded.codes if encoded else None
        self.layout = PartitionLayout(members, starts, sizes, len(labels), codes)
        row_cost = PROBED_ROW_COST if encoded else PROBED_ROW_COST_WITHOUT_CODES
        costs = CENTRE_COST * len(centres) + row_cost * len(members) * partitions.measurement.shares
        self._max_probes = np.count_nonzero(costs < len(labels))  # More are slower than exact.
        self._known_probes: dict[tuple[int, float, int, bool], int] = {}

    def find_nearest(self, queries: Array, count: int) -> Array:
        """Each query's nearest partitions."""
        return search(queries, self.partitions.centres, count, self.metric)[1]

    def plan(
        self,
        k: int,
        recall: float,
        ids: RowIds,
        mask: Array | None,
        n_excluded: int,
        are_queries_rows: bool,
    ) -> tuple[int, int] | None:
        """How many rows to fetch and partitions to probe, or None to search exactly."""
        measurement = self.partitions.measurement
        n_fetched, recall = widened(k, recall, mask, n_excluded)
        if n_fetched > measurement.rows.shape[1]:
            return None
        key = n_fetched, recall, ids.n_removed, are_queries_rows
        if (n_probes := self._known_probes.get(key)) is None:
            if len(self._known_probes) >= MAX_KNOWN_PLANS:
                self._known_probes.clear()
            n_probes = measurement.count_probes(n_fetched, recall, ids, are_queries_rows)
            self._known_probes[key] = n_probes
        return (n_fetched, n_probes) if n_probes <= self._max_probes else None
