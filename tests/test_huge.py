"""Inputs and results past 2**31 elements: `pytest -m huge`. Needs 10 GiB of memory.

Inputs are zeros with a few marked places, so that most of their pages are never backed.
"""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cykernels as ck
from cykernels import reference

pytestmark = pytest.mark.huge

WIDTH = 4096
ROWS = 2**31 // WIDTH + 2
SIZE = ROWS * WIDTH
ROW = (np.arange(WIDTH) % 61 / 8).astype(np.float16)


@pytest.fixture
def x():
    x = np.zeros((ROWS, WIDTH), np.float16)
    x[-1] = ROW
    return x


def assert_near(got, want):
    assert_allclose(np.float64(got), want, rtol=1e-3, atol=2.0**-24)


def test_embedding_result():
    ids, table = np.zeros(ROWS, np.int32), np.stack([ROW + 1, ROW])
    ids[-1] = 1
    assert_array_equal(ck.embedding(ids, table)[[0, -2, -1]], table[[0, 0, 1]])


def test_count_of_ids():
    ids, table = np.zeros(SIZE, np.int32), np.uint8([[3], [5]])
    ids[-1] = 1
    assert ck.embedding(ids, table)[-2:].tolist() == [[3], [5]]
    assert ck.index_sample(table[:, 0], ids)[-2:].tolist() == [3, 5]
    offsets = np.arange(0, SIZE, WIDTH)
    sums = ck.embedding_bag(ids, table.astype(np.float32), offsets, mode="sum")
    assert sums[-2:, 0].tolist() == [3 * WIDTH, 3 * WIDTH + 2]
    ids[-1] = 2
    with pytest.raises(IndexError, match=rf"ids\[{SIZE - 1}\] is 2"):
        ck.embedding(ids, table)


def test_index_sample(x):
    assert ck.index_sample(x.ravel(), [SIZE - 1]) == ROW[-1]
    assert ck.index_sample(x, np.full((ROWS, 1), 9, np.int32))[-1] == ROW[9]


def test_expand():
    assert_array_equal(ck.expand(ROW, (ROWS, WIDTH))[-1], ROW)
    assert ck.expand(np.uint8(7), (SIZE,)).min() == 7


@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
def test_softmax_of_many_rows_and_its_gradient(x, name):
    y = getattr(ck, name)(x)
    assert_near(y[-2:], getattr(reference, name)(x[-2:]))
    want = getattr(reference, f"{name}_grad")(x[-2:], y[-2:])
    assert_allclose(getattr(ck, f"{name}_grad")(x, y, out=y)[-2:], want, rtol=2e-3, atol=1e-5)


def test_softmax_of_columns(x):
    want = np.exp(np.float64(ROW)) / (ROWS - 1 + np.exp(np.float64(ROW)))
    assert_near(ck.softmax(x, 0)[-1], want)


def test_one_row(x):
    x = x.ravel()
    x[-1] = 21
    total = SIZE - WIDTH + np.exp(np.float64(x[-WIDTH:])).sum()
    assert_near(ck.logsumexp(x), np.log(total))
    assert_near(ck.cross_entropy(x, SIZE - 1), np.log(total) - 21)
    assert_near(ck.softmax(x)[-1], np.exp(21) / total)
    assert ck.top_k(x, 2)[1].tolist() == [SIZE - 1, SIZE - WIDTH + 60]


def test_reductions_of_many_rows(x):
    labels = np.full(ROWS, 9)
    assert_near(ck.logsumexp(x, 1)[-2:], reference.logsumexp(x[-2:], 1))
    assert ck.top_k(x, 1)[1][-2:].tolist() == [[0], [60]]
    assert_array_equal(ck.expand_grad(x, (WIDTH,)), ROW)
    got = ck.cross_entropy_and_grad(x, labels, reduction="none")
    want = reference.cross_entropy_and_grad(x[-2:], labels[-2:], reduction="none")
    assert_near(got[0][-2:], want[0])
    assert_near(got[1][-2:], want[1])


def test_quantized_table(x):
    table = ck.quantize(x)
    assert_array_equal(table.data[-2:], reference.quantize(x[-2:]))
    want = reference.dequantize(table.data[-1:])
    assert_near(ck.embedding(np.int32([ROWS - 1]), table), want)
    assert_near(ck.embedding_bag(np.int32([[ROWS - 1]]), table), want)


def test_table_gradients(x):
    last = np.int32([ROWS - 1])
    assert_array_equal(ck.embedding_grad(ROW[None], last, ROWS)[-2:], x[-2:])
    assert_array_equal(ck.embedding_bag_grad(ROW[None], last[None], ROWS)[-2:], x[-2:])
    assert_array_equal(ck.embedding_grad(x, np.arange(ROWS) % 2, 2), x[-2:])
    assert ck.index_sample_grad(np.float16([5]), [SIZE - 1], SIZE)[-2:].tolist() == [0, 5]
