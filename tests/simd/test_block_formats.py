"""GGUF's block formats: encoding, decoding, and every op on them. See also test_gguf.py."""

import itertools

import numpy as np
import pytest
from arrays import BLOCK_FORMATS, FLOATS, K_FORMATS, fenced, fortran, normal, padded, random_blocks
from cases import rebuilt
from harness import SETTINGS, TARGETS, Setting, assert_same_bits, check, raises
from numpy import inf, nan
from numpy.testing import assert_array_equal
from oracle import assert_matches, expect

import cykernels as ck
from cykernels import QuantizedTable, linear, quantize, reference

every_format = pytest.mark.parametrize("format", BLOCK_FORMATS)
# The integer products treat the others like one of these, once they are unpacked.
every_kind = pytest.mark.parametrize("format", ["Q4_0", "Q4_K", "Q6_K"])

# Encoding


@every_format
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_encoding(rng, format, dtype):
    check(quantize, normal(rng, (9, 768), dtype), format=format)


@every_format
@pytest.mark.parametrize("spread", [0, 1e-40, 1e-30, 1e-7, 1e-4, 1e3])
@pytest.mark.parametrize("centre", [0, 7.3, -1000.1])
def test_encoding_at_every_magnitude(rng, format, spread, centre):
    weight = normal(rng, (9, 256), spread=spread) + np.float32(centre)
    weight[-1] += 1  # Or the table as a whole would be too small.
    check(quantize, weight, format=format)


@every_format
def test_encoding_ties_and_outliers(rng, format):
    weight = rng.integers(-254, 255, (40, 256)) / 2
    weight[::2, ::32], weight[::4, 5::32], weight[1::4, 7] = 127, -127, 3e4
    check(quantize, weight, format=format)


@pytest.mark.parametrize("format", K_FORMATS)
def test_the_search_for_scales_gains_and_is_the_same_everywhere(rng, format):
    weight = normal(rng, (60, 512))
    table, plain = quantize(weight, format=format), reference.quantize(weight, format=format)
    plain_error = np.linalg.norm(reference.dequantize(plain, format=format) - weight)
    assert np.linalg.norm(table.dequantize() - weight) < 0.94 * plain_error
    for setting in SETTINGS:
        with setting.applied():
            assert_array_equal(quantize(weight, format=format).data, table.data)


@every_format
@pytest.mark.parametrize("value", [nan, inf, -inf, 1e9, -1e9, 3e38, 1e39])
def test_values_that_a_format_cannot_hold(setting, format, value):
    for place in (0, 300, 511):
        weight = np.zeros((5, 512))
        weight[3, place] = value
        with raises(ValueError, "quantize", "row 3", format):
            quantize(weight, format=format)


@pytest.mark.parametrize(
    ("format", "width", "fitting"), [("Q4_K", 384, "Q4_0"), ("Q8_0", 33, "are rowwise8")]
)
def test_a_width_that_does_not_fit(format, width, fitting):
    with raises(ValueError, "quantize", str(width), fitting):
        quantize(np.ones((2, width)), format=format)


@every_format
@pytest.mark.parametrize("shape", [(0, 256), (3, 0)])
def test_empty_tables(format, shape):
    table = quantize(np.ones(shape), format=format)
    assert table.dequantize().shape == table.shape == shape
    assert_array_equal(check(linear, np.ones(shape[1]), table), np.zeros(shape[0]))


# Every op, on any bytes with finite scales


@every_format
@pytest.mark.parametrize("layout", [np.asarray, fortran, lambda data: fenced(data, "end")])
def test_decoding_is_exact(rng, setting, format, layout):
    table = random_blocks(rng, (9, 768), format)
    want = reference.dequantize(table.data, format=format).astype(np.float32)
    assert_same_bits(rebuilt(table, layout).dequantize(), want)


@every_format
def test_lookups_and_bags(rng, format):
    table, ids = random_blocks(rng, (9, 512), format), rng.integers(0, 9, (3, 7))
    check(ck.embedding, ids, table, 4, dtype=np.float64)
    check(ck.lookup_table_v2, ids, table)
    check(ck.embedding_bag, ids, table, mode="max")
    check(ck.embedding_bag, ids, table, per_sample_weights=normal(rng, ids.shape), padding_idx=4)


@every_format
@pytest.mark.parametrize("metric", ["dot", "cosine", "euclidean"])
def test_searches(rng, format, metric):
    table, x = quantize(normal(rng, (300, 256)), format=format), normal(rng, (20, 256))
    index = ck.SearchIndex(table, metric)
    for queries in (x[:1], x[:3], x[:5], x):
        values, rows = check(ck.search, queries, table, 3, metric=metric)
        assert_array_equal(index.search(queries, 3).indices, rows)
    check(ck.search, x, table, 3, metric=metric, candidates=rng.integers(0, 300, (20, 9)))
    check(ck.range_search, x, table, float(np.median(values)), metric=metric)
    check(ck.search, x[:3], rebuilt(table, fortran), 3, metric=metric, mask=np.arange(300) % 9 == 0)
    check(ck.search, None, table[:40], 2, metric=metric)


@every_format
@pytest.mark.parametrize("queries", [1, 20])
def test_the_fused_loss(rng, format, queries):
    table, x = quantize(normal(rng, (300, 256)), format=format), normal(rng, (queries, 256)) / 9
    check(ck.linear_cross_entropy, x, table, rng.integers(0, 300, queries))


@every_kind
def test_rows_that_are_scored_in_chunks(rng, format):
    table, x = random_blocks(rng, (3, 1 << 16), format), normal(rng, (13, 1 << 16))
    for queries in (x[:1], x):
        check(linear, queries, table)
        check(ck.search, queries, table, 2)


# linear, which rounds its queries

both_widths = pytest.mark.parametrize("x_bits", [16, 8])


@every_format
@both_widths
def test_every_number_of_queries(rng, format, x_bits):
    table, bias = random_blocks(rng, (69, 512), format), normal(rng, 69)
    for queries in (*range(1, 10), 11, 12, 13, 27, 49):
        check(linear, normal(rng, (queries, 512)), table, bias, x_bits=x_bits)


@every_format
@pytest.mark.parametrize("queries", [1, 5, 60])
def test_queries_that_fit_in_8_bits_lose_nothing(rng, setting, format, queries):
    # The bound for 8 bits is loose enough to hide a misplaced value. This is not.
    table, x = random_blocks(rng, (300, 768), format), rng.integers(-127, 128, (queries, 48, 16))
    x[:, :, 3] = 127
    x = np.float32(x * 2.0 ** rng.integers(-3, 3, (queries, 24, 1)).repeat(2, 1)).reshape(-1, 768)
    (want,) = expect("linear", x, table)
    assert_matches(linear(x, table, x_bits=8), want)


def test_x_bits_rounds_only_against_a_block_format(rng, setting):
    x, weight = normal(rng, (3, 64)), normal(rng, (70, 64))
    for table in (weight, quantize(weight)):
        assert_same_bits(linear(x, table, x_bits=8), linear(x, table))
    table = quantize(weight, format="Q4_0")
    if setting.target.startswith("avx"):
        assert abs(linear(x, table, x_bits=8) - linear(x, table)).max() > 0.01


def test_x_bits_is_8_or_16():
    for error, x_bits in [(ValueError, 4), (ValueError, 32), (TypeError, 8.0), (TypeError, None)]:
        with raises(error, "linear", "x_bits"):
            linear([1.0], [[1.0]], x_bits=x_bits)


@pytest.mark.parametrize("format", BLOCK_FORMATS[:5])
@pytest.mark.parametrize("side", ["start", "end"])
def test_every_width_and_number_of_rows(rng, format, side):
    for n_blocks, rows in zip((1, 2, 7, 8, 9, 17), (33, 1, 7, 17, 31, 2), strict=True):
        table = random_blocks(rng, (rows, 32 * n_blocks), format)
        table = rebuilt(table, lambda data: fenced(data, side))
        for queries, x_bits in itertools.product((1, 3, 13), (16, 8)):
            check(linear, fenced(normal(rng, (queries, 32 * n_blocks)), side), table, x_bits=x_bits)


@every_kind
@pytest.mark.parametrize("queries", [1, 5, 60])
def test_a_rows_place_and_strides_change_no_bit(rng, setting, format, queries):
    table, x = random_blocks(rng, (1100, 256), format), normal(rng, (queries, 256))
    ids, want = rng.integers(0, 1100, 700), linear(x, table)
    for layout in (padded, fortran):
        assert_array_equal(linear(x, rebuilt(table, layout)), want)
        assert_array_equal(linear(x, rebuilt(table, layout), ids=ids), want[:, ids])
    assert_array_equal(linear(x, table[::-1]), want[:, ::-1])


@every_kind
def test_each_query_against_its_own_ids(rng, format):
    table, x = random_blocks(rng, (2500, 512), format), normal(rng, (15, 512))
    for n_ids in (1, 7, 500):
        check(linear, x, table, normal(rng, 2500), ids=rng.integers(0, 2500, (15, n_ids)))


@every_format
@both_widths
def test_the_largest_sums_of_integers(format, x_bits):
    table = quantize(np.float32([[1] * 256, [-1] * 256, [1, -1] * 128]), format=format)
    x = np.float32([[1] * 256, [-1] * 256, [-1, 1] * 128])
    for queries in (x, x[0], x[1]):
        check(linear, queries, table, x_bits=x_bits)


@every_kind
@pytest.mark.parametrize("size", [0, 1e-42, 1e-33, 1e-25, 1e25, 1e33, inf, nan])
@pytest.mark.parametrize("columns", [slice(None), slice(32, 64), slice(70, 71)], ids=str)
def test_a_query_of_any_size(rng, format, size, columns):
    x, table = normal(rng, (2, 256)), quantize(normal(rng, (9, 256)) / 1000, format=format)
    x[1, columns] *= np.float32(size)
    check(linear, x, table)
    check(linear, x[1], table)
    check(linear, x, table, x_bits=8)


def test_an_outlier_costs_only_its_own_block_precision(rng):
    weight, x = normal(rng, (9, 64)), normal(rng, 64)
    weight[:, :32], x[0] = 0, 1e9
    table = quantize(weight, format="Q8_0")
    assert abs(linear(x, table) - table.dequantize()[:, 32:] @ x[32:]).max() < 1e-3


@every_format
@pytest.mark.parametrize("target", [each for each in TARGETS if each in ("avx512", "avxvnni")])
@pytest.mark.parametrize("n_queries", [1, 7, 64])
def test_vnni_and_avx2_give_the_same_bits(rng, format, target, n_queries):
    # Without VNNI, the avx512 target runs AVX2's loops, and must still agree with other CPUs.
    x, table = normal(rng, (n_queries, 256)), quantize(normal(rng, (600, 256)), format=format)
    for x_bits in (16, 8) if format.startswith("Q4") else (16,):
        with Setting("avx2", 1, False).applied():
            want = linear(x, table, x_bits=x_bits)
        with Setting(target, 1, False).applied():
            assert_same_bits(linear(x, table, x_bits=x_bits), want)


def test_data_must_be_whole_blocks():
    with raises(ValueError, "QuantizedTable", "Q4_K", "144"):
        QuantizedTable(np.zeros((2, 210), np.uint8), format="Q4_K")
