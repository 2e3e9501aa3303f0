"""Loads a model's tokeniser."""

import json
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer


def load_tokenizer(path: str) -> Any:
    """One that neither pads nor truncates."""
    settings = json.loads(Path(path).read_bytes()) | {"padding": None, "truncation": None}
    tokenizer = Tokenizer.from_str(json.dumps(settings))
    # From version 1 on it must be compiled, but transformers installs an earlier one.
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
