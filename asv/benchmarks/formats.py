"""Each quantised format in the ops that read a table, and in quantize."""

from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from . import require
from .timing import Rounds

WIDTH, DISTINCT_ROWS = 768, 512
FORMATS = ("rowwise8", "rowwise4", "Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q4_K", "Q5_K", "Q6_K")


def _vectors(count: int) -> np.ndarray:
    return np.random.default_rng(count).standard_normal((count, WIDTH), np.float32)


def _cykernels() -> Any:
    require("QuantizedTable")
    cykernels = import_module("cykernels")
    if not hasattr(cykernels.QuantizedTable, "format"):
        raise NotImplementedError("this commit has no block formats")
    return cykernels


def _table(format: str, n_rows: int) -> Any:
    distinct = _cykernels().quantize(_vectors(DISTINCT_ROWS), format=format)
    return distinct[np.arange(n_rows) % DISTINCT_ROWS]


class Products(Rounds):
    """3072 rows fit in the cache, and 100,000 do not."""

    param_names = ("format", "queries by rows")
    params = (FORMATS, ("1 by 3072", "1 by 100000", "4 by 100000", "128 by 3072"))

    def setup(self, format: str, shape: str) -> None:
        n_queries, n_rows = map(int, shape.split(" by "))
        self.call = partial(_cykernels().linear, _vectors(n_queries), _table(format, n_rows))

    def time_linear(self, format: str, shape: str) -> None:
        self.call()


class OtherOps(Rounds):
    param_names, params = ("format", "op"), (FORMATS, ("quantize", "embedding_bag", "search"))

    def setup(self, format: str, op: str) -> None:
        cykernels, table = _cykernels(), _table(format, 30_000)
        bags = np.random.default_rng(0).integers(0, len(table), (512, 20))
        self.call = {
            "quantize": partial(cykernels.quantize, _vectors(2048), format=format),
            "embedding_bag": partial(cykernels.embedding_bag, bags, table),
            "search": partial(cykernels.search, _vectors(1), table, 10),
        }[op]

    def time_call(self, format: str, op: str) -> None:
        self.call()
