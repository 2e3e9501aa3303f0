"""linear, and with it the microkernels that search and linear_cross_entropy share."""

from functools import partial

import numpy as np
import pytest
from arrays import (
    FLOATS,
    STORED,
    WIDTHS,
    fenced,
    fortran,
    normal,
    padded,
    stored_as,
    strided,
    unaligned,
)
from cases import rebuilt
from harness import check, raises
from numpy import inf, nan
from numpy.testing import assert_array_equal

from cykernels import QuantizedTable, linear, quantize

every_table = pytest.mark.parametrize("stored", STORED, ids=str)


@every_table
def test_every_width(rng, stored):
    for width in WIDTHS[:: 1 if stored == np.float32 else 3]:
        table = stored_as(normal(rng, (19, width + width % 2 * (str(stored) == "4 bits"))), stored)
        for queries in (3, 20):
            check(linear, normal(rng, (queries, table.shape[1])), table)


@every_table
def test_every_number_of_queries(rng, stored):
    table, bias = stored_as(normal(rng, (70, 258)), stored), normal(rng, 70)
    for queries in (*range(1, 20), 49):
        check(linear, normal(rng, (queries, 258)), table, bias)


def test_every_number_of_rows(rng):
    for rows in (*range(1, 70), 127, 129, 4097, 9000):
        for queries in (1, 13):
            check(linear, normal(rng, (queries, 9)), normal(rng, (rows, 9)), normal(rng, rows))


def test_more_queries_than_one_task_takes(rng):
    check(linear, normal(rng, (3, 801, 5)), normal(rng, (33, 5)), normal(rng, 33))


@every_table
@pytest.mark.parametrize("queries", [1, 2, 30])
def test_equal_rows_get_equal_scores(rng, setting, stored, queries):
    table = stored_as(np.tile(normal(rng, 102), (1037, 1)), stored)
    scores = linear(normal(rng, (queries, 102)), table)
    assert_array_equal(scores, np.broadcast_to(scores[:, :1], scores.shape))


@every_table
@pytest.mark.parametrize("layout", [padded, fortran])
def test_several_blocks_of_a_strided_table(rng, stored, layout):
    table = rebuilt(stored_as(normal(rng, (1500, 70)), stored), layout)
    for queries in (1, 20):
        check(linear, normal(rng, (queries, 70)), table)


@every_table
@pytest.mark.parametrize("side", ["start", "end"])
def test_narrow_rows_are_read_no_further_than_the_table(rng, stored, side):
    for width in (2, 6, 18, 34, 130):
        table = rebuilt(stored_as(normal(rng, (41, width)), stored), lambda a: fenced(a, side))
        for queries in (1, 2, 20):
            check(linear, fenced(normal(rng, (queries, width)), side), table)


@pytest.mark.parametrize("dtype", STORED[:4], ids=str)
def test_nan_in_a_row_reaches_no_neighbour(dtype):
    table = np.ones((40, 3), dtype)
    table[1::2] = nan
    assert_array_equal(check(linear, np.ones(3), table), [3, nan] * 20)


@pytest.mark.parametrize("bits", [8, 4])
@pytest.mark.parametrize("size", [1e-36, 1e-20, 1e28, 1e35, inf])
def test_quantized_rows_with_a_query_of_any_size(rng, bits, size):
    x = normal(rng, 128)
    x[:: 128 if size == inf else 1] *= np.float32(size)
    check(linear, x, quantize(normal(rng, (9, 128)), bits))


def test_the_table_decides_the_precision():
    x = np.array([1 + 2.0**-30])
    assert check(linear, x, np.ones((1, 1), np.float16)) == np.float32(1)
    assert check(linear, x, np.ones((1, 1))) == x
    assert check(linear, np.float16([2]), [[3]]).dtype == np.float64


def test_a_memory_mapped_quantized_table(rng, tmp_path):
    table, x = quantize(normal(rng, (300, 40))), normal(rng, 40)
    np.save(tmp_path / "table.npy", table.data)
    mapped = QuantizedTable(np.load(tmp_path / "table.npy", mmap_mode="r"), 8)
    assert_array_equal(linear(x, mapped), linear(x, table))


@pytest.mark.parametrize(("x", "table"), [((0, 3), (2, 3)), ((2, 3), (0, 3)), ((2, 0), (3, 0))])
def test_empty_shapes(x, table):
    y = check(linear, np.ones(x), np.ones(table), np.full(table[0], 5))
    assert_array_equal(y, np.full((x[0], table[0]), 5))


@pytest.mark.parametrize(
    ("key", "shape"), [("x", ()), ("x", (2, 4)), ("weight", (3,)), ("bias", (3,)), ("bias", (1, 5))]
)
def test_bad_shapes(key, shape):
    arguments = {"x": np.ones((2, 3)), "weight": np.ones((5, 3))} | {key: np.ones(shape)}
    with raises(ValueError, "linear", key, str(shape)):
        linear(**arguments)


@pytest.mark.parametrize("layout", [np.asarray, fortran, strided])
@pytest.mark.parametrize("stored", STORED, ids=str)
@pytest.mark.parametrize("queries", [1, 10, 13])
def test_rows_that_are_scored_in_chunks(rng, layout, stored, queries):
    table = stored_as(normal(rng, (3, 60_002)), stored)
    if isinstance(table, QuantizedTable):
        table = QuantizedTable(layout(table.data), table.bits)
    else:
        table = layout(table)
    check(linear, normal(rng, (queries, 60_002)), table, normal(rng, (3,)))


def test_a_huge_value_in_one_chunk_of_a_query(rng):
    x = normal(rng, (600_000,))
    x[20_000] = 1e33
    check(linear, x, quantize(normal(rng, (3, 600_000))))


@pytest.mark.parametrize("stored", STORED, ids=str)
@pytest.mark.parametrize("shape", [(3, 5, 1), (3, 5, 6), (5, 500), (3, 1, 7), (700,), (3, 5, 0)])
def test_each_query_against_its_own_ids(rng, stored, shape):
    x, table = normal(rng, (3, 5, 22)), stored_as(normal(rng, (90, 22)), stored)
    check(linear, x, table, normal(rng, (90,)), ids=rng.integers(0, 90, shape))


def test_ids_in_a_table_beyond_the_cache(rng):
    x, table = normal(rng, (50, 70)), normal(rng, (3000, 70))
    for shape in [(50, 1), (50, 19), (3,)]:
        check(linear, x, table, ids=rng.integers(0, 3000, shape))


@pytest.mark.parametrize(
    ("error", "ids"), [(IndexError, [[0], [-1]]), (ValueError, 0), (ValueError, [[0], [0], [0]])]
)
def test_bad_ids(error, ids):
    with raises(error, "linear", "ids"):
        linear(np.ones((2, 3)), np.eye(3), ids=ids)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("rows", [1, 2, 6, 7])
def test_many_queries_and_a_few_wide_rows(rng, dtype, rows):
    x, table = normal(rng, (2, 25, 200)), normal(rng, (rows, 200), dtype)
    check(linear, x, table)
    check(linear, x, table[::-1], normal(rng, rows))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("length", [1, 3, 64, 65])
def test_lists_of_ids_short_and_long_in_a_table_beyond_the_cache(rng, dtype, length):
    x, table = normal(rng, (37, 35)), normal(rng, (8000, 35), dtype)
    check(linear, x, table, normal(rng, 8000), ids=rng.integers(0, 8000, (37, length)))


@pytest.mark.parametrize("n_queries", [12, 16, 23, 47, 80, 96])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_few_dozen_queries_on_a_large_table(rng, n_queries, dtype):
    x, table = normal(rng, (n_queries, 259), dtype), normal(rng, (333, 259), dtype)
    table[-1] = table[0]
    for layout in (np.asarray, padded, unaligned, partial(fenced, side="end")):
        scores = check(linear, x, layout(table), np.ones(333))
        assert_array_equal(scores[:, -1], scores[:, 0])
