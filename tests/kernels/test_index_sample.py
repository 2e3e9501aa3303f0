"""index_sample and its gradient."""

import numpy as np
import pytest
from arrays import FLOATS, INNER_SIZES, INTEGERS, LENGTHS, MOVABLE, noise, normal
from harness import check, raises
from numpy.testing import assert_array_equal

import cykernels


def test_picks_within_each_row(ck):
    picked = check(ck.index_sample, [[1, 2, 3], [4, 5, 6]], [[2, 0, 2, 2], [1, 1, 0, 2]])
    assert_array_equal(picked, [[3, 1, 3, 3], [5, 5, 4, 6]])


@pytest.mark.parametrize("dtype", MOVABLE, ids=str)
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_every_dtype_and_axis_bit_for_bit(ck, rng, dtype, axis):
    x, shape = noise(rng, (5, 6, 7), dtype), [5, 6, 7]
    shape[axis] = 37
    check(ck.index_sample, x, rng.integers(0, x.shape[axis], shape), axis)


@pytest.mark.parametrize(("dtype", "index_type"), [("f4", "i4"), ("f4", "i8"), ("f8", "i4")])
def test_any_number_of_picks(ck, rng, dtype, index_type):
    x = noise(rng, (3, 1000), dtype)
    for picks in LENGTHS[:-1]:
        check(ck.index_sample, x, rng.integers(0, 1000, (3, picks), index_type))


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_index_of_every_dtype(ck, rng, dtype):
    last = min(np.iinfo(dtype).max, 70_000)
    check(ck.index_sample, noise(rng, (2, last + 1), "f4"), np.array([[last], [last // 2]], dtype))


@pytest.mark.parametrize(("x", "index"), [((0, 5), (0, 2)), ((3, 5), (3, 0)), ((3, 0), (3, 0))])
def test_empty_shapes(ck, x, index):
    assert check(ck.index_sample, np.ones(x), np.zeros(index, int)).shape == index


def test_bad_index_message(ck):
    with pytest.raises(IndexError) as caught:
        ck.index_sample(np.ones((2, 3)), np.array([[0, 3], [1, 2]]))
    assert str(caught.value) == "index_sample: index[0, 1] is 3, outside the valid range [0, 3)"


@pytest.mark.parametrize(
    ("x", "index"),
    [
        ((4, 9, 3), (1, 5, 3)),
        ((4, 9, 3), (1, 5, 1)),
        ((1, 9, 1), (4, 5, 3)),
        ((1, 9, 3), (4, 1, 1)),
        ((4, 1, 1), (1, 5, 3)),
        ((0, 9, 3), (1, 5, 3)),
        ((1, 9, 3), (0, 5, 1)),
    ],
)
def test_other_dimensions_broadcast(rng, x, index):
    x, index = normal(rng, x), rng.integers(0, x[1], index)
    picked = check(cykernels.index_sample, x, index, 1)
    assert_array_equal(picked, np.take_along_axis(x, index, 1), strict=True)
    check(cykernels.index_sample_grad, picked, index, x.shape[1], 1)


def test_bad_index_is_named_as_given_before_broadcasting():
    with raises(IndexError, "index_sample", "index[0, 1] is 3"):
        cykernels.index_sample(np.ones((5, 3)), [[0, 3]])


@pytest.mark.parametrize("shape", [(2,), (2, 2, 1), (0, 2), (3, 2)])
def test_index_must_broadcast_with_x(ck, shape):
    with raises(ValueError, "index_sample", "index"):
        ck.index_sample(np.ones((2, 3)), np.zeros(shape, int))


def test_grad_adds_repeated_picks():
    grad = check(cykernels.index_sample_grad, [[1.0, 2, 4]], [[2, 0, 2]], 4)
    assert_array_equal(grad, [[2, 0, 5, 0]])


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_grad_of_every_size(rng, dtype):
    for size in LENGTHS[:-1:3]:
        index = rng.integers(0, size, (3, 50))
        check(cykernels.index_sample_grad, normal(rng, index.shape, dtype), index, size)
    for inner in INNER_SIZES:
        index = rng.integers(0, 5, (2, 9, inner))
        check(cykernels.index_sample_grad, normal(rng, index.shape, dtype), index, 5, 1)


@pytest.mark.parametrize(("shape", "size"), [((0, 3), 5), ((2, 0), 5), ((2, 0), 0)])
def test_grad_of_empty_shapes(shape, size):
    grad = check(cykernels.index_sample_grad, np.ones(shape), np.zeros(shape, int), size)
    assert_array_equal(grad, np.zeros((shape[0], size)), strict=True)


def test_grad_refuses_bad_shapes():
    for index in [(2, 2), (2, 1), (3, 3), (3,)]:
        with raises(ValueError, "index_sample_grad", "grad"):
            cykernels.index_sample_grad(np.ones((2, 3)), np.zeros(index, int), 5)
    with raises(ValueError, "index_sample_grad", "size", "-1"):
        cykernels.index_sample_grad(np.ones((2, 2)), np.zeros((2, 2), int), -1)
