import numpy as np
import pytest
from arrays import FLOATS, SHORT, normal
from harness import check, raises
from ml_dtypes import finfo
from numpy.testing import assert_allclose, assert_array_equal

import cykernels as ck

both = pytest.mark.parametrize("norm", [ck.layer_norm, ck.rms_norm])
every_float = pytest.mark.parametrize("dtype", FLOATS, ids=str)


@both
def test_every_short_width_and_some_long_ones(rng, norm):
    for width in [*SHORT, 2048, 2049, 300_000]:
        check(norm, normal(rng, (2, width)) + 3, normal(rng, (width,), np.float16))


@both
@every_float
def test_no_finite_row_overflows_or_underflows(norm, dtype):
    info = finfo(dtype)
    for size in (info.max, 300, info.tiny, info.smallest_subnormal):
        x = np.resize(np.array([size, -size], dtype), 40)
        assert_allclose(norm(x, eps=0).astype(float), np.resize([1, -1], 40), rtol=1e-6)


@both
@pytest.mark.parametrize("eps", [1e-300, 1e-60, 1e-38, 1e38, 1e80, 1e300])
def test_an_eps_beyond_the_range_of_float32(rng, norm, eps):
    check(norm, np.float32(rng.standard_normal((3, 9)) * [[1e-30], [1], [1e37]]), eps=eps)


@every_float
@pytest.mark.parametrize("eps", [0, 1e-5])
def test_a_constant_row_normalises_to_zeros(dtype, eps):
    x = np.array([[0], [0.1], [-777.7], [finfo(dtype).max]], dtype).repeat(3001, 1)
    assert not check(ck.layer_norm, x, eps=eps).any()
    assert not check(ck.rms_norm, x[0], eps=eps).any()


def test_a_large_common_offset(rng):
    assert_allclose(check(ck.layer_norm, np.float32([1e6, 1e6 + 1])), [-1, 1], rtol=1e-4)
    check(ck.layer_norm, normal(rng, (4, 1000)) + np.float32(1e6))
    check(ck.layer_norm, normal(rng, (4, 1000), float) + 1e14)


@both
def test_a_row_that_is_not_finite_spoils_no_other(norm):
    y = check(norm, np.float32([[1, np.nan], [np.inf, 1], [-2, 2]]), eps=0)
    assert np.isnan(y[0]).all()
    assert np.isnan(y[1, 0])
    assert_array_equal(y[2], [-1, 1])


@both
@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"x": 1.0}, "x has shape ()"),
        ({"weight": [1.0]}, "must have shape (3,)"),
        ({"weight": np.ones((1, 3))}, "must have shape (3,)"),
        *(({"eps": eps}, "eps") for eps in (-1, np.nan, np.inf)),
    ],
)
def test_bad_arguments(norm, options, words):
    with raises(ValueError, norm.__name__, words):
        norm(**{"x": np.ones((2, 3))} | options)


@both
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rounding_does_not_pile_up_along_a_row(norm, dtype):
    for width, large in [(2048, 4104), (2047, 4120), (2048, 9.5e7), (10**6, 0.2)]:
        x = np.full((2, width), 1 if large > 1 else 0.1, dtype)
        x[0, 0] = x[1, 7] = large
        check(norm, x, eps=0)
