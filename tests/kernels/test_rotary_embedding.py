import numpy as np
import pytest
from arrays import FLOATS, normal
from harness import check, raises
from ml_dtypes import bfloat16
from numpy.testing import assert_allclose, assert_array_equal

import cykernels as ck

both_pairings = pytest.mark.parametrize("interleaved", [False, True])


def test_which_columns_make_a_pair():
    x, quarter_turn = [1.0, 2, 3, 4, 5], {"frequencies": [np.pi / 2, 0]}
    assert_allclose(check(ck.rotary_embedding, x, 1, **quarter_turn), [-3, 2, 1, 4, 5])
    turned = check(ck.rotary_embedding, x, 1, **quarter_turn, interleaved=True)
    assert_allclose(turned, [-2, 1, 3, 4, 5])


@both_pairings
def test_every_width(rng, interleaved):
    for width in [*range(2, 72, 2), 256, 10_000]:
        check(ck.rotary_embedding, normal(rng, (3, width)), [0, 7, -90], interleaved=interleaved)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_the_angle_of_a_far_position_is_exact(rng, dtype):
    positions = np.int64([*rng.integers(0, 1_600_000, 200), 1_600_001, 2**31, -(2**53), 2**62])
    check(ck.rotary_embedding, normal(rng, (len(positions), 16), dtype), positions)
    check(ck.rotary_embedding, normal(rng, (16,), dtype), np.uint64(2**64 - 1))


def test_neighbouring_positions_differ_in_bfloat16():
    y = check(ck.rotary_embedding, np.array([[1, 0], [1, 0]], bfloat16), [2048, 2049])
    assert_allclose(y[:, 0].astype(float), np.cos([2048, 2049]), atol=0.004)


@both_pairings
@pytest.mark.parametrize("shape", [(150,), (5, 1), (2, 1, 150), (2, 5, 150), (2, 1, 1), ()])
def test_positions_broadcast_along_any_axes(rng, interleaved, shape):
    x, positions = normal(rng, (2, 5, 150, 64)), rng.integers(0, 5000, shape)
    check(ck.rotary_embedding, x, positions, interleaved=interleaved)
    by_token = x.swapaxes(1, 2).copy().swapaxes(1, 2)
    check(ck.rotary_embedding, by_token, positions, interleaved=interleaved)


def test_position_0_changes_nothing(rng):
    x = normal(rng, (4, 64))
    assert_array_equal(check(ck.rotary_embedding, x, 0), x)


@pytest.mark.parametrize(
    ("error", "options", "words"),
    [
        (ValueError, {"x": np.ones((2, 5))}, "must be even"),
        (ValueError, {"x": 1.0, "positions": 0}, "x has shape ()"),
        (ValueError, {"positions": [0, 1, 2]}, "positions has shape (3,)"),
        (ValueError, {"positions": 2**70}, "int64"),
        (TypeError, {"positions": [0.0, 1.0]}, "integer"),
        (ValueError, {"frequencies": [1, 1, 1]}, "2 pairs"),
        (ValueError, {"frequencies": 1.0}, "1-D"),
        (ValueError, {"frequencies": [1, np.nan]}, "frequencies[1] is nan"),
        *((ValueError, {"base": base}, "base") for base in (0, -1, np.nan, np.inf)),
    ],
)
def test_bad_arguments(error, options, words):
    with raises(error, "rotary_embedding", words):
        ck.rotary_embedding(**{"x": np.ones((2, 4)), "positions": [0, 1]} | options)
