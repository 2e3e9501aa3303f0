"""search."""

import pickle
from functools import partial

import numpy as np
import pytest
from arrays import STORED, fortran, normal, stored_as, swapped
from harness import check, raises
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal

from cykernels import QuantizedTable, TopK, quantize, reference, search

every_metric = pytest.mark.parametrize("metric", ["dot", "cosine", "euclidean"])
every_table = pytest.mark.parametrize("stored", STORED, ids=str)
few_and_many = pytest.mark.parametrize("queries", [1, 25])


@every_metric
@every_table
def test_every_kind_of_table(rng, stored, metric):
    for width in (2, 14, 34, 200):
        table = stored_as(normal(rng, (300, width)), stored)
        for queries in (1, 3, 14):
            check(search, normal(rng, (queries, width)), table, 5, metric=metric)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_every_k(rng, dtype):
    x, table = normal(rng, (2, 3)), normal(rng, (1100, 3), dtype)
    for k in (*range(20), 63, 64, 65, 129, 549, 550, 551, 1100):
        check(search, x, table, k)


@pytest.mark.parametrize("k", [1, 7, 40, 3000])
@pytest.mark.parametrize(
    "scores",
    [
        lambda n: np.arange(n),
        lambda n: -np.arange(n),
        lambda n: np.zeros(n),
        lambda n: np.arange(n) % 7,
        lambda n: np.arange(n) // 50,
        lambda n: np.where(np.arange(n) % 2, 0.0, -0.0),
        lambda n: np.where(np.arange(n) < n - 3, nan, -inf),
    ],
    ids=["rising", "falling", "equal", "sawtooth", "steps", "signed zeros", "nan"],
)
def test_ties_go_to_the_lower_index_in_any_order(scores, k):
    x, table = np.float32([[1], [-1]]), scores(9000).astype(np.float32)[:, None]
    assert_array_equal(check(search, x, table, k)[1], reference.search(x, table, k)[1])


def test_nan_ranks_last_and_empty_places_come_after_it():
    table, mask = np.array([[nan], [-inf], [2], [inf], [9]]), np.arange(5) < 4
    values, indices = check(search, [1.0], table, 5, mask=mask)
    assert_array_equal(indices, [3, 2, 1, 0, -1])
    assert_array_equal(values, [inf, 2, -inf, nan, -inf])
    values, indices = check(search, [1.0], table, 5, mask=mask, metric="euclidean")
    assert_array_equal(indices, [2, 1, 3, 0, -1])
    assert_array_equal(values, [1, inf, inf, nan, inf])


@pytest.mark.parametrize("shape", [(), (5000,), (3, 1, 5000), (4, 5000), (3, 4, 5000), (4, 1)])
@pytest.mark.parametrize("k", [3, 30])
def test_masks(rng, shape, k):
    mask = np.asarray(rng.random(shape) < (0.004 if 5000 in shape else 0.5))
    check(search, normal(rng, (3, 4, 6)), normal(rng, (5000, 6)), k, mask=mask)


@every_metric
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_table_in_fortran_order(rng, metric, dtype):
    check(search, normal(rng, (2, 7)), fortran(normal(rng, (1001, 7), dtype)), 3, metric=metric)


def test_more_queries_than_one_task_takes(rng):
    x, table = normal(rng, (2403, 5)), normal(rng, (40, 5))
    check(search, x, table, 2, mask=rng.random((2403, 40)) < 0.5, metric="cosine")


@every_table
@few_and_many
def test_a_row_equal_to_the_query_is_at_zero(rng, setting, stored, queries):
    table = stored_as(normal(rng, (100, 74)) + 3, stored)
    rows = table.dequantize() if isinstance(table, QuantizedTable) else table
    values, indices = search(rows[:queries], table, 1, metric="euclidean")
    assert_array_equal(indices[:, 0], np.arange(queries))
    assert values.tobytes() == bytes(values.nbytes)


@few_and_many
def test_distances_survive_a_shared_offset(rng, queries):
    x, table = (rng.integers(-64, 64, (n, 40)).astype(np.float32) / 64 for n in (queries, 500))
    moved = check(search, x + 1e5, table + 1e5, 10, metric="euclidean")
    assert_array_equal(moved, check(search, x, table, 10, metric="euclidean"))


@every_metric
def test_a_query_has_the_same_neighbours_in_any_batch(rng, metric):
    x, table = normal(rng, (40, 96)), normal(rng, (2000, 96))
    alone = [search(query, table, 5, metric=metric).indices for query in x]
    for count in (2, 19, 20, 40):
        assert_array_equal(search(x[:count], table, 5, metric=metric).indices, alone[:count])


@few_and_many
@pytest.mark.parametrize(("dtype", "size"), [("f4", 1e30), ("f8", 1e300)])
def test_cosine_ignores_lengths(rng, queries, dtype, size):
    x, table = normal(rng, (queries, 21), dtype), normal(rng, (50, 21), dtype)
    want = check(search, x, table, 5, metric="cosine")
    lengths = rng.choice([1 / size, 1, size], (50, 1)).astype(dtype)
    got = check(search, x * lengths[:queries], table * lengths, 5, metric="cosine")
    assert_allclose(got, want, rtol=1e-5)


@every_table
def test_a_zero_vector_has_cosine_zero(stored):
    table = stored_as(np.float32([[-1, -1], [0, 0], [1, 1]]), stored)
    values, indices = check(search, [[2, 2], [0, 0]], table, 3, metric="cosine")
    assert_array_equal(indices, [[2, 1, 0], [0, 1, 2]])
    assert_allclose(values, [[1, 0, -1], [0, 0, 0]], rtol=1e-6)


@every_metric
@pytest.mark.parametrize(
    ("x", "table", "k"), [((0, 3), (2, 3), 1), ((2, 3), (0, 3), 0), ((2, 0), (3, 0), 2)]
)
def test_empty_shapes(x, table, k, metric):
    assert check(search, np.ones(x), np.ones(table), k, metric=metric)[1].shape == (x[0], k)


def test_the_result_has_names_and_pickles():
    found = pickle.loads(pickle.dumps(search([1.0], [[2.0], [3.0]], 1)))
    assert (found.values, found.indices) == (3, 1)


@pytest.mark.parametrize(
    ("error", "key", "value"),
    [
        (ValueError, "k", -1),
        (ValueError, "k", 4),
        (TypeError, "k", 1.0),
        (ValueError, "metric", "l2"),
        (TypeError, "mask", [1, 0, 1]),
        (TypeError, "mask", [0.0, -inf, 0.0]),
        (ValueError, "mask", [True, False]),
        (ValueError, "queries", np.ones(3)),
    ],
)
def test_bad_arguments(error, key, value):
    with raises(error, "search", key):
        search(**{"queries": np.ones(2), "weight": np.ones((3, 2)), "k": 1, key: value})


def test_a_pickle_of_the_first_release_opens():
    stored = b"ccykernels._ops.top_k\nTopK\n(I3\nI1\nt\x81."
    assert type(found := pickle.loads(stored)) is TopK
    assert (found.values, found.indices) == (3, 1)
    assert b"_ops" not in pickle.dumps(found)


EXTREMES = [
    *(("f4", size) for size in (1e-41, 1e-25, 1e-19, 1e19, 1e20, 3e37)),
    *(("f8", size) for size in (1e-320, 1e-170, 1e160, 1e307)),
]


@few_and_many
@pytest.mark.parametrize(("dtype", "size"), EXTREMES)
def test_distances_whose_squares_leave_the_range(setting, queries, dtype, size):
    table = np.array([[4, 0], [1, 0], [0, 2]], dtype) * np.array(size, dtype)
    values, indices = search(np.zeros((queries, 2)), table, 3, metric="euclidean")
    assert_array_equal(indices, [[1, 2, 0]] * queries)
    assert_allclose(values, [table.max(1)[[1, 2, 0]]] * queries, rtol=1e-6)


@few_and_many
@pytest.mark.parametrize(("dtype", "size"), [*EXTREMES, ("f4", 3e38), ("f8", 1.7e308)])
def test_cosines_of_very_short_and_very_long_vectors(setting, queries, dtype, size):
    table = np.array([[1, 9, 0], [size, size, size], [0, 0, 0], [-size, 0, 0]], dtype)
    for length in (1, size):
        values, indices = search(np.full((queries, 3), length, dtype), table, 4, metric="cosine")
        assert_array_equal(indices, [[1, 0, 2, 3]] * queries)
        assert_allclose(values, [[1, 10 / 246**0.5, 0, -(3**-0.5)]] * queries, rtol=1e-6)


@pytest.mark.parametrize("size", [1e-320, 1e-60, 1e60, 1e308])
def test_a_float64_query_of_any_length_keeps_its_direction(size):
    found = search([[size, 0], [0, -size]], np.float32([[0, -1], [1, 0]]), 1, metric="cosine")
    assert_allclose(found, [[[1], [1]], [[1], [0]]], rtol=1e-6)


@few_and_many
@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
@pytest.mark.parametrize("layout", [np.asarray, fortran, swapped, partial(quantize, bits=8)])
@pytest.mark.parametrize("k", [4, 40])
def test_rows_of_every_size_in_one_table(rng, queries, metric, layout, k):
    sizes = np.float32(10.0 ** rng.choice([-30, -22, -10, 0, 18, 30], (700, 1)))
    table = layout(normal(rng, (700, 19)) * sizes)
    check(search, normal(rng, (queries, 19)) * sizes[:queries], table, k, metric=metric)


@every_table
@few_and_many
def test_a_cosine_never_leaves_its_range(rng, setting, stored, queries):
    table = stored_as(normal(rng, (queries, 6), spread=9), stored)
    rows = table.dequantize() if isinstance(table, QuantizedTable) else table.astype(float)
    for sign in (1, -1):
        values = search(sign * rows, table, queries, metric="cosine").values
        assert 0.999 < abs(values).max() <= 1
    assert search(np.float32([1, 4]), np.float32([[1, 4]]), 1, metric="cosine").values <= 1


def test_equal_distances_tie_even_if_their_squares_differ():
    table = np.float32([[2800, 0.71], [2800, 0]])
    assert_array_equal(check(search, [0, 0], table, 2, metric="euclidean"), [[2800, 2800], [0, 1]])


@every_metric
@pytest.mark.parametrize(("queries", "k"), [(1, 1), (1, 16), (14, 16), (14, 50)])
@pytest.mark.parametrize("layout", [np.asarray, fortran])
def test_a_sorted_table(rng, setting, metric, queries, k, layout):
    angles = np.repeat(np.linspace(3, -0.5, 10_000), 3)  # Each score rises, ties, and then falls.
    table = layout(np.float32([np.cos(angles), np.sin(angles)]).T.copy())
    x, allowed = table[rng.integers(20_000, 30_000, queries)], rng.random((queries, 30_000)) < 0.7
    values, indices = search(x, table, len(table), metric=metric)
    kept = np.argsort(~np.take_along_axis(allowed, indices, 1), 1, kind="stable")[:, :k]
    for mask, places in [(None, np.arange(k)[None]), (allowed, kept)]:
        want = [np.take_along_axis(each, places, 1) for each in (values, indices)]
        assert_array_equal(search(x, table, k, metric=metric, mask=mask), want)


def test_a_mask_in_any_order_of_axes(rng):
    mask = (rng.random((50, 4, 3)) < 0.3).T[::-1]
    check(search, normal(rng, (2, 3, 4, 6)), normal(rng, (50, 6)), 5, mask=mask)


@every_metric
@every_table
@pytest.mark.parametrize(("queries", "width"), [(2, 262_200), (13, 33_002), (25, 4_610)])
def test_rows_that_are_scored_in_chunks(rng, metric, stored, queries, width):
    table = stored_as(normal(rng, (70 if queries == 25 else 3, width)), stored)
    check(search, normal(rng, (queries, width)), table, 3, metric=metric)
