"""Saves a snapshot, and loads it. The book's chapter on the index specifies the format."""

from __future__ import annotations

import json
import mmap
import os
from functools import partial
from typing import Any

import numpy as np

from .._inputs.arguments import FLOAT64, INT64, Array
from .._inputs.row_ids import RowIds
from .._inputs.tables import FORMATS, describe_chunks, require_quantized, working_dtype
from .._kernels.encoding import check_table, restore_codes
from .._runtime.dispatch import current_screen
from .._runtime.files import replacing
from .arguments import MAX_ID
from .chunks import as_chunks, slices
from .encoded import Encoded, encode_afresh, in_whole_panels
from .partitions import Partitions, PartitionSearch
from .recall import Measurement
from .records import read_record, write_record
from .snapshot import Snapshot, copy_rows

KIND, VERSION = "cykernels.SearchIndex", 1
PARTITION_RECORDS = "centres", "labels", "neighbours", "ranks", "shares", "own_rows"
MAX_HEADER_BYTES = 1 << 16


def save(snapshot: Snapshot, path: str | os.PathLike[str]) -> None:
    """Removed rows are left out."""
    n_rows, width = len(snapshot.ids), snapshot.rows.arrays[0].shape[1]
    dtype, held = snapshot.dtype, snapshot.ids.held_rows()
    rows = (copy_rows(snapshot, held[part]) for part in slices(n_rows, width))
    records, screens = {"ids": [snapshot.held_ids]}, {}
    if partitions := snapshot.partitions_of(held):
        records |= {name: [array] for name, array in records_of(partitions).items()}
    for name, encoded in _codes_of_held_rows(snapshot, held, partitions).items():
        if encoded:
            records |= {name: encoded.panels.arrays, f"{name}_centre": [encoded.codes.centre]}
            screens[name] = encoded.codes.screen
    header = {
        "kind": KIND,
        "version": VERSION,
        "metric": snapshot.metric,
        "stored_as": snapshot.format or dtype.name,
        "next_id": snapshot.next_id,
        "screens": screens,
        "records": ["rows", *records],
    }
    text = np.array(json.dumps(header).encode())
    with replacing(path) as file:
        write_record(file, text.dtype, (), [text])
        write_record(file, dtype.newbyteorder("="), (n_rows, width), rows)
        for parts in records.values():
            write_record(file, parts[0].dtype, (sum(map(len, parts)), *parts[0].shape[1:]), parts)


def _codes_of_held_rows(
    snapshot: Snapshot, held: Array, partitions: Partitions | None
) -> dict[str, Encoded | None]:
    if not snapshot.ids.n_removed:
        in_partitions = (
            snapshot.partitioned.encoded if snapshot.partitioned and partitions else None
        )
        return {"codes": snapshot.encoded, "partition_codes": in_partitions}
    lists = {"codes": held}
    if partitions:
        lists["partition_codes"] = held[partitions.members()[0]]
    table, metric = snapshot.table, snapshot.metric
    return {name: encode_afresh(table, metric, len(rows), rows) for name, rows in lists.items()}


def records_of(partitions: Partitions) -> dict[str, Array]:
    arrays = partitions.centres, partitions.labels, *partitions.measurement
    return dict(zip(PARTITION_RECORDS, arrays, strict=True))


def restore_partitions(snapshot: Snapshot, records: dict[str, Array]) -> Partitions:
    centres, labels, rows, ranks, shares, own_rows = (records[name] for name in PARTITION_RECORDS)
    dtype, (n_rows, width) = working_dtype("rows", "rows", snapshot.table), snapshot.shape
    if not (
        centres.dtype == dtype
        and centres.shape[1:] == (width,)
        and centres.size
        and _are_within(labels, 2, 0, len(centres))
        and labels.shape[1] == 2
        and len(labels) <= n_rows
        and _are_within(rows, 2, -1, len(labels))
        and _are_within(ranks, 2, 0, len(centres))
        and rows.shape == ranks.shape
        and rows.size
        and _are_within(own_rows, 1, -1, len(labels))
        and len(own_rows) == len(rows)
        and (shares.dtype, shares.shape) == (FLOAT64, (len(centres),))
    ):
        raise ValueError("its partitions do not fit its rows")
    return Partitions(centres, labels, Measurement(rows, ranks, shares, own_rows))


def load(op: str, path: str | os.PathLike[str], is_mapped: bool) -> Snapshot:
    try:
        with open(path, "rb") as file:
            mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if is_mapped else None
            header = _read_header(file)
            if header["version"] == VERSION:
                return _restore(
                    header, {name: read_record(file, mapping) for name in header["records"]}
                )
    except (KeyError, RecursionError, TypeError, ValueError) as error:
        # Keeping the error itself would make a cycle, which holds the file's mapping open.
        reason = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise ValueError(f"{op}: {path} is not a whole saved index: {reason}") from None
    raise ValueError(
        f"{op}: {path} has version {header['version']} of the format, and this release reads "
        f"version {VERSION}; upgrade cykernels"
    )


def _read_header(file: Any) -> Any:
    record = read_record(file, None, MAX_HEADER_BYTES)  # A foreign file's may be a huge array.
    is_text = record.dtype.kind == "S" and not record.shape
    header = json.loads(record.item()) if is_text else None
    if not isinstance(header, dict) or header.get("kind") != KIND:
        raise ValueError("SearchIndex.save did not write it")
    return header


def _restore(header: Any, records: dict[str, Array]) -> Snapshot:
    """It checks all that a kernel relies on."""
    rows, ids, stored_as = records["rows"], records["ids"], header["stored_as"]
    metric, next_id, format = header["metric"], header["next_id"], None
    if rows.ndim != 2:
        raise ValueError("its rows are no matrix")
    if stored_as in FORMATS:
        rows, format = require_quantized("rows", rows, stored_as), stored_as
    elif stored_as == "bfloat16" and rows.dtype == "V2":
        from ml_dtypes import bfloat16

        rows = rows.view(bfloat16)
    elif stored_as != rows.dtype.name:
        raise ValueError(f"its rows have dtype {rows.dtype}, and not {stored_as}")
    table = describe_chunks([rows], format)
    check_table("header", table, metric)
    if type(next_id) is not int or not 0 <= next_id <= MAX_ID + 1:
        raise ValueError("its next id is out of range")
    if not _are_within(ids, 1, 0, next_id) or len(ids) != len(rows):
        raise ValueError("its ids do not fit its rows")

    snapshot = Snapshot(metric, format, as_chunks(rows), RowIds(ids), next_id, None)
    snapshot.encoded = _restore_codes(snapshot, header, records, "codes", None)
    if "centres" in records:
        encode = partial(_restore_codes, snapshot, header, records, "partition_codes")
        snapshot.partitioned = PartitionSearch(
            restore_partitions(snapshot, records), metric, encode
        )
    return snapshot


def _restore_codes(
    snapshot: Snapshot, header: Any, records: dict[str, Array], name: str, rows: Array | None
) -> Encoded | None:
    """Of all rows, or of a list. They are made anew unless the file's suit this CPU's screen."""
    table, metric = snapshot.table, snapshot.metric
    n_rows = len(snapshot.ids if rows is None else rows)
    if name not in records or header["screens"][name] != current_screen():
        return encode_afresh(table, metric, n_rows, rows)
    centre, panels = records[f"{name}_centre"], records[name]
    if not (codes := restore_codes(table, metric, centre, panels, in_whole_panels(n_rows))):
        raise ValueError(f"its {name} do not fit its rows")
    return Encoded(codes, as_chunks(panels), n_rows)


def _are_within(numbers: Array, ndim: int, low: int, end: int) -> bool:
    if numbers.dtype != INT64 or numbers.ndim != ndim:
        return False
    return not numbers.size or (low <= int(numbers.min()) and int(numbers.max()) < end)
