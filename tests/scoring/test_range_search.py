"""range_search. test_filters.py has what it shares with search."""

import pickle

import numpy as np
import pytest
from arrays import STORED, fortran, normal, stored_as
from harness import check, raises
from numpy import inf, nan
from numpy.testing import assert_array_equal

from cykernels import Neighbors, range_search, search

THRESHOLDS = {"dot": 9.0, "cosine": 0.2, "euclidean": 4.0}
every_metric = pytest.mark.parametrize("metric", THRESHOLDS)
every_table = pytest.mark.parametrize("stored", STORED, ids=str)


def threshold_for(metric, width):
    return THRESHOLDS[metric] * (1 if metric == "cosine" else width**0.5)


def as_dense(found, n_rows):
    dense = np.full((len(found.offsets) - 1, n_rows), nan)
    dense[np.repeat(np.arange(len(dense)), np.diff(found.offsets)), found.indices] = found.values
    return dense


@every_metric
@every_table
def test_every_kind_of_table(rng, stored, metric):
    for width in (2, 34):
        table = stored_as(normal(rng, (150, width), spread=3), stored)
        for queries in (None, *(normal(rng, (count, width), spread=3) for count in (1, 14))):
            found = check(range_search, queries, table, threshold_for(metric, width), metric=metric)
            assert found[0].size or queries is not None


@every_metric
@every_table
@pytest.mark.parametrize("rows", [5, 1300])
def test_a_table_against_itself_is_symmetric(rng, stored, metric, rows):
    table = stored_as(normal(rng, (rows, 20), spread=3), stored)
    threshold = threshold_for(metric, 20) if rows > 5 else inf if metric == "euclidean" else -inf
    for filters in ({}, {"candidates": np.arange(rows)}):
        dense = as_dense(range_search(None, table, threshold, metric=metric, **filters), rows)
        assert_array_equal(dense, dense.T)
        assert np.isnan(dense.diagonal()).all()
        assert not np.isnan(dense).all()


def test_more_rows_than_one_task_takes(rng):
    table = normal(rng, (1250, 3), spread=1)
    check(range_search, None, table, 0.3, metric="euclidean", mask=rng.random((1250, 1250)) < 0.6)


@every_metric
@pytest.mark.parametrize("queries", [1, 25])
@pytest.mark.parametrize("layout", [np.asarray, fortran])
def test_the_test_is_on_the_value_that_is_returned(rng, setting, metric, queries, layout):
    x, table = normal(rng, (queries, 33)), layout(normal(rng, (200, 33)))
    values, indices = search(x, table, 200, metric=metric)
    tighter = np.float64(-inf if metric == "euclidean" else inf)
    for count in range(1, 200, 9):
        edge = values[0, count - 1]
        for threshold, want in [
            (edge, count),
            (np.nextafter(np.float64(edge), tighter), count - 1),
        ]:
            found = range_search(x, table, threshold, metric=metric)
            assert found.offsets[1] == want
            assert_array_equal(found.values[:want], values[0, :want])
            assert_array_equal(found.indices[:want], indices[0, :want])


@pytest.mark.parametrize("threshold", [0.7, np.float64(0.7), np.float32(0.7), 1e300, -1e300])
def test_the_threshold_compares_as_in_numpy(threshold):
    table = np.float32([[inf], [0.7], [-inf]])
    with np.errstate(over="ignore"):
        want = table[table >= threshold]
    assert_array_equal(range_search([1], table, threshold).values, want)


def test_nan_never_passes():
    table = np.float32([[nan], [-inf], [2], [inf]] * 20)
    assert check(range_search, [1], table, -inf)[0].tolist() == [inf] * 20 + [2] * 20 + [-inf] * 20
    assert check(range_search, [1], table, inf, metric="euclidean")[0].size == 60
    assert check(range_search, [1], table, -inf, metric="cosine")[0].tolist() == [1] * 20


def test_ties_go_to_the_lower_index():
    table = np.float32(np.arange(9000) % 3 - 1)[:, None] * np.float32([1, -0.0])
    values, indices, _ = check(range_search, [1, 1], table, 0)
    assert_array_equal(indices, np.argsort(-table[:, 0], kind="stable")[:6000])
    assert not np.signbit(values).any()


def test_a_row_finds_its_duplicates_at_zero():
    found = check(range_search, None, [[1], [1], [5]], 0, metric="euclidean")
    assert [each.tolist() for each in found] == [[0, 0], [1, 0], [0, 1, 2, 2]]


def test_a_shared_offset_does_not_shrink_a_distance():
    table = np.float32([[4e5, 4e5], [4e5, 4e5 + 5]])
    assert not range_search(None, table, 2, metric="euclidean").indices.size
    assert range_search(None, table, 5, metric="euclidean").values.tolist() == [5, 5]


@pytest.mark.parametrize(
    ("dtype", "size"), [("f4", 1e-41), ("f4", 1e-25), ("f4", 1e20), ("f8", 1e-320), ("f8", 1e307)]
)
def test_distances_whose_squares_leave_the_range(setting, dtype, size):
    table = np.array([[4, 0], [1, 0], [0, 2]], dtype) * np.array(size, dtype)
    assert range_search([0, 0], table, 3 * size, metric="euclidean").indices.tolist() == [1, 2]


@pytest.mark.parametrize(("x", "table"), [((0, 3), (2, 3)), ((2, 2, 3), (0, 3)), ((2, 0), (3, 0))])
def test_empty_shapes(x, table):
    check(range_search, np.ones(x), np.ones(table), 0)
    check(range_search, None, np.ones(table), 0)


def test_more_hits_than_a_threads_buffer_holds(rng):
    x, table = normal(rng, (40, 4)), normal(rng, (5000, 4))
    found, best = range_search(x, table, -inf), search(x, table, 5000)
    assert_array_equal(found.offsets, np.arange(41) * 5000)
    assert_array_equal(found[:2], [best.values.ravel(), best.indices.ravel()])


def test_max_results(setting):
    table = np.ones((30, 2))
    assert range_search(None, table, 0, max_results=30 * 29).indices.size == 30 * 29
    with raises(ValueError, "range_search", "max_results=869"):
        range_search(None, table, 0, max_results=30 * 29 - 1)


def test_too_many_results_are_noticed_long_before_the_end():
    with raises(ValueError, "range_search", "max_results"):
        range_search(np.ones((50, 1)), np.broadcast_to(1.0, (2**44, 1)), 0, max_results=10**5)


@pytest.mark.parametrize(
    ("error", "key", "value"),
    [
        (ValueError, "threshold", nan),
        (TypeError, "threshold", [0.5, 0.5]),
        (ValueError, "max_results", -1),
        (TypeError, "max_results", 1.5),
        (ValueError, "metric", "l2"),
    ],
)
def test_bad_arguments(error, key, value):
    with raises(error, "range_search", key):
        range_search(**{"queries": None, "weight": np.ones((3, 2)), "threshold": 1, key: value})


def test_the_result_pickles_and_is_a_csr_matrix():
    found = pickle.loads(pickle.dumps(range_search([[1], [-1]], [[2], [-3], [4]], 0)))
    assert type(found) is Neighbors
    graph = pytest.importorskip("scipy.sparse").csr_array(found, (2, 3))
    assert graph.toarray().tolist() == [[2, 0, 4], [0, 3, 0]]
