"""An index at one moment. A change makes a new snapshot, and a search keeps the one it began with.

Added rows go after all others. Removed rows stay in place until there are enough of them to be
worth a copy of the rest.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .._inputs.arguments import INT64, Array, DType
from .._inputs.row_ids import RowIds
from .._inputs.tables import describe_chunks, table_shape
from .._kernels.encoding import PANEL_ROWS
from .._runtime.arrays import empty
from .._scoring.searches import IndexedTable
from .chunks import Chunks, as_chunks, slices
from .encoded import Encoded, encode_afresh, extended
from .partitions import Partitions, PartitionSearch

MAX_REMOVED_SHARE = 0.2  # Of the rows that are held. A search takes up to so much longer.
NONE = np.empty(0, INT64)


@dataclass(eq=False)
class Snapshot:
    metric: str
    format: str | None  # Of quantised rows.
    rows: Chunks
    ids: RowIds
    next_id: int
    encoded: Encoded | None  # None if the rows are too few, or cannot be screened.
    partitioned: PartitionSearch | None = None
    # Not cached properties, whose lock a forked child could inherit while it is held.
    _held_ids: Array | None = field(default=None, init=False)
    _for_search: IndexedTable | None = field(default=None, init=False)

    @property
    def dtype(self) -> DType:
        return self.rows.arrays[0].dtype

    @property
    def table(self) -> Any:
        return describe_chunks(self.rows.arrays, self.format)

    @property
    def shape(self) -> tuple[int, int]:
        """Of the rows that are held."""
        return len(self.ids), table_shape("SearchIndex", self.table)[1]

    @property
    def for_search(self) -> IndexedTable:
        if self._for_search is None:
            codes = self.encoded.codes if self.encoded else None
            self._for_search = IndexedTable(self.table, self.ids, codes)
        return self._for_search

    def partitions_of(self, kept: Array) -> Partitions | None:
        """For a table of only those rows."""
        return self.partitioned.partitions.of_rows(kept) if self.partitioned else None

    def with_partitions(self, partitions: Partitions | None) -> Snapshot:
        def encode(rows: Array) -> Encoded | None:
            return encode_afresh(self.table, self.metric, len(rows), rows)

        search = PartitionSearch(partitions, self.metric, encode) if partitions else None
        return replace(self, partitioned=search)

    @property
    def held_ids(self) -> Array:
        if self._held_ids is None:
            self._held_ids = np.asarray(self.ids.held_ids().data.toreadonly())
        return self._held_ids


def new_snapshot(
    metric: str, format: str | None, rows: Chunks, ids: Array, next_id: int
) -> Snapshot:
    encoded = encode_afresh(describe_chunks(rows.arrays, format), metric, rows.n_rows)
    return Snapshot(metric, format, rows, RowIds(ids), next_id, encoded)


def changed(old: Snapshot, removed: Array, rows: Array | None, ids: Array) -> Snapshot:
    """Without some rows, which must be held, and with new ones. `Latest.change` completes it."""
    n_held = len(old.ids) - len(removed)
    first = old.rows.arrays[0]
    can_grow = first.flags.c_contiguous and first.dtype.isnative  # A memory map may be neither.
    if old.ids.n_removed + len(removed) > MAX_REMOVED_SHARE * n_held or (len(ids) and not can_grow):
        old, removed = compacted(old, removed), NONE
    chunks, encoded, next_id = old.rows, old.encoded, old.next_id
    if rows is not None:
        chunks, next_id = chunks.appended(rows), max(next_id, int(ids.max()) + 1)
    if chunks.n_rows // PANEL_ROWS > old.rows.n_rows // PANEL_ROWS:
        table = describe_chunks(chunks.arrays, old.format)
        encoded = extended(encoded, table, old.metric, chunks.n_rows)
    return replace(
        old, rows=chunks, ids=old.ids.changed(removed, ids), next_id=next_id, encoded=encoded
    )


def compacted(old: Snapshot, removed: Array = NONE) -> Snapshot:
    """A copy of the rows that are held, but for `removed`."""
    kept = np.setdiff1d(old.ids.held_rows(), removed, assume_unique=True)
    rows = as_chunks(copy_rows(old, kept))
    old.ids.replace_rows_by_ids(ids := kept.copy())
    new = new_snapshot(old.metric, old.format, rows, ids, old.next_id)
    return new.with_partitions(old.partitions_of(kept))


def copy_rows(snapshot: Snapshot, rows: Array) -> Array:
    """As they are stored, but in native byte order."""
    width = snapshot.rows.arrays[0].shape[1]
    copy = empty((len(rows), width), snapshot.dtype.newbyteorder("="))
    for part in slices(len(rows), width):
        snapshot.rows.take(rows[part], out=copy[part])
    return copy
