"""The seeded arrays of each case."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .cases import OPTIMIZERS, Case, Shape

Array = NDArray[Any]
TURNS = 8  # Calls take turns among so many sets of ids, or the rows would stay in the cache.
_PERIOD = 1_000_003


def noise(rng: np.random.Generator, shape: Shape, bound: float, dtype: str = "float32") -> Array:
    """Uniform values within ±`bound`. They repeat after a long prime period, to be made quickly."""
    flat = np.empty(np.prod(shape), dtype)
    block = rng.uniform(-bound, bound, min(flat.size, _PERIOD))
    block = block > 0 if flat.dtype == bool else block.astype(dtype)
    for start in range(0, flat.size, _PERIOD):
        flat[start : start + _PERIOD] = block[: flat.size - start]
    return flat.reshape(shape)


def zipf(rng: np.random.Generator, bound: int, shape: Shape) -> Array:
    """Ids under `bound` whose frequency falls as 1 / rank, like words in text."""
    return (bound ** rng.random(shape)).astype(np.int64) - 1


def arguments(case: Case) -> list[tuple[Array, ...]]:
    """The arrays that each turn's call takes, in cykernels' order."""
    rng = np.random.default_rng(0)

    def values(shape: Shape = case.shape) -> Array:
        bound = 0.5 if case.group == "program" else 8
        if case.layout == "strided":
            return noise(rng, (*shape, 2), bound, case.dtype)[..., 0]
        return np.asarray(noise(rng, shape, bound, case.dtype), order=case.layout[0])

    def id_sets(bound: int) -> list[Array]:
        if case.spread == "zipf":
            return [zipf(rng, bound, case.ids) for _ in range(TURNS)]
        low = bound - 1 if case.spread == "equal" else 0
        return [rng.integers(low, bound, case.ids) for _ in range(TURNS)]

    def row_gradients() -> Array:
        leading = case.ids[:1] if "bag" in case.op else case.ids
        return values((*leading, case.shape[1]))

    def queries() -> Array:
        return noise(rng, (*case.ids, case.shape[1]), case.shape[1] ** -0.5)

    match case.op:
        case "embedding" | "embedding_bag" | "lookup_table" | "lookup_table_v2":
            table = values()
            return [(ids, table) for ids in id_sets(len(table))]
        case "embedding_grad" | "embedding_bag_grad":
            grad = row_gradients()
            return [(grad, ids) for ids in id_sets(case.shape[0])]
        case "embedding_update" | "embedding_bag_update":
            table, grad = values(), row_gradients()
            return [(table, grad, ids) for ids in id_sets(len(table))]
        case "index_sample" | "index_sample_grad":
            source = values(case.shape if case.op == "index_sample" else case.ids)
            return [(source, index) for index in id_sets(case.shape[1])]
        case "cross_entropy" | "cross_entropy_and_grad":
            labels = rng.integers(0, case.shape[case.axis], np.delete(case.shape, case.axis))
            return [(values(), labels)]
        case "linear" if case.variant == "ids":
            x, table = queries(), values()
            return [(x, table, rng.integers(0, len(table), (len(x), case.k))) for _ in range(TURNS)]
        case "search" if case.variant == "mask":
            return [(queries(), values(), rng.random(case.shape[0]) < 0.1)]
        case "linear" | "search" | "SearchIndex" | "range_search":
            return [(queries(), values())]
        case "linear_cross_entropy" | "linear_cross_entropy_and_grad":
            return [(queries(), values(), rng.integers(0, case.shape[0], case.ids))]
        case op if op in OPTIMIZERS:
            # The gradients are positive, or the rounding of a sum near 0 could decide a whole step.
            n_rows = (case.ids or case.shape)[0]
            grad, table = abs(noise(rng, (n_rows, case.shape[1]), 1)), values()
            if case.variant == "dense":
                return [(grad, table)]
            places = rng.permutation(len(table))
            return [(grad, table, places[ids]) for ids in id_sets(len(table))]
        case "attention":
            qkv = [noise(rng, shape, 2) for shape in (case.shape, *[case.target or case.shape] * 2)]
            length = case.shape[-2]
            if case.variant == "mask":
                qkv.append(np.arange(length) < rng.integers(1, length, (len(qkv[0]), 1, 1, 1)))
            if case.variant == "offsets":
                qkv.append(np.sort([0, *rng.integers(0, length, length // 40)]))
            return [tuple(qkv)]
        case "layer_norm":
            return [(values(), values(case.shape[-1:]), values(case.shape[-1:]))]
        case "rms_norm":
            return [(values(), values(case.shape[-1:]))]
        case "rotary_embedding":
            return [(values(), np.arange(case.shape[-2]))]
        case "softmax_grad" | "log_softmax_grad":
            return [(values(), values())]
        case "expand_grad":
            return [(values(case.target),)]
        case "expand_as" | "classifier":
            return [(values(), values(case.target))]
        case "softmax" if case.variant == "mask":
            return [(values(), rng.random(case.shape[-1]) < 0.9)]
        case _:
            return [(values(),)]
