"""A Llama's files, safetensors or GGUF, and the options by which a program chooses them."""

import argparse
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import gguf
import hub
import numpy as np
from llama import Llama
from ml_dtypes import bfloat16

import cykernels as ck

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
FORMATS = {"Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q4_K", "Q5_K", "Q6_K"}
KNOWN_WEIGHTS = (
    r"token_embd|output|output_norm|blk\.\d+\.(attn_([qkv]|norm|output)|ffn_(norm|gate|up|down))"
)


def from_safetensors(model: str) -> Llama:
    config = hub.read_json(model, "config.json")
    hub.require(config, model_type="llama", hidden_act="silu", partial_rotary_factor=1)
    rope = config | (config.get("rope_parameters") or {})
    hub.require(rope, rope_scaling=None, rope_type="default", rope_interleaved=False)
    n_layers, n_heads = config["num_hidden_layers"], config["num_attention_heads"]
    width = config.get("head_dim") or config["hidden_size"] // n_heads
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, n_layers)
    weights = {
        names.get_name(name, [".weight"]) or name: array
        for name, array in hub.read_weights(model, "").items()
    }
    return Llama(
        checked(weights),
        n_layers,
        n_key_heads=config.get("num_key_value_heads") or n_heads,
        head_width=width,
        context=config["max_position_embeddings"],
        eps=config["rms_norm_eps"],
        frequencies=rope.get("rope_theta", 1e4) ** -(np.arange(0, width, 2) / width),
        interleaved=False,
    )


def from_gguf(path: str) -> Llama:
    """The tables stay in the mapped file."""
    reader = gguf.GGUFReader(path)
    config = {
        name.removeprefix("llama."): field.contents()
        for name, field in reader.fields.items()
        if not name.startswith("tokenizer.")
    }
    hub.require(config, **{"general.architecture": "llama", "rope.scaling.type": "none"})
    hub.require(config, **{"rope.scale_linear": 1, "split.count": 1})
    weights = {tensor.name: read_tensor(tensor) for tensor in reader.tensors}
    n_heads = config["attention.head_count"]
    width = config.get("attention.key_length", config["embedding_length"] // n_heads)
    turned = config.get("rope.dimension_count", width)
    frequencies = config.get("rope.freq_base", 1e4) ** -(np.arange(0, turned, 2) / turned)
    frequencies /= weights.pop("rope_freqs.weight", 1)
    return Llama(
        checked(weights),
        config["block_count"],
        n_key_heads=config.get("attention.head_count_kv", n_heads),
        head_width=width,
        context=config["context_length"],
        eps=config["attention.layer_norm_rms_epsilon"],
        frequencies=frequencies,
        interleaved=True,
    )


def read_tensor(tensor: Any) -> Any:
    kind, data = tensor.tensor_type.name, np.asarray(tensor.data)
    if kind in FORMATS and data.ndim == 2:
        return ck.QuantizedTable(data, format=kind)
    if kind == "BF16":  # It arrives as bytes.
        return data.view(bfloat16)
    return gguf.dequantize(data, tensor.tensor_type) if data.dtype == np.uint8 else data


def write_gguf(model: Llama, path: Path) -> None:
    """For a model that came from safetensors. The file has no tokeniser."""
    w, writer = model.weights, gguf.GGUFWriter(path, "llama")
    settings = {
        "tokenizer_model": "none",
        "vocab_size": w["token_embd"].shape[0],
        "embedding_length": w["token_embd"].shape[1],
        "feed_forward_length": w["blk.0.ffn_up"].shape[0],
        "block_count": model.n_layers,
        "head_count": w["blk.0.attn_q"].shape[0] // model.head_width,
        "head_count_kv": model.n_key_heads,
        "key_length": model.head_width,
        "value_length": model.head_width,
        "context_length": model.context,
        "layer_norm_rms_eps": model.eps,
        "rope_freq_base": model.frequencies[1] ** (-model.head_width / 2),
    }
    for name, value in settings.items():
        getattr(writer, f"add_{name}")(value)
    for name, table in w.items():
        data, kind = table, None
        if isinstance(table, ck.QuantizedTable):
            data, kind = table.data, gguf.GGMLQuantizationType[table.format]
        if name.endswith(("attn_q", "attn_k")):  # GGUF has each rotary pair in neighbouring rows.
            halves = data.reshape(-1, 2, model.head_width // 2, data.shape[1])
            data = halves.swapaxes(1, 2).reshape(data.shape)
        writer.add_tensor(f"{name}.weight", data, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def checked(weights: dict[str, Any]) -> dict[str, Any]:
    """A weight that the model would not use, such as a bias, means another design."""
    weights = {name.removesuffix(".weight"): array for name, array in weights.items()}
    for name in weights:
        if not re.fullmatch(KNOWN_WEIGHTS, name):
            raise ValueError(f"the model has the weight {name}, whose use is not implemented")
    return weights


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", default=MODEL, help="a name on the hub, or a folder")
    parser.add_argument("--gguf", help="a file with that model's weights, to use in their place")
    parser.add_argument("--check", action="store_true", help="compare with transformers")


def read_variants(options: argparse.Namespace) -> dict[str, Llama]:
    """The model in each form that a program compares. The first is the most exact."""
    if options.gguf:
        return {"the GGUF file": from_gguf(options.gguf)}
    stored = from_safetensors(options.model)
    in_8_bits = stored.converted("Q8_0")
    return {
        "float32": stored.converted("float32"),
        "as stored": stored,
        "Q8_0, x_bits=16": replace(in_8_bits, x_bits=16),
        "Q8_0": in_8_bits,
        "Q4_0": stored.converted("Q4_0"),
    }
