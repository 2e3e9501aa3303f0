"""A kernel's source text and launch parameters. Nothing here needs a GPU."""

import functools
import re
from pathlib import Path
from typing import NamedTuple

from .arrays import DType

COMPILER_OPTIONS = ("--std=c++17",)


class Chip(NamedTuple):
    capability: int  # 90 for compute capability 9.0
    shared_bytes: int  # The most that a block can ask for.


class Launch(NamedTuple):
    """The kernel takes one struct of 64-bit words: addresses, then `words`."""

    kernel: str  # The name of its function, and of its file.
    constants: dict[str, int | str]
    blocks: int
    threads: int
    words: list[int | float]
    shared_bytes: int = 0

    def source(self) -> str:
        """One text with no includes, since CuPy's disk cache would miss a change to a header."""
        defines = (
            f"#define {name} {value if isinstance(value, str) else int(value)}\n"
            for name, value in self.constants.items()
        )
        return "".join(defines) + _with_headers(f"{self.kernel}.cu")


def type_name(dtype: DType) -> str:
    """What numbers.cuh calls it."""
    if dtype.kind == "V":
        return dtype.type.__name__
    return "boolean" if dtype.kind == "b" else dtype.name


@functools.cache
def _with_headers(filename: str) -> str:
    seen = set()

    def text_of(name: str) -> str:
        if name in seen:
            return ""
        seen.add(name)
        text = Path(__file__).with_name(name).read_text("utf-8")
        text = text.replace("#pragma once", "")
        return re.sub(r'#include "(.+)"', lambda match: text_of(match[1]), text)

    return text_of(filename)
