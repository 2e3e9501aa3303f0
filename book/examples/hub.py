"""A model's files, from the Hugging Face hub or from a folder."""

import json
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401 (with it, safetensors can read bfloat16)
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from tokenizers import Tokenizer


def fetch(model: str, file: str) -> Path:
    return Path(model, file) if Path(model).is_dir() else Path(hf_hub_download(model, file))


def read_json(model: str, file: str) -> Any:
    return json.loads(fetch(model, file).read_bytes())


def read_weights(model: str, prefix: str) -> dict[str, Any]:
    """By their names, less the `prefix`."""
    weights = load_file(fetch(model, "model.safetensors"))
    return {name.removeprefix(prefix): array for name, array in weights.items()}


def read_tokenizer(model: str) -> Any:
    """One that neither pads nor truncates."""
    settings = read_json(model, "tokenizer.json") | {"padding": None, "truncation": None}
    tokenizer = Tokenizer.from_str(json.dumps(settings))
    # From version 1 on it must be compiled, but transformers installs an earlier one.
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer


def require(settings: dict[str, Any], **implemented: object) -> None:
    """Refuse a model that has another value for one of these, since it would run wrongly."""
    for name, value in implemented.items():
        if settings.get(name) not in (value, None):
            raise ValueError(f"{name} is {settings[name]!r}, but only {value!r} is implemented")
