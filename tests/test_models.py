"""The kernels on a real model's table, which this downloads: `pytest -m models`."""

import json
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cykernels as ck

pytestmark = pytest.mark.models

EXAMPLES = Path(__file__).parents[1] / "book/examples"
MODEL = "distilbert/distilgpt2"
PARAGRAPH = (
    "The harbour was quiet when the first boats came in. A woman counted the crates on the quay, "
    "wrote each number in a small book, and waited for the market to open. By noon the fish were "
    "sold, the nets were drying in the sun, and the gulls had moved on to the next village."
)


def map_tensor(path, name):
    """Map a float32 tensor of a safetensors file: a length, a JSON header, then the data."""
    with open(path, "rb") as file:
        length = int.from_bytes(file.read(8), "little")
        entry = json.loads(file.read(length))[name]
    assert entry["dtype"] == "F32"
    return np.memmap(path, "<f4", "r", 8 + length + entry["data_offsets"][0], tuple(entry["shape"]))


def test_next_token_probabilities_from_a_memory_mapped_table():
    torch, hub = pytest.importorskip("torch"), pytest.importorskip("huggingface_hub")
    pytest.importorskip("tokenizers")
    load_tokenizer = runpy.run_path(str(EXAMPLES / "tokenizing.py"))["load_tokenizer"]
    table = map_tensor(hub.hf_hub_download(MODEL, "model.safetensors"), "transformer.wte.weight")
    tokenizer = load_tokenizer(hub.hf_hub_download(MODEL, "tokenizer.json"))
    ids = np.array(tokenizer.encode(PARAGRAPH).ids)
    assert table.shape == (50257, 768)
    assert len(ids) > 50

    rows = ck.embedding(ids[:-1], table)
    picked = ck.index_sample(ck.softmax(rows @ table.T), ids[1:, None])

    their_table, their_ids = torch.tensor(table, dtype=torch.float64), torch.tensor(ids)
    their_rows = torch.nn.functional.embedding(their_ids[:-1], their_table)
    theirs = torch.softmax(their_rows @ their_table.T, -1).gather(1, their_ids[1:, None])
    assert_array_equal(rows, their_rows)
    assert_allclose(picked, theirs, rtol=1e-4)  # the float32 matrix product sets this bound


def run_program(script, *options):
    command = [sys.executable, EXAMPLES / script, "--runs", "1", *options]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("script", ["generate.py", "perplexity.py"])
def test_the_books_programs_agree_with_transformers(script):
    pytest.importorskip("transformers")
    assert "transformers library" in run_program(script, "--check")


def figures(printed, measure):
    """What NumPy, cykernels and its quantised tables gave."""
    return [float(each) for each in re.findall(rf"{measure} ([\d.]+) in", printed)]


def test_the_generation_program():
    printed = run_program(
        "generate.py", "--prompt", "The United States of", "--tokens", "3", "--top-p", "0"
    )
    assert printed.startswith("The United States of America")


def test_the_perplexity_program(tmp_path):
    (tmp_path / "text").write_text(PARAGRAPH)
    plain, ours, small, smallest = figures(
        run_program("perplexity.py", "--text", tmp_path / "text"), "perplexity"
    )
    assert 10 < plain < 200
    assert (ours, small) == (pytest.approx(plain, rel=1e-3), pytest.approx(plain, rel=0.05))
    assert smallest == pytest.approx(plain, rel=0.1)


def test_the_search_program():
    plain, ours = figures(run_program("search.py"), "hit rate")
    assert plain > 0.3
    assert ours == pytest.approx(plain, abs=0.005)


def test_the_word_vectors_program():
    pytest.importorskip("torch")
    printed = run_program("word_vectors.py", "--epochs", "1")
    plain, theirs, ours, half = figures(printed, "loss")
    assert plain < 0.8 * 6 * np.log(2)  # That is the loss of guessing.
    assert (ours, theirs) == pytest.approx((plain, plain), rel=1e-3)
    assert half == pytest.approx(ours, rel=0.02)
