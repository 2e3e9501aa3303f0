"""The 8-bit screen, which must change no result.

`check` compares small calls, which are not screened, with stressed ones, which are.
"""

import contextlib
from functools import partial

import numpy as np
import pytest
from arrays import STORED, fortran, normal, stored_as, strided, swapped
from harness import TARGETS, Setting, assert_same, check

import cykernels as ck
from cykernels._runtime import dispatch
from cykernels._scoring.screen import count_ruled_out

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


@contextlib.contextmanager
def ruling_out(least=1):
    """Fails unless the screen ran, and ruled out so many pairs."""
    before = count_ruled_out()
    yield
    assert count_ruled_out() - before >= least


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
    "half zeros": lambda rng, x: x * (np.arange(len(x))[:, None] % 2 == 0),
}
# The others leave too many survivors, for some metric or width.
SCREENABLE = {"normal", "signs", "worst rounding", "duplicates"}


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
            with ruling_out(kind in SCREENABLE and queries is x):
                assert_same(ck.search(queries, table, k, metric=metric), want)
            with ruling_out(kind in SCREENABLE and queries is x):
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
        with ruling_out():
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
            with ruling_out(np.ndim(filters.get("mask")) < 2):  # Not for a list for each query.
                assert_same(op(x, table, limit, **filters), want)
            assert_same(getattr(index, op.__name__)(x, limit, **filters), want)


@every_metric
@pytest.mark.skipif(not dispatch.current_screen(), reason="needs a screen")
def test_calls_that_are_large_enough_to_be_screened(rng, metric):
    x, table = normal(rng, (130, 128)), normal(rng, (9000, 128))
    index = ck.SearchIndex(table, metric)
    for queries in (x, x[0]):
        want = unscreened(ck.search, queries, table, 3, metric=metric)
        with ruling_out(queries is x and 130 * 5000):
            assert_same(ck.search(queries, table, 3, metric=metric), want)
        with ruling_out(want.indices.size // 3 * 5000):
            assert_same(index.search(queries, 3), want)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_zero_row_is_ruled_out_of_a_search_by_cosine(rng, screened, dtype):
    table, x = normal(rng, (4000, 40), dtype), normal(rng, 40, dtype)
    table[::2], table[3001] = 0, x * np.finfo(dtype).tiny  # In float32 it is zero or nearly.
    with ruling_out(3000):
        assert ck.SearchIndex(table, "cosine").search(x, 3).indices[0] == 3001


def test_long_lists_of_candidates_go_through_an_indexs_codes(rng, screened):
    table, x, keep = normal(rng, (5000, 64)), normal(rng, 64), rng.random(5000) < 0.99
    index, counts = ck.SearchIndex(table), []
    for filters in ({"mask": keep}, {"candidates": rng.permutation(np.flatnonzero(keep))}):
        with Setting(dispatch.current_target(), 1, False).applied():
            counts.append(count_ruled_out())
            assert_same(index.search(x, 3, **filters), ck.search(x, table, 3, mask=keep))
            counts[-1] -= count_ruled_out()
    assert counts[0] == counts[1] < -4000


def test_the_largest_codes_do_not_saturate(screened):
    table = np.ones((100, 4096), np.float32) * np.float32([[-1], [1]] * 50)
    with ruling_out():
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
