"""The 8-bit screen, which must change no result, and SearchIndex.

`check` compares small calls, which are not screened, with stressed ones, which are.
"""

import pickle
from functools import partial

import numpy as np
import pytest
from arrays import STORED, Tensor, fortran, normal, stored_as, strided, swapped
from harness import TARGETS, Setting, assert_same_bits, check, raises
from numpy.testing import assert_array_equal

import cykernels as ck
from cykernels._runtime import dispatch

METRICS = ["dot", "cosine", "euclidean"]
every_metric = pytest.mark.parametrize("metric", METRICS)
every_table = pytest.mark.parametrize("stored", STORED, ids=str)


@pytest.fixture(params=TARGETS)
def screened(request):
    """Every call that can be screened is, on one target."""
    with Setting(request.param, 2, True).applied():
        if not dispatch.current_screen():
            pytest.skip("this target has no screen")
        yield


def unscreened(function, *args, **kwargs):
    dispatch.use_screen(False)
    try:
        return function(*args, **kwargs)
    finally:
        dispatch.use_screen(True)


def assert_same(got, want):
    for each, other in zip(got, want, strict=True):
        assert_same_bits(each, other)


def with_specials(rng, x):
    x.flat[rng.integers(0, x.size, 12)] = [np.nan, np.inf, -np.inf] * 4
    x[rng.integers(0, len(x), 2)] = 0
    return x


def worst_rounding(rng, x):
    """Each value lies just short of halfway between two codes, always on the same side."""
    x = np.round(15 * x) + 0.499
    x[:, 0] = rng.choice([63, 127], len(x))
    return x


# Each takes normal vectors, of which the first few will be the queries.
KINDS = {
    "normal": lambda rng, x: x,
    "offset": lambda rng, x: x + 1e4,
    "one huge column": lambda rng, x: x * np.where(np.arange(x.shape[1]), 1, 1e4),
    "near-duplicates": lambda rng, x: x[0] + 1e-6 * x,
    "duplicates": lambda rng, x: x[rng.integers(0, 40, len(x))],
    "signs": lambda rng, x: np.sign(x),
    "constant rows": lambda rng, x: x[:, :1] + 0 * x,
    "sparse": lambda rng, x: x * (rng.random(x.shape) < 0.05),
    "worst rounding": worst_rounding,
    "tiny": lambda rng, x: x * 2.0**-31,
    "huge": lambda rng, x: x * 2.0**38,
    "every size": lambda rng, x: x * 2.0 ** rng.integers(-140, 120, (len(x), 1)),
    "specials": with_specials,
    "a late cluster": lambda rng, x: np.where(
        np.arange(len(x))[:, None] % 900 < 150, 3 + x / 99, x
    ),
    "sorted": lambda rng, x: x + np.linspace(9, 0, len(x))[:, None] ** 2 % 50,
}


@every_metric
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_the_screen_changes_no_bit(rng, screened, dtype, kind, metric):
    for width, k in [(16, 1), (45, 20), (130, 4)]:
        vectors = KINDS[kind](rng, rng.standard_normal((1200, width))).astype(dtype)
        x, table = vectors[:29], vectors[29:]
        index = ck.SearchIndex(table, metric)
        for queries in (x, x[:3], x[0]):
            want = unscreened(ck.search, queries, table, k, metric=metric)
            assert_same(ck.search(queries, table, k, metric=metric), want)
            assert_same(index.search(queries, k), want)
        for op, limit in [(ck.search, k), (ck.range_search, np.nan_to_num(want.values[-1]))]:
            call = partial(op, None, table[:400], limit, metric=metric)
            assert_same(call(), unscreened(call))


@every_metric
@pytest.mark.parametrize("kind", KINDS)
def test_no_row_is_ruled_out_at_its_own_value(rng, screened, kind, metric):
    """The bound holds for a pair if the pair passes a threshold that is its exact value."""
    vectors = KINDS[kind](rng, rng.standard_normal((330, 70))).astype(np.float32)
    x, table = vectors[:30], vectors[30:]
    index = ck.SearchIndex(table, metric)
    for query in x:
        values, rows = unscreened(ck.search, query, table, 3, metric=metric)
        for value, row in zip(values[values == values], rows, strict=False):
            assert row in index.range_search(query, value).indices


@every_metric
@every_table
def test_every_kind_of_table(rng, stored, metric):
    for width in (16, 38, 200):
        x, table = normal(rng, (27, width)), stored_as(normal(rng, (700, width)) + 1, stored)
        want = check(ck.search, x, table, 2, metric=metric)
        assert_same(
            ck.SearchIndex(table, metric).search(x, 2), ck.search(x, table, 2, metric=metric)
        )
        check(ck.range_search, x, table, float(np.median(want[0])), metric=metric)


@every_metric
@every_table
@pytest.mark.parametrize("layout", [np.asarray, fortran, strided, swapped])
def test_an_index_gives_the_bits_of_search(rng, screened, layout, stored, metric):
    table, x = stored_as(normal(rng, (900, 34)), stored), normal(rng, (14, 34))
    if isinstance(table, ck.QuantizedTable):
        table = ck.QuantizedTable(layout(table.data), table.bits)
    else:
        table = layout(table)
    index = ck.SearchIndex(table, metric)
    for count in (1, 2, 14):
        want = unscreened(ck.search, x[:count], table, 3, metric=metric)
        assert_same(index.search(x[:count], 3), want)


@pytest.mark.parametrize("queries", [1, 26, None])
def test_filters(rng, screened, queries):
    table = normal(rng, (800, 24))
    x, count = None if queries is None else normal(rng, (queries, 24)), queries or 800
    index = ck.SearchIndex(table)
    for filters in [
        {"mask": rng.random(800) < 0.2},
        {"mask": rng.random(800) < 0.95},
        {"mask": rng.random((count, 800)) < 0.02},
        {"candidates": rng.integers(-1, 800, 700)},
        {"exclude": ck.search(x, table, 3).indices},
    ]:
        for op, limit in [(ck.search, 3), (ck.range_search, 12)]:
            want = unscreened(op, x, table, limit, **filters)
            assert_same(op(x, table, limit, **filters), want)
            assert_same(getattr(index, op.__name__)(x, limit, **filters), want)


@every_metric
def test_calls_that_are_large_enough_to_be_screened(rng, metric):
    x, table = normal(rng, (130, 128)), normal(rng, (9000, 128))
    index = ck.SearchIndex(table, metric)
    for queries in (x, x[0]):
        want = unscreened(ck.search, queries, table, 3, metric=metric)
        assert_same(ck.search(queries, table, 3, metric=metric), want)
        assert_same(index.search(queries, 3), want)


def test_the_largest_codes_do_not_saturate(screened):
    table = np.ones((100, 4096), np.float32) * np.float32([[-1], [1]] * 50)
    found = ck.SearchIndex(table).range_search(np.ones(4096), 4096)
    assert found.indices.tolist() == list(range(1, 100, 2))


def test_an_index_rules_out_rows_without_reading_them(rng, screened, tmp_path):
    """Breaks the promise that a read-only table does not change, to see which rows are read."""
    np.save(tmp_path / "table.npy", normal(rng, (5000, 64)))
    table, writable = (np.load(tmp_path / "table.npy", mmap_mode=mode) for mode in ("r", "r+"))
    index, x = ck.SearchIndex(table), np.array(table[7])
    writable[:] = x
    assert 7 in (found := index.range_search(x, 0.99 * x @ x).indices)
    assert len(found) < 10


def read_only_view(array):
    view = array.view()
    view.flags.writeable = False
    return view


def locked_for_now(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    "form",
    [
        np.asanyarray,
        read_only_view,
        locked_for_now,
        lambda array: Tensor(read_only_view(array)),
        lambda array: np.frombuffer(array.data.toreadonly(), array.dtype).reshape(array.shape),
        lambda array: ck.QuantizedTable(read_only_view(array), 8),
    ],
)
@pytest.mark.parametrize("mmap_mode", [None, "r+", "c"])
def test_an_index_copies_any_table_that_is_not_mapped_read_only(rng, tmp_path, form, mmap_mode):
    np.save(tmp_path / "table.npy", ck.quantize(normal(rng, (50, 20))).data)
    source = np.load(tmp_path / "table.npy", mmap_mode)
    table = form(source)
    index, x = ck.SearchIndex(table), np.ones(table.shape[1])
    want = ck.search(x, table, 5)
    source.flags.writeable = True
    source[:] = 0
    assert_same(index.search(x, 5), want)


@pytest.mark.parametrize("shape", [(0, 20), (5, 0), (5, 3), (2, 17_000), (2, 600_000)])
def test_an_index_of_a_table_that_cannot_be_screened(rng, shape):
    table, k = normal(rng, shape), min(shape[0], 2)
    index = ck.SearchIndex(table, "cosine")
    assert len(index) == shape[0]
    assert_same(index.search(table, k), ck.search(table, table, k, metric="cosine"))


@pytest.mark.parametrize("stored", [STORED[0], STORED[-1]])
def test_a_pickle_holds_only_the_table_and_the_metric(rng, stored):
    table = stored_as(normal(rng, (3000, 32)), stored)
    pickled = pickle.dumps(ck.SearchIndex(table, "euclidean"))
    assert len(pickled) < len(pickle.dumps(table)) + 100
    found = pickle.loads(pickled).search(np.ones(32), 4)
    assert_same(found, ck.search(np.ones(32), table, 4, metric="euclidean"))


def test_a_pickle_of_the_first_index_opens():
    index = pickle.loads(b"ccykernels\nSearchIndex\n(((F1\nl(F5\nllVeuclidean\ntR.")
    assert_array_equal(index.search([4], 2), [[1, 3], [1, 0]])


@pytest.mark.parametrize(
    ("error", "key", "value"),
    [
        (ValueError, "metric", "l2"),
        (ValueError, "weight", np.ones(3)),
        (TypeError, "weight", np.ones((2, 2), complex)),
    ],
)
def test_bad_arguments(error, key, value):
    with raises(error, "SearchIndex", key):
        ck.SearchIndex(**{"weight": np.eye(2), key: value})
