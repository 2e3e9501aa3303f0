"""The row-wise formats: quantize, and lookups in its tables."""

import re
from pathlib import Path

import numpy as np
import pytest
from arrays import BLOCK_FORMATS, FLOATS, WIDTHS, normal
from harness import check, raises
from numpy.testing import assert_allclose, assert_array_equal

from cykernels import QuantizedTable, embedding, embedding_bag, quantize, reference

# weight.npy, and what PyTorch's two prepack functions make of it. test_peers.py checks that.
DATA = Path(__file__).parents[1] / "data"

every_depth = pytest.mark.parametrize("bits", [8, 4])


def widths(bits):
    return [width for width in WIDTHS if bits == 8 or width % 2 == 0]


@every_depth
def test_stored_format_has_not_drifted(bits):
    packed = check(quantize, np.load(DATA / "weight.npy"), bits)
    assert_array_equal(packed, np.load(DATA / f"table_{bits}bit.npy"), strict=True)


@every_depth
@pytest.mark.parametrize("mmap_mode", [None, "r"])
def test_stored_table_is_within_half_a_step(bits, mmap_mode):
    weight = np.load(DATA / "weight.npy")
    data = np.load(DATA / f"table_{bits}bit.npy", mmap_mode=mmap_mode)
    table = QuantizedTable(data, bits)
    assert (table.shape, table.bits) == (weight.shape, bits)
    assert np.shares_memory(table.data, data)
    step = np.ptp(weight, axis=1, keepdims=True) / (2**bits - 1)
    rows = check(embedding, np.arange(len(weight)), table)
    assert (abs(rows - weight) <= 0.51 * step + 1e-3 * abs(weight).max(1, keepdims=True)).all()
    check(embedding_bag, [[0, 5, 2], [], [7]], table)


@every_depth
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_bytes_at_every_width(rng, bits, dtype):
    for width in widths(bits)[:: 1 if dtype == np.float32 else 4]:
        check(quantize, normal(rng, (7, width), dtype), bits)


@every_depth
@pytest.mark.parametrize("spread", [1e-30, 1e-8, 1e-6, 1e-3, 1e3])
@pytest.mark.parametrize("centre", [0, 1000.1])
def test_bytes_at_every_magnitude(rng, bits, spread, centre):
    weight = normal(rng, (200, 38), spread=spread) + np.float32(centre)
    weight[-1] += 1  # Or the table as a whole would be too small.
    check(quantize, weight, bits)


@pytest.mark.parametrize("format", ["rowwise8", "rowwise4", *BLOCK_FORMATS])
def test_a_table_is_stored_about_as_well_as_usual_or_refused(rng, format):
    def error(weight):
        values = quantize(weight, format=format).dequantize()
        return np.linalg.norm(values - weight) / np.linalg.norm(weight)

    weight, n_refused = normal(rng, (100, 256), "f8"), 0
    for size in [*np.geomspace(1e-9, 1e-3, 40), 1e-42, 1e-300]:
        try:
            assert error(size * weight) < 3 * error(weight)
        except ValueError as refusal:
            factor = float(re.search(rf"{format} .* multiply weight by (\S+),", str(refusal))[1])
            assert error(size * weight * factor) < 1.2 * error(weight)
            n_refused += 1
    assert 10 < n_refused < 38
    assert not quantize(0 * weight, format=format).dequantize().any()


@every_depth
def test_halves_round_to_even(bits):
    top = 2**bits - 1
    codes = check(quantize, np.float32([[0, top, 0.5, 1.5, 2.5, 3.5]]), bits)
    assert_array_equal(reference.dequantize(codes, bits), [[0, top, 0, 2, 2, 4]])


@every_depth
def test_lookups_at_every_width(rng, bits):
    for width in widths(bits):
        table, ids = quantize(normal(rng, (9, width)), bits), rng.integers(0, 9, (3, 7))
        check(embedding, ids, table, 4)
        check(embedding_bag, ids, table, mode="max")
        check(embedding_bag, ids, table, per_sample_weights=normal(rng, ids.shape), padding_idx=4)


@every_depth
def test_long_bags(rng, bits):
    table = quantize(normal(rng, (300, 22)), bits)
    check(embedding_bag, rng.integers(0, 300, 6000), table, [0, 0, 1, 1026], mode="sum")


@every_depth
@pytest.mark.parametrize("rows", [0, 9])
def test_dequantize(rng, setting, bits, rows):
    table = quantize(normal(rng, (rows, 38)), bits)
    values = table.dequantize()
    assert (values.dtype, values.shape) == (np.float32, (rows, 38))
    assert_allclose(values, reference.dequantize(table.data, bits), rtol=0, atol=1e-6)


@pytest.mark.parametrize(
    ("bits", "pair"),
    [
        *((bits, [0, value]) for bits in (8, 4) for value in (np.nan, np.inf, -np.inf)),
        (8, [-3e38, 3e38]),
        (8, [0, 1e39]),
        (4, [-7e4, 0]),
        (4, [0, 1e6]),
    ],
    ids=str,
)
def test_values_that_the_format_cannot_hold(setting, bits, pair):
    for place in (0, 20, 36):
        weight = np.zeros((5, 38), np.float64 if 1e39 in pair else np.float32)
        weight[3, place : place + 2] = pair
        with raises(ValueError, "quantize", "weight"):
            quantize(weight, bits)


@pytest.mark.parametrize(("shape", "bits"), [((2, 3), 4), ((2, 4), 2), ((4,), 8), ((2, 2, 2), 8)])
def test_bad_shape_or_bits(shape, bits):
    with raises(ValueError, "quantize"):
        quantize(np.ones(shape, np.float32), bits)


@pytest.mark.parametrize(
    ("error", "shape", "dtype", "bits"),
    [
        (ValueError, (2, 7), "u1", 8),
        (ValueError, (2, 3), "u1", 4),
        (ValueError, (12,), "u1", 8),
        (ValueError, (2, 12), "u1", 16),
        (TypeError, (2, 12), "f4", 8),
    ],
)
def test_bad_table_layout(error, shape, dtype, bits):
    with raises(error, "QuantizedTable"):
        QuantizedTable(np.zeros(shape, dtype), bits)
