"""The vector exp on every float32 in its range. `pytest -m sweep -s` prints the worst errors."""

import numpy as np
import pytest
from harness import TARGETS, Setting

import cykernels

pytestmark = pytest.mark.sweep

EPS, TINY = np.finfo(np.float32).eps, np.finfo(np.float32).smallest_normal
CHUNK = 2**15
GRAD = np.zeros(CHUNK + 1, np.float32)
GRAD[0] = -1


def chunks(first, last):
    """Yield the floats from `first` to `last`, which have one sign, by rising magnitude."""
    start, end = (int(np.float32(x).view(np.uint32)) for x in (first, last))
    for bits in range(start, end + 1, CHUNK):
        yield np.arange(bits, min(bits + CHUNK, end + 1), dtype=np.uint32).view(np.float32)


def vector_exp(x):
    # The gradient is grad - exp(y) * sum(grad), so past the first place it is exp(y) unrounded.
    y = np.concatenate([x[:1], x])
    return cykernels.log_softmax_grad(GRAD[: len(y)], y)[1:]


@pytest.fixture(params=TARGETS, autouse=True)
def target(request):
    with Setting(request.param, 1, False).applied():
        yield request.param


@pytest.mark.parametrize(
    ("first", "last", "bound"), [(-0.0, -1, 2), (-1, -87.33654, 4), (0, 88, 4)]
)
def test_relative_error(target, first, last, bound):
    worst = (0, 0)
    for x in chunks(first, last):
        errors = np.abs(vector_exp(x) / np.exp(x, dtype=np.float64) - 1)
        place = errors.argmax()  # finds NaN too
        assert errors[place] <= bound * EPS, f"at {x[place]}"
        worst = max(worst, (errors[place] / EPS, x[place]))
    print(f"\n{target}, {first} to {last}: {worst[0]:.2f} eps at {worst[1]!s}")


def test_what_would_be_subnormal_is_at_most_that():
    for x in chunks(-87.33655, -np.inf):
        y = vector_exp(x)
        assert y.min() >= 0 and y.max() <= TINY, f"from {x[0]} to {x[-1]}"
        assert not y[x < -87.7].any()
        kept = y != 0
        np.testing.assert_allclose(y[kept], np.exp(x[kept], dtype=np.float64), rtol=5 * EPS)
