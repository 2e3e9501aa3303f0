"""cross_entropy and cross_entropy_and_grad."""

import ctypes
import platform
import sys

import numpy as np
import pytest
from arrays import FLOATS, INNER_SIZES, LENGTHS, normal
from harness import check, raises
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal

from cykernels import cross_entropy, cross_entropy_and_grad, reference

both = pytest.mark.parametrize("op", [cross_entropy, cross_entropy_and_grad])
every_reduction = pytest.mark.parametrize("reduction", ["none", "sum", "mean"])


def test_worked_example():
    logits, weight = np.log([[1, 3], [1, 1], [5, 7]]), [1.0, 3.0]
    loss, grad = check(cross_entropy_and_grad, logits, [1, 0, -100], weight=weight)
    assert_allclose(loss, (3 * np.log(4 / 3) + np.log(2)) / 4)
    assert_allclose(grad, [[3 / 16, -3 / 16], [-1 / 8, 1 / 8], [0, 0]])


@both
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_every_shape(op, rng, dtype):
    shapes = [(19 if n < 100 else 2, n) for n in LENGTHS[:-1]] + [(2, 7, n) for n in INNER_SIZES]
    for shape in shapes[:: 1 if dtype == np.float32 else 3]:
        labels = rng.integers(0, shape[1], shape[:1] + shape[2:])
        check(op, normal(rng, shape, dtype, 3), labels, axis=1, reduction="none")


@both
@every_reduction
@pytest.mark.parametrize("smoothing", [0, 0.1, 1])
@pytest.mark.parametrize("weighted", [False, True])
def test_options_together(op, rng, reduction, smoothing, weighted):
    for shape in [(37, 5), (5, 133), (3, 4097), (2, 5, 19)]:
        check(
            op,
            normal(rng, shape, spread=3),
            rng.integers(0, 5, shape[:1] + shape[2:]),
            axis=1,
            weight=rng.uniform(0.5, 2, shape[1]) if weighted else None,
            ignore_index=2,
            label_smoothing=smoothing,
            reduction=reduction,
        )


@both
def test_one_long_row_and_many_rows(op, rng):
    check(op, normal(rng, 300_000), 299_999, label_smoothing=0.1)
    check(op, np.ones((100_000, 2), np.float32), np.zeros(100_000, int), reduction="sum")


def test_half_mean_does_not_overflow_on_the_way():
    loss = check(cross_entropy, np.float16([[0, 100]] * 3000), np.zeros(3000, int))
    assert loss == 100


@every_reduction
@pytest.mark.parametrize("axis", [0, 1])
def test_an_ignored_row_adds_nothing_whatever_it_holds(reduction, axis):
    logits = np.float32([[nan, 1], [0, 0], [inf, -inf], [-inf, -inf]])
    options = {"axis": axis, "reduction": reduction, "label_smoothing": 0.1}
    loss, grad = check(
        cross_entropy_and_grad,
        np.moveaxis(logits, 1, axis).copy(),
        [-100, 1, -100, -100],
        **options,
    )
    assert_allclose(loss.sum(), np.log(2), rtol=1e-6)
    assert_array_equal(np.moveaxis(grad, axis, 1)[[0, 2, 3]], 0)


@pytest.mark.parametrize("rows", [0, 3])
def test_no_rows_that_count(rows):
    logits, labels = np.ones((rows, 4)), np.full(rows, -100)
    loss, grad = check(cross_entropy_and_grad, logits, labels)
    assert np.isnan(loss)
    assert not grad.any()
    assert np.isnan(check(cross_entropy, logits, labels))
    assert check(cross_entropy, logits, labels, reduction="sum") == 0


@both
@pytest.mark.parametrize("smoothing", [0, 0.1])
def test_non_finite_logits(op, smoothing):
    logits = np.float32([[0, -inf], [-inf, 0], [0, nan], [0, inf], [-inf, -inf], [1e8, 1e8]])
    result = check(op, logits, [0] * 6, reduction="none", label_smoothing=smoothing)
    loss = result if op is cross_entropy else result[0]
    assert_allclose(loss, [inf if smoothing else 0, inf, nan, nan, nan, np.log(2)], rtol=1e-6)


def test_incoming_gradient(rng):
    logits, labels = normal(rng, (3, 4, 5)), rng.integers(0, 5, (3, 4))
    check(cross_entropy_and_grad, logits, labels, grad=-2.5)
    for shape in [(), (4,), (3, 1), (3, 4)]:
        check(cross_entropy_and_grad, logits, labels, grad=normal(rng, shape), reduction="none")
    for shape, reduction in [((3, 4), "mean"), ((3,), "none"), ((2, 3, 4), "none")]:
        with raises(ValueError, "cross_entropy_and_grad", "grad"):
            cross_entropy_and_grad(logits, labels, grad=np.ones(shape), reduction=reduction)


def probabilities(rng, shape, axis=-1, dtype=np.float32):
    """Return distributions along an axis, in which about half of the classes have 0."""
    shares = rng.random(shape) * (rng.random(shape) < 0.5)
    return (shares / np.maximum(shares.sum(axis, keepdims=True), 1e-9)).astype(dtype)


def test_worked_example_with_probabilities():
    logits, labels = np.log([[1, 3], [1, 1]]), [[0.5, 0.5], [1.0, 0.0]]
    loss, grad = check(cross_entropy_and_grad, logits, labels, weight=[1.0, 3.0])
    assert_allclose(loss, (np.log(4) / 2 + 3 * np.log(4 / 3) / 2 + np.log(2)) / 2)
    assert_allclose(grad, [[0, 0], [-1 / 4, 1 / 4]], atol=1e-15)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_probabilities_of_every_shape(rng, dtype):
    shapes = [(19 if n < 100 else 2, n) for n in LENGTHS] + [(2, 7, n) for n in INNER_SIZES]
    for shape in shapes[:: 2 if dtype == np.float32 else 7]:
        logits, labels = normal(rng, shape, dtype, 3), probabilities(rng, shape, 1, dtype)
        check(cross_entropy_and_grad, logits, labels, axis=1, reduction="none")


@both
@every_reduction
@pytest.mark.parametrize(
    ("smoothing", "weighted"), [(0, False), (0, True), (0.1, False), (1, True)]
)
def test_probabilities_with_options(op, rng, reduction, smoothing, weighted):
    for shape in [(37, 5), (5, 133), (2, 9000), (2, 5, 19), (1, 300, 19)]:
        check(
            op,
            normal(rng, shape, spread=3),
            probabilities(rng, shape, 1, float),
            axis=1,
            weight=rng.uniform(0.5, 2, shape[1]) if weighted else None,
            label_smoothing=smoothing,
            reduction=reduction,
        )


@pytest.mark.parametrize("classes", [3, 100, 20_000])
def test_a_class_of_probability_0_adds_exactly_0(classes):
    logits, labels = np.full((4, classes), -inf, np.float32), np.zeros((4, classes), np.float32)
    logits[:, :2], labels[:3, :2], labels[1, -1], logits[2, -1] = 7, 0.5, 0.1, nan
    loss, grad = check(cross_entropy_and_grad, logits, labels, reduction="none")
    assert_allclose(loss, [np.log(2), inf, nan, 0], rtol=1e-6)
    assert_array_equal(grad[[0, 3]], 0)


def test_probabilities_of_no_rows_or_no_classes():
    assert np.isnan(check(cross_entropy, np.ones((0, 3)), np.ones((0, 3))))
    assert_array_equal(check(cross_entropy, np.ones((2, 0)), np.ones((2, 0)), reduction="none"), 0)


@both
def test_probabilities_are_floats_of_the_logits_shape_and_none_is_ignored(op):
    with raises(TypeError, op.__name__, "labels", "integer", "probabilities of shape (2, 3)"):
        op(np.ones((2, 3)), np.ones((1, 3)))
    with raises(ValueError, op.__name__, "labels has shape (2, 3)"):
        op(np.ones((2, 3)), np.ones((2, 3), int))
    with raises(ValueError, op.__name__, "ignore_index is 0"):
        op(np.ones((2, 3)), np.ones((2, 3)), ignore_index=0)


@both
def test_ignore_index_does_not_wrap_to_a_label(op):
    check(op, np.ones((1, 200)), np.uint8([156]))
    with raises(IndexError, op.__name__, "labels[0] is 156", "[0, 3)"):
        op(np.ones((1, 3)), np.uint8([156]))


@both
@pytest.mark.parametrize(
    ("error", "key", "value"),
    [
        *((ValueError, "labels", value) for value in ([0], [0, 0, 0], [[0], [0]], 0)),
        *((ValueError, "weight", value) for value in ([1.0], np.ones((1, 3)))),
        *((ValueError, "label_smoothing", value) for value in (-0.1, 1.1, nan)),
        (ValueError, "reduction", "average"),
        (TypeError, "label_smoothing", "0.1"),
        (TypeError, "ignore_index", 1.5),
    ],
)
def test_bad_arguments(op, error, key, value):
    with raises(error, op.__name__, key):
        op(np.ones((2, 3)), **{"labels": [0, 1], key: value})


@pytest.mark.parametrize("classes", [2, 100, 50_000])
def test_full_smoothing_of_a_label_at_minus_infinity(classes):
    logits = np.zeros((1, classes), np.float32)
    logits[0, 0] = -np.inf
    assert check(cross_entropy, logits, [0], label_smoothing=1) == np.inf
    assert check(cross_entropy_and_grad, logits, [0], label_smoothing=1)[0] == np.inf


@pytest.mark.parametrize("classes", [9, 50_000])
@pytest.mark.parametrize(("low", "weight"), [(-3e38, 1), (-5, 1e-50), (-5, 1e50)])
def test_smoothing_at_the_ends_of_float32(setting, classes, low, weight):
    logits = np.float32([[0] + [low] * (classes - 1)])
    options = {"weight": np.full(classes, weight), "label_smoothing": 0.1}
    wants = reference.cross_entropy_and_grad(logits, [0], **options)
    for got, want in zip(cross_entropy_and_grad(logits, [0], **options), wants, strict=True):
        assert_allclose(got, want, rtol=1e-5, atol=1e-10)


@pytest.mark.parametrize("shape", [(40, 5), (3, 300), (1, 50_000)])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("weight", [None, 3.0])
def test_subnormal_probabilities_keep_their_value(rng, setting, shape, dtype, weight):
    logits = normal(rng, shape, dtype, spread=1e6)
    labels = (rng.random(shape) * np.finfo(dtype).tiny).astype(dtype)
    options = {"weight": weight and np.full(shape[1], weight), "reduction": "none"}
    want = reference.cross_entropy(logits, labels, **options)
    assert_allclose(cross_entropy(logits, labels, **options), want, rtol=1e-5)
    logits[:, 0] = -np.inf
    assert np.isposinf(cross_entropy(logits, labels, **options)).all()


@pytest.mark.skipif(sys.platform != "linux", reason="needs the C library's fetestexcept")
@pytest.mark.parametrize("op", [cross_entropy, cross_entropy_and_grad])
def test_subnormal_probabilities_cause_no_subnormal_product(rng, op):
    # Such a product is what is slow, and it sets the thread's flag for underflow.
    libm, underflow = ctypes.CDLL("libm.so.6"), 0x10 if platform.machine() == "x86_64" else 0x08
    logits, labels = normal(rng, (4, 100)), np.full((4, 100), 1.2345e-41, np.float32)
    labels[:, 0] = 1
    libm.feclearexcept(underflow)
    op(logits, labels)
    assert not libm.fetestexcept(underflow)
