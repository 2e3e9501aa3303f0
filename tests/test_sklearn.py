"""The transformers for scikit-learn."""

import numpy as np
import pytest
from arrays import normal
from harness import python, raises
from numpy.testing import assert_allclose, assert_array_equal

pytest.importorskip("sklearn")

from sklearn import cluster, datasets, manifold, metrics, neighbors
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import cykernels as ck
from cykernels.sklearn import KNeighborsTransformer, RadiusNeighborsTransformer

every_metric = pytest.mark.parametrize("metric", ["euclidean", "cosine"])


@parametrize_with_checks(
    [
        KNeighborsTransformer(),
        KNeighborsTransformer(2, "connectivity", "cosine"),
        RadiusNeighborsTransformer(),
        RadiusNeighborsTransformer(0.1, "connectivity", "cosine"),
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)


@every_metric
@pytest.mark.parametrize("mode", ["distance", "connectivity"])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("kind", [KNeighborsTransformer, RadiusNeighborsTransformer])
def test_the_graph_is_scikit_learns(rng, kind, dtype, mode, metric):
    fitted, new = normal(rng, (200, 6), dtype, 1), normal(rng, (30, 6), dtype, 1)
    options = {"mode": mode, "metric": metric}
    if kind is RadiusNeighborsTransformer:
        options["radius"] = 1.8 if metric == "euclidean" else 0.2
    ours, theirs = kind(**options), getattr(neighbors, kind.__name__)(**options)
    for method, samples in [("fit_transform", fitted), ("transform", new), ("transform", fitted)]:
        got, want = getattr(ours, method)(samples), getattr(theirs, method)(samples)
        assert (type(got), got.shape, got.dtype) == (type(want), want.shape, np.float64)
        if mode == "connectivity":  # Its rows need no order.
            got, want = got.sorted_indices(), want.sorted_indices()
        assert got.nnz > 2 * len(samples)
        assert_array_equal(got.indptr, want.indptr)
        assert_array_equal(got.indices, want.indices)
        assert_allclose(got.data, want.data, atol=1e-6)


@every_metric
def test_range_search_is_scikit_learns_radius_search(rng, metric):
    x, table = normal(rng, (40, 8), "f8", 1), normal(rng, (900, 8), "f8", 1)
    radius = 2.2 if metric == "euclidean" else 0.25
    model = neighbors.NearestNeighbors(radius=radius, metric=metric).fit(table)
    for queries in (x, None):
        want = model.radius_neighbors_graph(queries, mode="distance", sort_results=True)
        got = ck.range_search(queries, table, 0.75 if metric == "cosine" else radius, metric=metric)
        assert_array_equal(got.offsets, want.indptr)
        assert_array_equal(got.indices, want.indices)
        assert_allclose(1 - got.values if metric == "cosine" else got.values, want.data)


@pytest.mark.filterwarnings("error")  # Such as the one for a graph whose rows are not sorted.
def test_a_pipeline_with_dbscan():
    x, _ = datasets.make_moons(300, noise=0.05, random_state=0)
    pipeline = make_pipeline(
        RadiusNeighborsTransformer(0.2), cluster.DBSCAN(0.2, metric="precomputed")
    )
    assert_array_equal(pipeline.fit_predict(x), cluster.DBSCAN(0.2).fit_predict(x))
    assert set(pipeline[-1].labels_) == {0, 1}


@pytest.mark.filterwarnings("error")
def test_a_pipeline_with_tsne():
    x, labels = datasets.make_blobs(90, 10, random_state=0)
    tsne = manifold.TSNE(perplexity=8, max_iter=300, metric="precomputed", init="random")
    pipeline = make_pipeline(KNeighborsTransformer(26), tsne.set_params(random_state=0))
    assert metrics.silhouette_score(pipeline.fit_transform(x), labels) > 0.5


def test_a_duplicate_does_not_displace_a_sample_from_its_own_row():
    graph = KNeighborsTransformer(1).fit_transform([[1], [1], [1], [5]])
    assert graph.indices.tolist() == [0, 1, 1, 0, 2, 0, 3, 0]
    assert graph.data.tolist() == [0, 0, 0, 0, 0, 0, 0, 4]


def test_float64_queries_are_not_rounded_to_the_fitted_dtype():
    model = KNeighborsTransformer(1).fit(np.float32([[4e6], [0]]))
    assert_allclose(model.transform([[4e6 + 0.01]]).data[0], 0.01, rtol=1e-6)


@pytest.mark.parametrize(
    ("kind", "key", "value"),
    [
        (KNeighborsTransformer, "n_neighbors", 0),
        (KNeighborsTransformer, "metric", "manhattan"),
        (RadiusNeighborsTransformer, "mode", "weights"),
        (RadiusNeighborsTransformer, "radius", np.nan),
    ],
)
def test_bad_parameters(kind, key, value):
    with raises(ValueError, kind.__name__, key):
        kind(**{key: value}).fit(np.eye(9))


@pytest.mark.process
def test_only_that_module_imports_scikit_learn():
    assert (
        python("import sys, cykernels; print({'sklearn', 'scipy'} & set(sys.modules))") == "set()"
    )
