"""Exact neighbour graphs for scikit-learn's pipelines. Only this module needs scikit-learn."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
import sklearn
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, csr_matrix
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from ._inputs.arguments import Array, as_choice, as_integer, as_number
from ._ops.range_search import Neighbors, range_search
from ._ops.search import search

__all__ = ["KNeighborsTransformer", "RadiusNeighborsTransformer"]

_DTYPES = [np.float64, np.float32, np.float16]  # Any other is converted to the first.


class _NeighborsTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    mode: str
    metric: str

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Keep `X`, of shape (n_samples_fit, n_features), as the rows to search."""
        self._check_parameters()
        self._rows = validate_data(self, X, dtype=_DTYPES, order="C")
        self.n_samples_fit_ = self._n_features_out = len(self._rows)
        return self

    def transform(self, X: ArrayLike) -> Any:
        """A CSR matrix of shape (len(X), n_samples_fit), with the nearest first in each row."""
        check_is_fitted(self)
        queries = validate_data(self, X, dtype=_DTYPES, reset=False)
        rows = self._rows.astype(np.float64, copy=False) if queries.itemsize == 8 else self._rows
        return self._as_graph(*self._find(queries, rows))

    def fit_transform(self, X: ArrayLike, y: object = None) -> Any:
        """The graph of `X` with itself, in which each sample is its own first neighbour."""
        values, indices, offsets = self.fit(X)._find(None, self._rows)
        samples = np.arange(len(offsets))
        return self._as_graph(
            np.insert(values, offsets[:-1], self.metric == "cosine"),
            np.insert(indices, offsets[:-1], samples[:-1]),
            offsets + samples,
        )

    def _check_parameters(self) -> None:
        as_choice(type(self).__name__, "mode", self.mode, ("distance", "connectivity"))
        as_choice(type(self).__name__, "metric", self.metric, ("euclidean", "cosine"))

    def _find(self, queries: Array | None, rows: Array) -> Neighbors:
        raise NotImplementedError

    def _as_graph(self, values: Array, indices: Array, offsets: Array) -> Any:
        weights = values.astype(np.float64)
        if self.mode == "connectivity":
            weights.fill(1)
        elif self.metric == "cosine":
            weights = 1 - weights
        graph = csr_matrix((weights, indices, offsets), (len(offsets) - 1, self.n_samples_fit_))
        return (
            csr_array(graph) if sklearn.get_config().get("sparse_interface") == "sparray" else graph
        )


class KNeighborsTransformer(_NeighborsTransformer):
    """Turns samples into the graph of their nearest neighbours, as scikit-learn's class does.

    Parameters
    ----------
    n_neighbors : int, default 5
        With ``mode="distance"`` a row has one more, since a sample counts as its own neighbour.
    mode : {"distance", "connectivity"}
        Whether the graph holds distances or ones.
    metric : {"euclidean", "cosine"}
        The cosine distance is 1 minus the cosine.
    """

    def __init__(self, n_neighbors: int = 5, mode: str = "distance", metric: str = "euclidean"):
        self.n_neighbors, self.mode, self.metric = n_neighbors, mode, metric

    def _check_parameters(self) -> None:
        super()._check_parameters()
        op = type(self).__name__
        if as_integer(op, "n_neighbors", self.n_neighbors) < 1:
            raise ValueError(f"{op}: n_neighbors is {self.n_neighbors}; it must be 1 or more")

    def _find(self, queries: Array | None, rows: Array) -> Neighbors:
        k = self.n_neighbors + (self.mode == "distance")
        if k > len(rows):
            raise ValueError(
                f"{type(self).__name__}: each row of the graph needs {k} neighbours, but "
                f"n_samples = {len(rows)} were fitted"
            )
        values, indices = search(queries, rows, k - (queries is None), metric=self.metric)
        return Neighbors(
            values.ravel(), indices.ravel(), np.arange(len(values) + 1) * values.shape[1]
        )


class RadiusNeighborsTransformer(_NeighborsTransformer):
    """Turns samples into the graph of their neighbours within a radius, as scikit-learn's does.

    Parameters
    ----------
    radius : float, default 1.0
        A sample at exactly this distance is a neighbour.
    mode, metric
        As for `KNeighborsTransformer`.
    """

    def __init__(self, radius: float = 1.0, mode: str = "distance", metric: str = "euclidean"):
        self.radius, self.mode, self.metric = radius, mode, metric

    def _check_parameters(self) -> None:
        super()._check_parameters()
        op = type(self).__name__
        if not as_number(op, "radius", self.radius) >= 0:
            raise ValueError(f"{op}: radius is {self.radius}; it must be 0 or more")

    def _find(self, queries: Array | None, rows: Array) -> Neighbors:
        # The graph holds float64, so the threshold must not be rounded to the rows' dtype.
        radius = np.float64(self.radius)
        threshold = 1 - radius if self.metric == "cosine" else radius
        return range_search(queries, rows, threshold, metric=self.metric, max_results=2**63 - 1)
