"""How many bytes a case must move, and how fast the memory can move them."""

import ctypes
import math
import mmap
import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.calls import Function, Library, Turns
from benchmarks.cases import Case

_CACHE_LINE = 64
STREAM_BYTES = 512 << 20  # Far more than a cache, whatever the case's own size.


@dataclass(frozen=True)
class Traffic:
    read: int
    written: int
    footprint: int  # Bytes that are read twice count once here.

    @property
    def kind(self) -> str:
        """The loop of stream.c that is most like this."""
        if self.read > 4 * self.written:
            return "read"
        return "fill" if self.written > 4 * self.read else "copy"


def traffic(case: Case) -> Traffic | None:
    """The least that any implementation reads and writes, for a call that memory should limit."""
    item = np.dtype(case.dtype).itemsize
    whole, target = math.prod(case.shape) * item, math.prod(case.target) * item
    row, ids = case.shape[-1] * item, math.prod(case.ids)
    line_results = whole // case.shape[case.axis]
    match case.op:
        case "embedding" | "embedding_bag":
            stored = case.shape[-1] * case.bits // 8 + case.bits if case.bits else row
            written = row * (ids if case.op == "embedding" else case.ids[0])
            distinct = min(ids, case.shape[0]) * stored
            return Traffic(ids * (stored + 8), written, distinct + ids * 8 + written)
        case "index_sample":
            read, written = min(whole, ids * _CACHE_LINE) + ids * 8, ids * item
        case "index_sample_grad":
            read, written = ids * (item + 8), whole
        case "embedding_grad":
            read, written = ids * (row + 8), whole
        case "expand":
            read, written = whole, target
        case "expand_grad":
            read, written = target, whole
        case "logsumexp" | "cross_entropy":
            read, written = whole, line_results
        case "top_k":
            read, written = whole, case.k * line_results
        case "softmax_grad":
            read, written = 2 * whole, whole
        case "softmax" | "log_softmax":
            read, written = whole // 2 if case.variant == "causal" else whole, whole
        case "linear" | "search" if ids == 1 and not case.variant:
            read, written = whole, 0
        case _:
            return None
    return Traffic(read, written, read + written)


class Stream(Library):
    """Runs, in place of a case, the loop of stream.c that is like it, over `STREAM_BYTES`."""

    def __init__(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            source, library = Path(__file__).with_name("stream.c"), f"{folder}/stream.so"
            flags = ["-O3", "-march=native", "-fopenmp", "-shared", "-fPIC"]
            subprocess.run([os.environ.get("CC", "cc"), *flags, source, "-o", library], check=True)
            self.loops = ctypes.CDLL(library)
        padded = np.ones(STREAM_BYTES + mmap.PAGESIZE, np.uint8)
        self.data = padded[-padded.ctypes.data % mmap.PAGESIZE :]

    def prepare(self, case: Case) -> tuple[Function, Turns]:
        loop = getattr(self.loops, f"stream_{traffic(case).kind}")
        return loop, [(ctypes.c_void_p(self.data.ctypes.data), ctypes.c_int64(STREAM_BYTES))]
