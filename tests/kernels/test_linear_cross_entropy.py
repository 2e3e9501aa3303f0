"""linear_cross_entropy."""

import numpy as np
import pytest
from arrays import STORED, normal, stored_as
from harness import check, raises
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal

from cykernels import cross_entropy, linear, linear_cross_entropy, reference


@pytest.mark.parametrize("stored", STORED, ids=str)
@pytest.mark.parametrize("queries", [1, 4, 15])
def test_every_option_over_many_blocks(rng, stored, queries):
    x, table = normal(rng, (queries, 34)), stored_as(normal(rng, (5000, 34)), stored)
    labels = np.resize([4999, -100, 0, 4096, 255], queries)
    options = {"linear_bias": normal(rng, 5000), "weight": rng.uniform(0.5, 2, 5000)}
    check(linear_cross_entropy, x, table, labels, reduction="none")
    check(linear_cross_entropy, x, table, labels, label_smoothing=0.2, **options)


def test_every_number_of_classes(rng):
    for classes in [*range(1, 70), *range(511, 580, 3)]:  # Up to 512, the logits are written out.
        labels = np.arange(classes)[-70:]
        x, table = normal(rng, (len(labels), 3)), normal(rng, (classes, 3))
        options = {"label_smoothing": classes % 2 / 10, "reduction": "none"}
        check(linear_cross_entropy, x, table, labels, **options)


@pytest.mark.parametrize("classes", [500, 533])
def test_more_queries_than_one_block_takes(rng, classes):
    x, table = normal(rng, (3, 801, 5)), normal(rng, (classes, 5))
    labels = rng.integers(0, classes, (3, 801))
    check(linear_cross_entropy, x, table, labels, ignore_index=7, reduction="none")


@pytest.mark.parametrize("step", [1, -1])
def test_logits_that_would_overflow(step):
    table = np.arange(9000, dtype=np.float32)[::step, None]
    check(linear_cross_entropy, [[1.0], [-1.0], [100.0]], table, [0, 5, 8999], reduction="none")


@pytest.mark.parametrize("others", [2, 600])
def test_a_tiny_loss_keeps_its_digits(others):
    loss = check(linear_cross_entropy, [1.0], np.float32([[40]] + [[0]] * others), 0)
    assert_allclose(loss, others * np.exp(-40), rtol=1e-5)


@pytest.mark.parametrize("smoothing", [0, 0.1])
@pytest.mark.parametrize("special", [-inf, inf, nan])
@pytest.mark.parametrize("places", [0, 4999, slice(4999), slice(None)])
def test_infinity_and_nan_mean_what_they_do_in_cross_entropy(rng, smoothing, special, places):
    x, table, bias = normal(rng, (2, 3)), normal(rng, (5000, 3)), np.zeros(5000)
    bias[places] = special
    options = {"labels": [0, 4999], "label_smoothing": smoothing, "reduction": "none"}
    loss = check(linear_cross_entropy, x, table, linear_bias=bias, **options)
    assert_allclose(loss, cross_entropy(linear(x, table, bias), **options), rtol=1e-5)


def test_an_ignored_row_adds_exactly_zero():
    x, table = [[nan, inf], [0, 0]], np.ones((2, 2))
    assert_array_equal(check(linear_cross_entropy, x, table, [-100, 1], reduction="none")[0], 0)
    assert check(linear_cross_entropy, x, table, [-100, -100], reduction="sum") == 0
    assert np.isnan(check(linear_cross_entropy, x, table, [-100, -100]))


def test_empty_shapes():
    assert np.isnan(check(linear_cross_entropy, np.ones((0, 3)), np.ones((2, 3)), []))
    assert_allclose(check(linear_cross_entropy, np.ones(0), np.ones((4, 0)), 1), np.log(4))
    assert linear_cross_entropy(np.ones(3), np.ones((0, 3)), -100, reduction="sum") == 0


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("x", np.ones((2, 4))),
        ("linear_weight", np.ones(3)),
        ("labels", [0]),
        ("linear_bias", np.ones(3)),
        ("weight", np.ones(3)),
        ("label_smoothing", 1.5),
        ("reduction", "max"),
    ],
)
def test_bad_arguments(key, value):
    arguments = {"x": np.ones((2, 3)), "linear_weight": np.ones((5, 3)), "labels": [0, 1]}
    with raises(ValueError, "linear_cross_entropy", key):
        linear_cross_entropy(**arguments | {key: value})


@pytest.mark.parametrize("offset", [-1e9, 1e9, -3e38])
@pytest.mark.parametrize("weight", [None, 1e-50, 1e50])
def test_smoothing_ignores_an_offset_of_the_logits(setting, offset, weight):
    table, bias = np.zeros((5000, 1), np.float32), np.full(5000, offset, np.float32)
    options = {"weight": weight and np.full(5000, weight), "label_smoothing": 0.1}
    for labels in ([0], [4999] * 20):
        x = np.zeros((len(labels), 1))
        loss = linear_cross_entropy(x, table, labels, linear_bias=bias, **options)
        assert_allclose(loss, np.log(5000), rtol=1e-6)


@pytest.mark.parametrize("smoothing", [0.1, 1])
@pytest.mark.parametrize("low", [-1e4, -3e38, -np.inf])
def test_smoothing_over_very_low_logits(rng, setting, smoothing, low):
    bias = np.float32(np.where(np.arange(5000) < 4000, low, 1e3 + normal(rng, (5000,))))
    arguments = np.zeros((2, 1)), np.zeros((5000, 1), np.float32), [4500, 0]
    options = {"linear_bias": bias, "label_smoothing": smoothing, "reduction": "none"}
    want = reference.linear_cross_entropy(*arguments, **options)
    assert_allclose(linear_cross_entropy(*arguments, **options), want, rtol=2e-6)
