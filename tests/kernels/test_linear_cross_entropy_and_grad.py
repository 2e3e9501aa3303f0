"""linear_cross_entropy_and_grad."""

import numpy as np
import pytest
from arrays import BLOCK_FORMATS, STORED, fortran, normal, random_blocks, stored_as
from harness import check, raises
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal

from cykernels import linear_cross_entropy_and_grad


def problem(rng, n_tokens, n_classes, width):
    x, table = normal(rng, (n_tokens, width)), normal(rng, (n_classes, width), spread=width**-0.5)
    return x, table, rng.integers(0, n_classes, n_tokens)


@pytest.mark.parametrize("stored", STORED, ids=str)
@pytest.mark.parametrize("sizes", [(3, 9000, 34), (70, 500, 34), (600, 9, 34)], ids=str)
def test_every_option_and_stored_type(rng, stored, sizes):
    x, table, labels = problem(rng, *sizes)
    labels[1], n_classes = -100, len(table)
    options = {"linear_bias": normal(rng, n_classes), "weight": rng.uniform(0.5, 2, n_classes)}
    table = stored_as(table, stored)
    check(linear_cross_entropy_and_grad, x, table, labels, label_smoothing=0.2, **options)


@pytest.mark.parametrize("format", BLOCK_FORMATS)
def test_block_formats_whose_columns_are_shared_out(rng, format):
    x, _, labels = problem(rng, 5, 11, 1280)
    check(linear_cross_entropy_and_grad, x / 100, random_blocks(rng, (11, 1280), format), labels)


def test_every_size_of_tile(rng):
    for width in range(1, 70):
        x, table, labels = problem(rng, width % 13 + 1, width % 11 + 2, width)
        check(linear_cross_entropy_and_grad, x, table, labels)


@pytest.mark.parametrize("sizes", [(30, 260, 1100), (270, 70, 300), (2100, 1100, 3)], ids=str)
def test_several_steps_of_columns_classes_and_tokens(rng, sizes):
    x, table, labels = problem(rng, *sizes)
    options = {"linear_bias": normal(rng, len(table)), "grad": normal(rng, len(x))}
    check(linear_cross_entropy_and_grad, x, fortran(table), labels, reduction="none", **options)


def test_partial_sums_of_the_table_over_several_blocks(rng):
    x, table, labels = problem(rng, 9000, 2, 130)
    check(linear_cross_entropy_and_grad, x, table, labels, linear_bias=[1, 2], ignore_index=-1)


def test_each_row_has_its_own_grad():
    result = linear_cross_entropy_and_grad(
        np.ones((2, 2)), np.eye(2), [0, 0], grad=[0, 1], linear_bias=[0, 0], reduction="none"
    )
    assert_allclose(result.loss, np.log([2, 2]))
    assert_array_equal(result.x_grad, [[0, 0], [-0.5, 0.5]])
    assert_array_equal(result.weight_grad, [[-0.5, -0.5], [0.5, 0.5]])
    assert_array_equal(result.bias_grad, [-0.5, 0.5])


def test_an_ignored_row_reaches_no_gradient():
    x, table = [[nan, inf], [1, 1]], np.eye(2)
    _, x_grad, weight_grad = check(linear_cross_entropy_and_grad, x, table, [-100, 1])
    assert_array_equal(x_grad, [[0, 0], [0.5, -0.5]])
    assert_array_equal(weight_grad, [[0.5, 0.5], [-0.5, -0.5]])
    loss, *grads = check(linear_cross_entropy_and_grad, x, table, [-100] * 2, linear_bias=[1, 2])
    assert np.isnan(loss)
    assert not any(each.any() for each in grads)


def test_a_class_that_the_bias_masks_gets_nothing(rng):
    x, table, _ = problem(rng, 2, 3, 4)
    result = check(linear_cross_entropy_and_grad, x, table, [0, 2], linear_bias=[0, -inf, 0])
    assert not result[2][1].any()
    assert all(np.isfinite(each).all() for each in result)


def test_empty_shapes():
    check(linear_cross_entropy_and_grad, np.ones((0, 3)), np.ones((2, 3)), [])
    check(linear_cross_entropy_and_grad, np.ones(0), np.ones((2, 0)), 1, linear_bias=[1, 2])
    result = linear_cross_entropy_and_grad(np.ones(3), np.ones((0, 3)), -100, reduction="sum")
    assert (result.loss, result.weight_grad.shape, result.bias_grad) == (0, (0, 3), None)


@pytest.mark.parametrize(("reduction", "grad"), [("mean", [1, 1]), ("none", [1, 1, 1])])
def test_grad_must_broadcast_to_the_loss(reduction, grad):
    with raises(ValueError, "linear_cross_entropy_and_grad", "grad has shape"):
        linear_cross_entropy_and_grad(np.eye(2), np.eye(2), [0, 1], grad=grad, reduction=reduction)
