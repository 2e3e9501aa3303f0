"""Each gradient is the derivative of its forward op. The reference plays no part here."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import cykernels as ck


def assert_derivative(forward, backward, x, rng):
    """Compare ``backward(grad)`` with central differences of ``sum(grad * forward(x))``."""
    y = forward(x)
    grad, finite = rng.standard_normal(y.shape), np.isfinite(y)
    numeric = np.empty_like(x)
    for place in np.ndindex(x.shape):
        step = np.zeros_like(x)
        step[place] = 1e-5
        rise = forward(x + step)[finite] - forward(x - step)[finite]
        numeric[place] = grad[finite] @ rise / 2e-5
    assert numeric.any()
    assert_allclose(backward(grad), numeric, rtol=1e-6, atol=1e-8)


def updated(update, shape, *args, **kwargs):
    table = np.ones(shape)
    update(table, *args, scale=-0.5, **kwargs)
    return (table - 1) / -0.5


@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
@pytest.mark.parametrize("axis", [-1, 0, (0, 2), None], ids=str)
@pytest.mark.parametrize("masked", [False, True])
def test_softmax(rng, name, axis, masked):
    x, mask = rng.standard_normal((3, 2, 5)), rng.random((3, 2, 5)) < 0.7 if masked else None

    def forward(x):
        return getattr(ck, name)(x, axis, scale=0.7, mask=mask)

    def backward(grad):
        return getattr(ck, f"{name}_grad")(grad, forward(x), axis, scale=0.7)

    assert_derivative(forward, backward, x, rng)


@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
@pytest.mark.parametrize("smoothing", [0, 0.2])
@pytest.mark.parametrize("axis", [1, 2])
def test_cross_entropy(rng, reduction, smoothing, axis):
    x, labels = rng.standard_normal((2, 4, 4)), [[0, 3, -100, 1], [2, 2, 0, -100]]
    options = {"axis": axis, "reduction": reduction, "label_smoothing": smoothing}
    options["weight"] = rng.uniform(0.5, 2, 4)
    assert_derivative(
        lambda x: ck.cross_entropy(x, labels, **options),
        lambda grad: ck.cross_entropy_and_grad(x, labels, grad=grad, **options)[1],
        x,
        rng,
    )


@pytest.mark.parametrize("place", range(3))
def test_linear_cross_entropy(rng, place):
    arrays = [rng.standard_normal(shape) for shape in [(2, 2, 3), (5, 3), 5]]
    options = {"labels": [[0, 4], [-100, 4]], "label_smoothing": 0.2, "reduction": "none"}

    def arguments(array):
        x, table, bias = (array if i == place else each for i, each in enumerate(arrays))
        return {"x": x, "linear_weight": table, "linear_bias": bias, **options}

    def backward(grad):
        return ck.linear_cross_entropy_and_grad(**arguments(arrays[place]), grad=grad)[1 + place]

    def forward(array):
        return ck.linear_cross_entropy(**arguments(array))

    assert_derivative(forward, backward, arrays[place], rng)


def test_embedding(rng):
    x, ids = rng.standard_normal((5, 3)), [[0, 4, 2], [2, 2, 1]]
    for backward in (
        lambda grad: ck.embedding_grad(grad, ids, 5, -1),
        lambda grad: updated(ck.embedding_update, x.shape, grad, ids, -1),
    ):
        assert_derivative(lambda x: ck.embedding(ids, x, -1), backward, x, rng)


@pytest.mark.parametrize("mode", ["sum", "mean", "sqrt"])
@pytest.mark.parametrize("weights", [None, [0.5, 2, -1, 3, 1, 0.25]])
def test_embedding_bag(rng, mode, weights):
    x, ids = rng.standard_normal((5, 3)), [0, 4, 2, 2, 2, 1]
    options = {"offsets": [0, 4, 4], "mode": mode, "per_sample_weights": weights, "padding_idx": 4}
    for backward in (
        lambda grad: ck.embedding_bag_grad(grad, ids, 5, **options),
        lambda grad: updated(ck.embedding_bag_update, x.shape, grad, ids, **options),
    ):
        assert_derivative(lambda x: ck.embedding_bag(ids, x, **options), backward, x, rng)


@pytest.mark.parametrize("axis", [0, 1])
def test_index_sample(rng, axis):
    index = rng.integers(0, 4, (4, 4))
    assert_derivative(
        lambda x: ck.index_sample(x, index, axis),
        lambda grad: ck.index_sample_grad(grad, index, 4, axis),
        rng.standard_normal((4, 4)),
        rng,
    )


@pytest.mark.parametrize("shape", [(4,), (3, 1), (2, 1, 4), (2, 3, 4)])
def test_expand(rng, shape):
    assert_derivative(
        lambda x: ck.expand(x, (2, 3, 4)),
        lambda grad: ck.expand_grad(grad, shape),
        rng.standard_normal(shape),
        rng,
    )
