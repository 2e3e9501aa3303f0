import numpy as np
import pytest
from arrays import FLOATS
from harness import check, raises
from ml_dtypes import finfo
from numpy.testing import assert_allclose, assert_array_equal

import cykernels as ck

every_function = pytest.mark.parametrize(
    ("function", "options"), [(ck.gelu, {}), (ck.gelu, {"approximate": "tanh"}), (ck.silu, {})]
)


@every_function
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_the_whole_range(function, options, dtype):
    small = np.geomspace(float(finfo(dtype).tiny), 1, 500)
    x = np.concatenate([np.linspace(-40, 10, 20_001), np.linspace(-800, 800, 3001), small, -small])
    check(function, x.astype(dtype), **options)


@every_function
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_the_ends(function, options, dtype):
    top = float(finfo(dtype).max)
    y = check(function, np.array([-np.inf, -top, 0, top, np.inf, np.nan], dtype), **options)
    assert_array_equal(y.astype(float), [0, 0, 0, top, np.inf, np.nan])


def test_known_values_in_the_negative_tail():
    assert_allclose(ck.gelu(np.float32([-6, -12])), [-5.9195259e-9, -2.1317785e-32], rtol=1e-6)
    assert_allclose(ck.silu(np.float32(-60)), -5.2539065e-25, rtol=1e-6)


def test_an_unknown_approximation():
    for approximate in ("sigmoid", True):
        with raises(ValueError, "gelu", "approximate", "tanh"):
            ck.gelu(1.0, approximate=approximate)
