"""In a search, a pair's value depends only on its two vectors, the metric and the target."""

import numpy as np
import pytest
from arrays import STORED, backwards, fortran, normal, stored_as, swapped, unaligned
from cases import rebuilt
from harness import assert_same_bits
from numpy.testing import assert_array_equal

import cykernels as ck

every_metric = pytest.mark.parametrize("metric", ["dot", "cosine", "euclidean"])
N_ROWS = 150


def table_of(rows, stored):
    return ck.quantize(rows, format=stored) if str(stored)[0] == "Q" else stored_as(rows, stored)


def as_floats(table):
    return table.dequantize() if isinstance(table, ck.QuantizedTable) else table


def assert_values(found, want):
    """`want` has each query's value for each row."""
    values, rows = found[:2]
    if len(found) == 3:
        queries = np.repeat(np.arange(len(want)), np.diff(found.offsets))
    else:
        queries, values, rows = np.nonzero(rows >= 0)[0], values[rows >= 0], rows[rows >= 0]
    assert rows.size
    assert_same_bits(values, want[queries, rows])


def all_values(x, table, metric):
    """Of each query alone."""
    found = [ck.search(query, table, len(table), metric=metric) for query in x]
    return np.array([values[rows.argsort()] for values, rows in found])


@every_metric
@pytest.mark.parametrize(
    ("stored", "width"),
    [
        *((stored, width) for stored in STORED for width in (6, 22, 70)),
        *[("Q4_1", 32), ("Q6_K", 256), (STORED[2], 4130), (STORED[3], 2060), ("8 bits", 4200)],
    ],
    ids=str,
)
def test_no_way_of_asking_changes_a_value(rng, setting, stored, width, metric):
    table, x = table_of(normal(rng, (N_ROWS, width)), stored), normal(rng, (19, width))
    want, index = all_values(x, table, metric), ck.SearchIndex(table, metric)
    for count in (2, 4, 5, 19):
        assert_values(index.search(x[:count], 3), want[:count])
    assert_values(index.range_search(x, np.median(want)), want)
    for layout in (fortran, backwards, unaligned, swapped):
        assert_values(ck.search(fortran(x), rebuilt(table, layout), 40, metric=metric), want)
    for filters in [
        {"candidates": rng.integers(0, N_ROWS, (19, 9))},
        {"candidates": rng.integers(0, N_ROWS, 30)},
        {"mask": rng.random((19, N_ROWS)) < 0.5},
    ]:
        assert_values(ck.search(x, table, 4, metric=metric, **filters), want)


@every_metric
@pytest.mark.parametrize("stored", ["Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q4_K", "Q5_K", "Q6_K"])
def test_a_block_format_has_the_values_of_its_floats(rng, setting, stored, metric):
    x = normal(rng, (2, 512))
    for n_rows in (1, 3, 37):
        table = table_of(normal(rng, (n_rows, 512)), stored)
        assert_same_bits(all_values(x, table, metric), all_values(x, as_floats(table), metric))


def test_listed_rows_of_a_block_format_that_is_large_enough_to_prefetch(rng, setting):
    table, x = table_of(normal(rng, (2100, 256)), "Q8_0"), normal(rng, (3, 256))
    found = ck.search(x, table, 5, candidates=rng.integers(0, 2100, (3, 30)))
    assert_values(found, all_values(x, as_floats(table), "dot"))


@every_metric
@pytest.mark.parametrize("stored", [STORED[0], STORED[2], STORED[3], "4 bits", "Q8_0"], ids=str)
@pytest.mark.parametrize("width", [32, 96])
def test_a_table_against_itself_has_the_values_of_its_rows(rng, setting, stored, width, metric):
    table = table_of(normal(rng, (N_ROWS, width)), stored)
    want = all_values(as_floats(table), table, metric)
    assert_same_bits(want, want.T)
    assert_values(ck.search(None, table, 3, metric=metric), want)
    assert_values(ck.range_search(None, table, np.median(want), metric=metric), want)


@every_metric
@pytest.mark.parametrize("width", [5, 40])
def test_vectors_of_every_size(rng, setting, width, metric):
    table = normal(rng, (60, width)) * np.float32(
        10.0 ** rng.choice([-42, -22, 0, 18, 30], (60, 1))
    )
    want = all_values(table, table, metric)
    assert_same_bits(want, want.T)
    assert_values(ck.search(None, table, 30, metric=metric), want)
    assert_values(ck.SearchIndex(table, metric).search(table, 5), want)


@every_metric
def test_a_batchs_value_is_a_threshold_for_the_query_alone(rng, metric):
    x, table = normal(rng, (80, 96)), normal(rng, (3000, 96))
    for query, values, rows in zip(x, *ck.search(x, table, 6, metric=metric), strict=True):
        assert_array_equal(ck.range_search(query, table, values[5], metric=metric).indices, rows)


@pytest.mark.parametrize("stored", STORED, ids=str)
@pytest.mark.parametrize("width", [2, 20, 384, 4200])
def test_equal_vectors_have_a_cosine_of_exactly_one(rng, setting, stored, width):
    sizes = [1e-37, 1e-20, 1, 1e19, 1e37] if stored in STORED[1:4] else [1]
    rows = normal(rng, (20, width), "f8") * rng.choice(sizes, (20, 1))
    table = stored_as(np.vstack([rows, rows]), stored)
    for queries in (None, as_floats(table), as_floats(table).astype("f8")):
        found = ck.range_search(queries, table, 1, metric="cosine")
        pairs = set(zip(np.repeat(range(40), np.diff(found.offsets)), found.indices, strict=True))
        assert pairs >= {(row, (row + 20) % 40) for row in range(40)}
        assert_array_equal(found.values, 1)


@every_metric
def test_queries_that_share_a_list_need_not_be_adjacent(rng, setting, metric):
    x, table = normal(rng, (15, 3, 40)), normal(rng, (900, 40))
    lists, want = rng.integers(0, 900, (3, 20)), all_values(x.reshape(45, 40), table, metric)
    got = ck.search(x, table, 4, metric=metric, candidates=lists)
    assert_values([each.reshape(45, 4) for each in got], want)
    assert_array_equal(got, ck.search(x, table, 4, metric=metric, candidates=[lists.tolist()] * 15))
