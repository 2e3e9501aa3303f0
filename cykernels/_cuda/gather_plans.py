"""How gather.cu and check_ids.cu are launched for each op that moves data."""

import math

from . import thresholds
from .arrays import Layout
from .kernels import Launch, type_name
from .walks import (
    EXTRA,
    INPUT,
    Dimension,
    access,
    broadcast_strides,
    ceil_div,
    length,
    merged,
    walk_words,
)

_UNITS = {1: "uint8", 2: "uint16", 4: "uint32", 8: "uint64", 16: "uint4"}


def plan_copy(x: Layout, out: Layout) -> Launch:
    """Broadcast `x` to `out`, which may be strided."""
    rank = len(out.shape)
    steps = broadcast_strides(x, rank), (0,) * rank, out.strides
    return _plan_gather(list(map(Dimension, out.shape, *steps)), x, out)


def plan_lookup(table: Layout, ids: Layout, out: Layout, padding: int | None) -> Launch:
    (rows, width), (row_step, column_step) = table.shape, table.strides
    itemsize = table.dtype.itemsize
    dimensions = [
        Dimension(size, 0, step, math.prod(ids.shape[axis + 1 :]) * width * itemsize)
        for axis, (size, step) in enumerate(zip(ids.shape, ids.strides, strict=True))
    ]
    dimensions.append(Dimension(width, column_step, 0, itemsize))
    return _plan_gather(dimensions, table, out, ids, row_step, rows, padding)


def plan_sample(x: Layout, index: Layout, out: Layout, axis: int) -> Launch:
    steps = (*x.strides[:axis], 0, *x.strides[axis + 1 :]), index.strides, out.strides
    dimensions = list(map(Dimension, out.shape, *steps))
    return _plan_gather(dimensions, x, out, index, x.strides[axis], x.shape[axis])


def plan_check(ids: Layout, bound: int, padding: int | None) -> Launch:
    walk = merged(Dimension(n, 0, s, 0) for n, s in zip(ids.shape, ids.strides, strict=True) if s)
    threads, items, count = thresholds.GATHER_THREADS, thresholds.CHECK_ITEMS, length(walk)
    return Launch(
        "check_ids",
        {"Id": type_name(ids.dtype), "RANK": len(walk), "THREADS": threads, "ITEMS": items},
        ceil_div(count, threads * items),
        threads,
        [count, *_id_rule(bound, padding), *walk_words(walk)],
    )


def _id_rule(bound: int, padding: int | None) -> tuple[int, int, int]:
    return bound, padding is not None, padding or 0


def _plan_gather(
    dimensions: list[Dimension],
    x: Layout,
    out: Layout,
    ids: Layout | None = None,
    id_step: int = 0,
    bound: int = 0,
    padding: int | None = None,
) -> Launch:
    # An element's bytes are one more dimension, so the last one is a run of contiguous bytes.
    walk = merged([*dimensions, Dimension(x.dtype.itemsize, 1, 0, 1)])
    run = walk.pop().size if walk[-1][1:] == (1, 0, 1) else 1
    steps = (step for each in walk for step in (each.input, each.output))
    unit = math.gcd(run, x.alignment, out.alignment, id_step, *steps)
    walk = merged([*walk, Dimension(run // unit, unit, 0, unit)])

    # Narrow units are collected into wide stores. Where those do not divide the last dimension,
    # a long one can afford a slow store at its end.
    inner = walk[-1]
    vector = out.alignment // unit if out.contiguous else 1
    if inner.extra:
        vector = min(vector, thresholds.PICKS_PER_STORE)
    if inner.size < thresholds.RAGGED_VECTORS * vector:
        vector = math.gcd(vector, inner.size)
    ragged = inner.size % vector != 0

    def access_to(array: int, layout: Layout, itemsize: int) -> str:
        alignment = 1 if ragged else layout.alignment
        return access(walk, array, alignment, itemsize, vector)

    threads, items, units = thresholds.GATHER_THREADS, thresholds.GATHER_ITEMS, length(walk)
    items = min(items, max(thresholds.PICKS_PER_THREAD // vector, 1)) if ids else items
    return Launch(
        "gather",
        {
            "Unit": _UNITS[unit],
            "Id": type_name(ids.dtype) if ids else "int32",
            "HAS_IDS": ids is not None,
            "RANK": len(walk),
            "THREADS": threads,
            "ITEMS": items,
            "VECTOR": vector,
            "INPUT_ACCESS": access_to(INPUT, x, unit),
            "ID_ACCESS": access_to(EXTRA, ids, ids.dtype.itemsize) if ids else "REPEATED",
            "RAGGED": ragged,
        },
        ceil_div(units, threads * items * vector),
        threads,
        [units, id_step, *_id_rule(bound, padding), *walk_words(walk)],
    )
