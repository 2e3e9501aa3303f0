"""Pooling 100,000 token lists as they are stored, beside the same bags as ids and offsets."""

from functools import partial
from importlib import import_module
from importlib.util import find_spec

import numpy as np

from . import require
from .timing import Rounds

N_BAGS, VOCABULARY, WIDTH, N_CHUNKS = 100_000, 30_000, 64, 8
LIBRARIES = {"Arrow": "pyarrow", "Arrow in chunks": "pyarrow", "CSR": "scipy"}


class TokenLists(Rounds):
    """Compare the Arrow columns with "offsets", and CSR with "offsets and weights"."""

    param_names, params = ("form",), ("offsets", "offsets and weights", *LIBRARIES)

    def setup(self, form: str) -> None:
        require("embedding_bag")
        if form in LIBRARIES and not find_spec(LIBRARIES[form]):
            raise NotImplementedError(f"{LIBRARIES[form]} is not installed")
        rng = np.random.default_rng(0)
        table = rng.standard_normal((VOCABULARY, WIDTH), np.float32)
        offsets = np.cumsum([0, *rng.integers(0, 41, N_BAGS)], dtype=np.int32)
        ids = rng.integers(0, VOCABULARY, offsets[-1], np.int32)
        weights = rng.random(len(ids), np.float32)
        pool = partial(import_module("cykernels").embedding_bag, weight=table, mode="sum")
        if form not in LIBRARIES:
            weights = None if form == "offsets" else weights
            self.pool = partial(pool, ids, offsets=offsets[:-1], per_sample_weights=weights)
            return
        if form == "CSR":
            shape = N_BAGS, VOCABULARY
            bags = import_module("scipy.sparse").csr_array((weights, ids, offsets), shape)
        else:
            arrow, step = import_module("pyarrow"), N_BAGS // N_CHUNKS
            bags = arrow.ListArray.from_arrays(offsets, ids)
            if form == "Arrow in chunks":
                bags = arrow.chunked_array([bags[i : i + step] for i in range(0, N_BAGS, step)])
        self.pool = partial(pool, bags)
        try:
            self.pool()
        except TypeError as error:
            raise NotImplementedError(f"this commit does not take {form}") from error

    def time_embedding_bag(self, form: str) -> None:
        self.pool()
