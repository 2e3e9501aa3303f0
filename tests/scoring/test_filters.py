"""What search and range_search share: filters, a table against itself, and progress."""

import threading
from functools import partial
from itertools import chain

import numpy as np
import pytest
from arrays import STORED, fortran, normal, stored_as, strided, swapped
from cases import rebuilt
from harness import TARGETS, Setting, check, raises
from numpy.testing import assert_array_equal
from pytest import importorskip

from cykernels import LoDTensor, quantize, range_search, reference, search

every_metric = pytest.mark.parametrize("metric", ["dot", "cosine", "euclidean"])
every_table = pytest.mark.parametrize("stored", STORED, ids=str)
both_searches = pytest.mark.parametrize("op", [search, range_search])
both_lists = pytest.mark.parametrize("key", ["candidates", "exclude"])

TABLE = np.float32([[1], [2], [3], [4], [5]])
LISTS = [[4, 0, 4], [], [2]]
PADDED = np.array([[4, 0, 4], [-1, -1, -1], [-1, 2, -1]])


@every_metric
@every_table
def test_listed_rows_of_every_kind_of_table(rng, stored, metric):
    for width, queries in [(2, 3), (34, 1), (200, 14)]:
        x, table = normal(rng, (queries, width)), stored_as(normal(rng, (600, width)), stored)
        check(search, x, table, 5, metric=metric, candidates=rng.integers(-1, 600, (queries, 41)))
        check(search, x, table, 5, metric=metric, mask=rng.random(600) < 0.05)
        check(range_search, x, table, 0.1, metric=metric, candidates=rng.integers(-1, 600, 99))


@every_metric
@pytest.mark.parametrize("layout", [fortran, strided, swapped])
def test_listed_rows_that_cannot_be_read_in_place(rng, layout, metric):
    x, table = normal(rng, (13, 9)), layout(normal(rng, (900, 9)))
    for shape in [(700,), (13, 700)]:
        check(search, x, table, 20, metric=metric, candidates=rng.integers(0, 900, shape))


@every_metric
@pytest.mark.parametrize("layout", [np.asarray, fortran, quantize])
def test_listed_rows_that_are_scored_in_chunks(rng, layout, metric):
    x, table = normal(rng, (2, 4610)), layout(normal(rng, (90, 4610)))
    check(search, x, table, 3, metric=metric, candidates=rng.integers(0, 90, (2, 200)))


def test_a_query_too_large_for_the_codes_loop(rng):
    x, table = (
        normal(rng, (3, 40)) * np.float32([[1], [1e32], [1]]),
        quantize(normal(rng, (99, 40))),
    )
    check(search, x, table, 3, candidates=rng.integers(0, 99, (3, 70)))


@pytest.mark.parametrize("share", [0, 0.003, 0.05, 0.5, 0.99])
@pytest.mark.parametrize("shape", [(3000,), (3, 1, 3000), (3, 4, 3000)])
@pytest.mark.parametrize("layout", [np.asarray, fortran])
def test_masks_that_keep_few_rows_and_many(rng, shape, share, layout):
    x, table = normal(rng, (3, 4, 64)), normal(rng, (3000, 64))
    check(search, x, table, 9, mask=layout(rng.random(shape) < share))


@every_table
@pytest.mark.parametrize("layout", [np.asarray, fortran])
@pytest.mark.parametrize("queries", [1, 2, 13])
def test_a_filter_for_all_queries_changes_no_value(rng, stored, layout, queries):
    x = normal(rng, (queries, 70))
    table = rebuilt(stored_as(normal(rng, (90, 70)), stored), layout)
    assert_array_equal(search(x, table, 90, candidates=np.arange(90)), search(x, table, 90))


@both_searches
@pytest.mark.parametrize("for_each_query", [False, True])
def test_a_filter_saves_work(op, for_each_query):
    """Reading this table would take days."""
    table = np.broadcast_to(np.ones(1, np.float32), (2**21, 2**20))
    mask = np.zeros((1 + for_each_query, len(table)), bool)
    mask[:, [5, -1]] = True
    for filters in ({"mask": mask}, {"candidates": [[5, len(table) - 1]] * len(mask)}):
        found = op(table[:2], table, 2, **filters)
        assert found.indices.ravel().tolist() == [5, len(table) - 1] * 2


@both_searches
def test_filters_combine(rng, op):
    table, lists = normal(rng, (60, 5)), partial(rng.integers, -1, 60)
    for queries in (None, normal(rng, (60, 5))):
        for shape in [(), (60,)]:
            filters = {"candidates": lists((*shape, 50)), "exclude": lists((*shape, 20))}
            check(op, queries, table, 4, mask=rng.random((60, 60)) < 0.7, **filters)


@every_metric
@pytest.mark.parametrize("k", [1, 16, 50])
def test_filters_on_a_sorted_table(rng, metric, k):
    angles = np.repeat(np.linspace(3, 0, 3000), 3)
    x, table = np.float32([[1, 0]] * 2), np.float32([np.cos(angles), np.sin(angles)]).T.copy()
    for shape in [(), (2,)]:
        listed, excluded = rng.integers(0, 9000, (*shape, 8000)), rng.integers(8900, 9000, (2, 70))
        mask = np.zeros((2, 9000), bool)
        np.put_along_axis(mask, np.broadcast_to(listed, (2, 8000)), True, 1)
        np.put_along_axis(mask, excluded, False, 1)
        ranked = search(x, table, 9000, metric=metric).indices
        want = [row[keep[row]][:k] for row, keep in zip(ranked, mask, strict=True)]
        got = search(x, table, k, metric=metric, candidates=listed, exclude=excluded)
        assert_array_equal(got.indices, want)


def csr(lists):
    """Stored zeros count too."""
    ends = np.cumsum([0, *map(len, lists)])
    parts = np.zeros(ends[-1]), [*chain(*lists)], ends
    return importorskip("scipy.sparse").csr_array(parts, (len(lists), len(TABLE)))


FORMS = {
    "lists": lambda lists: lists,
    "arrays": lambda lists: [np.array(each, np.uint8) for each in lists],
    "LoDTensor": lambda lists: LoDTensor([*chain(*lists)], [np.cumsum([0, *map(len, lists)])]),
    "arrow": lambda lists: importorskip("pyarrow").chunked_array([lists[:1], [None, *lists[2:]]]),
    "polars": lambda lists: importorskip("polars").Series(lists),
    "pandas": lambda lists: importorskip("pandas").Series(lists),
    "csr": csr,
}


@both_searches
@both_lists
@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_lists(op, key, form):
    x = np.ones((3, 1))
    got = op(x, TABLE, 2, **{key: FORMS[form](LISTS)})
    for part, want in zip(got, check(op, x, TABLE, 2, **{key: PADDED}), strict=True):
        assert_array_equal(part, want)


@pytest.mark.parametrize(
    "flat", [lambda: [0, 2], lambda: range(0, 3, 2), lambda: [[2, 0]], lambda: csr([[0, 2]])[0]]
)
def test_one_list_serves_all_queries(flat):
    assert search([[1], [-1]], TABLE, 2, candidates=flat()).indices.tolist() == [[2, 0], [0, 2]]
    assert search([-1], TABLE, 2, exclude=flat()).indices.tolist() == [1, 3]


def test_lists_for_queries_of_higher_rank():
    x, lists = np.ones((2, 3, 1)), np.arange(6).reshape(2, 3, 1) % 5
    for form in (lists, lists.tolist(), lists.reshape(6, 1).tolist()):
        assert_array_equal(search(x, TABLE, 1, candidates=form).indices, lists)


def test_empty_lists():
    assert search([1], TABLE, 2, exclude=[]).indices.tolist() == [4, 3]
    for empty in ([], [[], []], [-1]):
        found = search([[1], [2]], TABLE, 1, metric="euclidean", candidates=empty)
        assert_array_equal(found, [[[np.inf]] * 2, [[-1]] * 2])
        assert range_search([[1], [2]], TABLE, 0, candidates=empty).offsets.tolist() == [0, 0, 0]


def test_one_searchs_indices_are_the_next_ones_candidates():
    shortlist = search([[1], [1]], TABLE, 4, mask=[[True] * 5, [True, False, True, False, False]])
    found = search([[-1], [-1]], TABLE, 3, candidates=shortlist.indices)
    assert found.indices.tolist() == [[1, 2, 3], [0, 2, -1]]


@both_searches
@both_lists
@pytest.mark.parametrize(
    ("error", "words", "lists"),
    [
        (IndexError, "[1, 0] is 5,", [[0], [5, 1]]),
        (IndexError, "[1, 1] is -2,", np.array([[0, 0], [-1, -2]])),
        (IndexError, f"[0] is {2**64 - 1},", np.array([2**64 - 1], np.uint64)),
        (TypeError, "bool", np.ones(5, bool)),
        (TypeError, "float64", [[0.5], [1]]),
        (ValueError, "3 lists", [[0], [], [1]]),
        (ValueError, "(3, 1)", np.zeros((3, 1), int)),
        (ValueError, "shape ()", 3),
    ],
)
def test_bad_lists(op, key, error, words, lists):
    with raises(error, op.__name__, key, words):
        op([[1], [2]], TABLE, 1, **{key: lists})


def test_the_callers_lists_are_left_alone():
    lists, matrix = PADDED.copy(), csr(LISTS)
    search(np.ones((3, 1)), TABLE, 1, candidates=lists, exclude=matrix)
    assert_array_equal(lists, PADDED)
    assert (matrix.indices.tolist(), matrix.indptr.tolist()) == ([4, 0, 4, 2], [0, 3, 3, 4])


# A table against itself


def test_a_row_finds_its_duplicate_and_not_itself():
    found = check(search, None, [[1], [1], [5]], 3, metric="euclidean")
    assert found[1].tolist() == [[1, 2, -1], [0, 2, -1], [0, 1, -1]]


@every_metric
@every_table
def test_a_graph_of_every_kind_of_table(rng, stored, metric):
    table = stored_as(normal(rng, (170, 18)), stored)
    for k in (3, 20):
        check(search, None, table, k, metric=metric)


@pytest.mark.parametrize("metric", ["dot", "euclidean"])
@pytest.mark.parametrize("k", [1, 16, 17, 300])
@pytest.mark.parametrize(
    "values",
    [
        lambda rng: rng.integers(-9, 9, 700),
        lambda rng: np.arange(700) // 3,
        lambda rng: rng.choice([np.nan, -np.inf, 0, 1], 700, p=[0.97, 0.01, 0.01, 0.01]),
    ],
    ids=["ties", "sorted", "nan"],
)
def test_a_graph_has_exactly_the_references_order(rng, values, k, metric):
    table = np.float32(values(rng))[:, None]
    want = reference.search(None, table, k, metric=metric)
    for setting in [Setting(TARGETS[0], 1, False), Setting(TARGETS[0], 3, True)]:
        with setting.applied():
            assert_array_equal(search(None, table, k, metric=metric), want)


# Progress


@both_searches
@pytest.mark.parametrize(
    ("queries", "filters"),
    [(None, {}), (2, {}), (700, {}), (None, {"candidates": np.arange(2100)[::-1, None]})],
)
@pytest.mark.parametrize("n_threads", [1, 3])
def test_progress_counts_each_query_once_on_the_calling_thread(
    rng, op, queries, filters, n_threads
):
    table, calls = normal(rng, (2100, 4)), []
    x = None if queries is None else table[:queries]
    with Setting(TARGETS[0], n_threads, True).applied():  # It pauses as often as it can.
        op(x, table, 30, progress=lambda n: calls.append((n, threading.get_ident())), **filters)
    counts, threads = zip(*calls, strict=True)
    assert set(threads) == {threading.get_ident()}
    assert all(type(count) is int and count >= 0 for count in counts)
    assert sum(counts) == (queries or 2100)
    assert np.count_nonzero(counts) > 1 or queries == 2 or n_threads > 1


@both_searches
def test_progress_of_a_call_with_nothing_to_do(op):
    counts = []
    op(np.ones((3, 2, 1)), TABLE, 0, candidates=[], progress=counts.append)
    assert counts == [6]


@both_searches
def test_an_exception_in_progress_ends_the_search(op):
    with pytest.raises(ZeroDivisionError):
        op([0.0], np.broadcast_to(1.0, (2**46, 1)), 1, progress=lambda n: 1 / 0)
    with raises(TypeError, op.__name__, "progress"):
        op([1], TABLE, 1, progress=True)


@both_lists
@pytest.mark.parametrize("bad", [-2, 6000, 2**63 - 1, -(2**63)])
def test_a_bad_id_in_a_list_so_long_that_it_becomes_a_mask(key, bad):
    ids = np.arange(-1, 6000)
    ids[[4000, 5000]] = bad
    with raises(IndexError, "search", f"{key}[4000] is {bad},"):
        search([1], np.ones((6000, 1)), 1, **{key: ids})
