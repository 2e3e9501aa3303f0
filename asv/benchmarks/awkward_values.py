"""Values that can make an op slow, each beside ordinary ones. A pair should take about as long."""

from functools import partial
from importlib import import_module

import numpy as np

from . import require
from .timing import Rounds


class OrderOfRows(Rounds):
    param_names, params = ("order", "queries"), (("shuffled", "rising"), (1, 64))

    def setup(self, order: str, queries: int) -> None:
        require("search")
        rng = np.random.default_rng(0)
        table, x = rng.standard_normal((100_000, 64), np.float32), np.ones((queries, 64))
        if order == "rising":
            table = table[np.argsort(table.sum(1))]
        self.search = partial(import_module("cykernels").search, x, table, 16)

    def time_search(self, order: str, queries: int) -> None:
        self.search()


class SoftLabels(Rounds):
    param_names, params = ("probabilities",), ("normal", "subnormal")

    def setup(self, probabilities: str) -> None:
        require("cross_entropy_and_grad")
        rng = np.random.default_rng(0)
        logits = rng.standard_normal((256, 10_000), np.float32)
        depth = 20 if probabilities == "normal" else 100
        labels = np.exp(-depth * rng.random(logits.shape, np.float32))
        self.loss = partial(import_module("cykernels").cross_entropy_and_grad, logits, labels)
        try:
            self.loss()
        except TypeError as error:
            raise NotImplementedError("this commit does not take probabilities") from error

    def time_cross_entropy_and_grad(self, probabilities: str) -> None:
        self.loss()
