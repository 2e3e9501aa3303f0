"""The kernels and the book's programs on real models, which this downloads: `pytest -m models`."""

import importlib
import json
import re
import subprocess
import sys
from importlib.util import find_spec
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


@pytest.fixture
def example(monkeypatch):
    """Imports one of the book's programs."""
    for name in ("huggingface_hub", "tokenizers", "safetensors", "gguf"):
        pytest.importorskip(name)
    monkeypatch.syspath_prepend(EXAMPLES)
    return importlib.import_module


def map_tensor(path, name):
    """Map a float32 tensor of a safetensors file: a length, a JSON header, then the data."""
    with open(path, "rb") as file:
        length = int.from_bytes(file.read(8), "little")
        entry = json.loads(file.read(length))[name]
    assert entry["dtype"] == "F32"
    return np.memmap(path, "<f4", "r", 8 + length + entry["data_offsets"][0], tuple(entry["shape"]))


def test_next_token_probabilities_from_a_memory_mapped_table(example):
    torch, hub = pytest.importorskip("torch"), example("hub")
    table = map_tensor(hub.fetch(MODEL, "model.safetensors"), "transformer.wte.weight")
    ids = np.array(hub.read_tokenizer(MODEL).encode(PARAGRAPH).ids)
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


def figures(printed, measure, libraries="NumPy|cykernels"):
    """What each variant of those libraries gave."""
    found = re.findall(rf"(?m)^(?:{libraries}).* {measure} ([\d.]+) in", printed)
    return [float(each) for each in found]


@pytest.mark.parametrize("name", ["sentence-transformers/all-MiniLM-L6-v2", "intfloat/e5-small-v2"])
def test_sentence_vectors_are_those_of_transformers(example, name):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    encoder, texts = example("bert").Encoder(name), [PARAGRAPH, "", "Größe 大", 12 * PARAGRAPH]
    batch = transformers.AutoTokenizer.from_pretrained(name)(
        texts, padding=True, truncation=True, max_length=encoder.max_length, return_tensors="pt"
    )
    with torch.no_grad():
        states = transformers.AutoModel.from_pretrained(name)(**batch).last_hidden_state
    means = (states * batch["attention_mask"][..., None]).sum(1)
    for encoder.takes_mean, theirs in [(True, means), (False, states[:, 0])]:
        theirs = torch.nn.functional.normalize(theirs).numpy()
        assert np.vecdot(encoder.encode(texts), theirs).min() > 0.99999


def test_a_quantized_encoder_keeps_its_vectors(example):
    encoder, texts = example("bert").Encoder, PARAGRAPH.split(",")
    assert np.vecdot(encoder().encode(texts), encoder(format="Q8_0").encode(texts)).min() > 0.998


def test_gpt2s_losses_are_those_of_transformers(example):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    gpt2, ids = example("gpt2"), example("hub").read_tokenizer(MODEL).encode(PARAGRAPH).ids
    model, tokens = transformers.AutoModelForCausalLM.from_pretrained(MODEL), torch.tensor([ids])
    theirs = model(tokens, labels=tokens).loss.item()
    assert gpt2.losses(gpt2.read_weights(), np.array(ids)).mean() == pytest.approx(theirs, rel=1e-5)


def test_the_generation_program_writes_the_greedy_text_of_transformers():
    pytest.importorskip("transformers")
    prompt = ["--prompt", "The United States of", "--tokens", "20", "--top-p", "0"]
    printed = run_program("generate.py", *prompt, "--check")
    assert printed.startswith("The United States of America")
    assert "equals that of the transformers library" in printed


def test_the_perplexity_program_agrees_with_transformers(tmp_path):
    pytest.importorskip("transformers")
    (tmp_path / "text").write_text(3 * PARAGRAPH)
    printed = run_program("perplexity.py", "--text", tmp_path / "text", "--check")
    plain, ours, stored, in_16_bits, small, smallest = figures(printed, "perplexity")
    assert "The transformers library gives" in printed
    assert (ours, stored) == pytest.approx((plain, plain), rel=1e-3)
    assert small == pytest.approx(in_16_bits, rel=0.01)
    assert (small, smallest) == (pytest.approx(plain, rel=0.02), pytest.approx(plain, rel=0.3))
    if find_spec("llama_cpp"):
        theirs = figures(printed, "perplexity", "llama.cpp")
        assert theirs == pytest.approx([small, smallest], rel=0.02)


def test_a_llama_from_a_gguf_file(example, tmp_path):
    files, ids, path = example("llama_files"), np.arange(1000, 1020), tmp_path / "model.gguf"
    model = files.from_safetensors(files.MODEL).converted("Q8_0")
    files.write_gguf(model, path)
    ours, read = (
        m.hidden_states(ids, m.empty_cache(20), 0) for m in (model, files.from_gguf(path))
    )
    assert np.linalg.norm(read - ours) < 0.05 * np.linalg.norm(ours)
    prompt = ["--prompt", "The United States of", "--tokens", "3", "--top-p", "0"]
    assert run_program("generate.py", *prompt, "--gguf", path).startswith(f"{prompt[1]} America")
    model.weights["blk.0.attn_q_norm"] = np.ones(64, np.float32)
    files.write_gguf(model, tmp_path / "other.gguf")
    with pytest.raises(ValueError, match=r"attn_q_norm.*not implemented"):
        files.from_gguf(tmp_path / "other.gguf")


@pytest.mark.parametrize(
    ("reader", "setting"),
    [
        ("llama_files.from_safetensors", {"model_type": "gemma"}),
        ("llama_files.from_safetensors", {"rope_scaling": {"rope_type": "yarn"}}),
        ("llama_files.from_safetensors", {"rope_parameters": {"rope_type": "yarn"}}),
        ("bert.Encoder", {"model_type": "mpnet"}),
        ("bert.Encoder", {"hidden_act": "relu"}),
        ("bert.Encoder", {"position_embedding_type": "relative_key"}),
    ],
)
def test_a_model_refuses_what_it_does_not_implement(example, tmp_path, reader, setting):
    module, function = reader.split(".")
    (tmp_path / "config.json").write_text(json.dumps(setting))
    with pytest.raises(ValueError, match=r"but only .* is implemented"):
        getattr(example(module), function)(str(tmp_path))


def test_the_search_program():
    printed = run_program("search.py", "--packages", "ndimage")
    assert "ndimage.gaussian_" in printed
    assert float(re.search(r"hit rate is (\d\.\d+)", printed)[1]) > 0.8
    assert figures(printed, "recall") == [1, 1]
    assert figures(printed, "least cosine") == pytest.approx([1, 1, 1], abs=0.002)
    assert min(figures(printed, "(?:recall|least cosine)", ".")) > 0.9  # The peers that are there.


def test_the_clusters_program():
    printed = run_program("clusters.py", "--clusters", "100", "--rounds", "5")
    theirs, ours = figures(printed, "inertia", "scikit-learn|cykernels")
    assert 0.95 * theirs < ours < 1.01 * theirs  # Their starts differ, and less is better.


def test_the_word_vectors_program():
    pytest.importorskip("torch")
    printed = run_program("word_vectors.py", "--epochs", "1")
    plain, theirs, ours, half = figures(printed, "loss", "NumPy|PyTorch|cykernels")
    assert plain < 0.8 * 6 * np.log(2)  # That is the loss of guessing.
    assert (ours, theirs) == pytest.approx((plain, plain), rel=1e-3)
    assert half == pytest.approx(ours, rel=0.02)
