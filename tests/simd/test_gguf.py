"""Agreement with the gguf package and, with `pytest -m peers`, with ggml itself."""

from pathlib import Path

import numpy as np
import pytest
from arrays import BLOCK_FORMATS, K_FORMATS, normal, random_blocks
from harness import assert_same_bits, check
from numpy.testing import assert_array_equal
from pytest import importorskip

import cykernels as ck
from cykernels import reference


@pytest.fixture
def gguf():
    return importorskip("gguf")


@pytest.mark.parametrize("format", BLOCK_FORMATS)
def test_decoding(gguf, rng, setting, format):
    table = random_blocks(rng, (50, 512), format)
    want = gguf.dequantize(table.data, gguf.GGMLQuantizationType[format])
    assert_same_bits(table.dequantize(), want)
    assert_same_bits(reference.dequantize(table.data, format=format).astype(np.float32), want)


@pytest.mark.parametrize("format", BLOCK_FORMATS[:5])
def test_encoding_gives_the_same_bytes(gguf, rng, setting, format):
    spreads, centres = 10 ** rng.uniform(-12, 3, (500, 1)), rng.choice([0, 1, -300.1], (500, 1))
    weight = (normal(rng, (500, 96)) * spreads + centres).astype(np.float32)
    weight[:100] = rng.integers(-16, 17, (100, 96)) / 2  # Ties, and extremes of both signs.
    weight[0], weight[1], weight[2] = 0, -0.0, 0.3
    want = gguf.quantize(weight, gguf.GGMLQuantizationType[format])
    assert_array_equal(ck.quantize(weight, format=format).data, want, strict=True)


def test_the_tensors_of_a_file_are_used_in_place(gguf, rng, tmp_path):
    writer, x = gguf.GGUFWriter(tmp_path / "model.gguf", "llama"), normal(rng, (2, 512))
    for format in BLOCK_FORMATS:
        data = ck.quantize(normal(rng, (20, 512)), format=format).data
        writer.add_tensor(format, data, raw_dtype=gguf.GGMLQuantizationType[format])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    tensors = gguf.GGUFReader(tmp_path / "model.gguf").tensors
    assert [tensor.name for tensor in tensors] == BLOCK_FORMATS
    for tensor in tensors:
        table = ck.QuantizedTable(tensor.data, format=tensor.tensor_type.name)
        assert np.shares_memory(table.data, tensor.data)
        assert_same_bits(table.dequantize(), gguf.dequantize(tensor.data, tensor.tensor_type))
        check(ck.linear, x, table)
        check(ck.search, x, table, 3)
        check(ck.embedding_bag, [[1, 19, 4]], table)
        check(ck.linear_cross_entropy, x / 9, table, [0, 19])


def test_the_books_recipe_reads_every_type_of_tensor(gguf, rng, tmp_path):
    text = (Path(__file__).parents[2] / "book/recipes.md").read_text()
    cell = next(each for each in text.split("```") if "def read_tensor" in each)
    exec(cell.removeprefix("{code-cell}"), names := {"ck": ck})
    writer, weight = gguf.GGUFWriter(tmp_path / "model.gguf", "llama"), normal(rng, (2, 4, 256))
    for kind in ["F32", "F16", "BF16", "Q8_0", "Q5_1", "TQ2_0"]:
        kind = gguf.GGMLQuantizationType[kind]
        for values in (weight, weight[0]):
            data = gguf.quantize(values, kind)
            writer.add_tensor(f"{kind.name}.{values.ndim}", data, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    for tensor in gguf.GGUFReader(tmp_path / "model.gguf").tensors:
        got, want = names["read_tensor"](tensor), gguf.dequantize(tensor.data, tensor.tensor_type)
        table, rows = (got[1], want[1]) if want.ndim == 3 else (got, want)
        assert_array_equal(ck.embedding([3, 0], table, dtype=np.float32), rows[[3, 0]])


TABLES = {
    "normal": lambda rng, shape: rng.normal(0, 0.02, shape),
    "uniform": lambda rng, shape: rng.uniform(-1, 1, shape),
    "heavy tails": lambda rng, shape: rng.standard_t(2, shape),
    "uneven columns": lambda rng, shape: rng.normal(0, rng.lognormal(0, 1.5, shape[1]), shape),
    "positive": lambda rng, shape: rng.exponential(1, shape),
    "skewed": lambda rng, shape: rng.lognormal(0, 1, shape),
    "rectified": lambda rng, shape: rng.normal(0, 1, shape).clip(0),
    "two clusters": lambda rng, shape: rng.normal(rng.choice([-1, 1], shape), 0.05),
    "outliers": lambda rng, shape: rng.normal(0, np.where(rng.random(shape) < 0.01, 50, 1)),
    "constant rows": lambda rng, shape: rng.normal(0, 1, (shape[0], 1)) * np.ones(shape),
    "far offset": lambda rng, shape: rng.normal(100, 1, shape),
    "offset": lambda rng, shape: rng.normal(5, 1, shape),
    "negative offset": lambda rng, shape: rng.normal(-50, 1, shape),
    "sparse": lambda rng, shape: rng.normal(0, 1, shape) * (rng.random(shape) < 0.1),
    "few values": lambda rng, shape: rng.integers(-3, 4, shape),
    "signs": lambda rng, shape: rng.choice([-1, 1], shape),
    "subnormal scales": lambda rng, shape: rng.normal(0, 1e-4, shape),
}


@pytest.mark.peers
@pytest.mark.parametrize("format", K_FORMATS)
@pytest.mark.parametrize("kind", TABLES)
def test_the_error_is_no_more_than_ggmls(rng, format, kind):
    ggml, weight = importorskip("ggml"), TABLES[kind](rng, (200, 1024)).astype(np.float32)
    ours = ck.quantize(weight, format=format)
    theirs = ck.QuantizedTable(np.zeros_like(ours.data), format=format)
    source = np.ctypeslib.as_ctypes(weight.ravel())
    number = getattr(ggml, f"GGML_TYPE_{format}")
    ggml.ggml_quantize_chunk(number, source, theirs.data.ctypes.data, 0, *weight.shape, None)
    our_error, their_error = (np.linalg.norm(t.dequantize() - weight) for t in (ours, theirs))
    assert their_error < 0.2 * np.linalg.norm(weight)
    assert our_error <= 1.03 * their_error
