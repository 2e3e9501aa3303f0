"""The one source of test arrays: their values, sizes, dtypes and awkward layouts."""

import ctypes
import math
import mmap
import sys

import numpy as np
from ml_dtypes import bfloat16

from cykernels import QuantizedTable, quantize
from cykernels._block_reference import BLOCKS

FLOATS = [np.dtype(t) for t in (np.float16, bfloat16, np.float32, np.float64)]
INTEGERS = [np.dtype(t) for t in ("i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8")]
STORED = [*FLOATS, "8 bits", "4 bits"]  # The types of a table.
K_FORMATS = ["Q4_K", "Q5_K", "Q6_K"]
BLOCK_FORMATS = ["Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1", *K_FORMATS]
# Every element size with a fast path, and some without.
MOVABLE = [*FLOATS, *map(np.dtype, ("?", "i1", "i8", "c8", "c16", "S3", "U5", "M8[s]", "i2,f4"))]

# Around every vector width and tile edge, then a vocabulary, then a row that threads share.
SHORT = range(1, 71)
EDGES = [edge + step for edge in (128, 1024, 2048, 4096) for step in (-1, 0, 1)]
LENGTHS = [*SHORT, *EDGES, 8193, 50257, 300_000]
INNER_SIZES = [2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 127, 129, 256, 300]
WIDTHS = [*SHORT, 96, 127, 128, 129, 255, 256, 257, 300, 768, 1025, 4097]


def normal(rng, shape, dtype=np.float32, spread=1.0):
    """Return normal numbers, rounded to ``dtype``."""
    values = np.asarray(rng.standard_normal(shape) * spread)
    return (np.abs(values) if np.dtype(dtype).kind == "u" else values).astype(dtype)


def stored_as(table, stored):
    """Return a table in one of the `STORED` types."""
    return quantize(table, int(stored[0])) if isinstance(stored, str) else table.astype(stored)


def random_blocks(rng, shape, format):
    """Return a table of random bytes, but for scales of either sign that keep its values near 1."""
    n_values, fields = BLOCKS[format]
    size = np.dtype(fields).itemsize
    data = rng.integers(0, 256, (shape[0], shape[1] // n_values * size), np.uint8)
    blocks, spread = data.reshape(-1).view(fields), 0.05 if n_values == 32 else 5e-4
    for name in [name for name, kind, _ in fields if kind == "f2"]:
        blocks[name] = normal(rng, blocks[name].shape, spread=spread)
    return QuantizedTable(data, format=format)


def noise(rng, shape, dtype):
    """Return random bits, signalling NaNs among them, which a copy through a float would change."""
    dtype = np.dtype(dtype)
    if dtype.kind in "bU":
        return rng.integers(0, 2 if dtype.kind == "b" else 99999, shape).astype(dtype)
    data = bytearray(rng.bytes(math.prod(shape) * dtype.itemsize))
    return np.ndarray(shape, dtype, data)


def scribble(array):
    """Overwrite an array with a pattern that no test expects as a result, and return it."""
    array[...] = np.ndarray((), array.dtype, b"\x5a" * array.itemsize)
    return array


def _holding(view, a):
    view[...] = a
    return view


def _blank(shape, dtype, order="C"):
    return scribble(np.empty(shape, dtype, order))


def at_offset(a, offset):
    """Return a copy that starts ``offset`` bytes past a cache line."""
    buffer = _blank(a.nbytes + offset + 128, np.uint8)
    return _holding(np.ndarray(a.shape, a.dtype, buffer, -buffer.ctypes.data % 64 + offset), a)


def strided(a):
    """Return a copy with a gap after each element."""
    return _holding(_blank((*a.shape, 2), a.dtype)[..., 0], a)


def padded(a):
    """Return a copy with a gap around each contiguous row, like ``w[:, 1:-2]``."""
    if a.ndim == 0:
        return a.copy()
    return _holding(_blank((*a.shape[:-1], a.shape[-1] + 3), a.dtype)[..., 1:-2], a)


def backwards(a):
    """Return a copy whose every stride is negative."""
    return _holding(_blank(a.shape, a.dtype)[(*[slice(None, None, -1)] * a.ndim, ...)], a)


def fortran(a):
    return _holding(_blank(a.shape, a.dtype, "F"), a)


def unaligned(a):
    return at_offset(a, 1)


def record_field(a):
    """Return a copy whose strides are not multiples of its element size."""
    return _holding(np.zeros(a.shape, [("value", a.dtype), ("tag", "u1")])["value"], a)


def swapped(a):
    return a.copy() if a.dtype == bfloat16 else a.astype(a.dtype.newbyteorder())


def read_only(a):
    a = a.copy()
    a.flags.writeable = False
    return a


def repeated_rows(a):
    """Broadcast the first row. Like `repeated_columns`, this changes the values."""
    return np.broadcast_to(a[:1] if a.ndim else a, a.shape)


def repeated_columns(a):
    return np.broadcast_to(a[..., :1] if a.ndim else a, a.shape)


WRITABLE_LAYOUTS = [strided, padded, backwards, fortran, unaligned, record_field, swapped]
BROADCAST_LAYOUTS = [repeated_rows, repeated_columns]
LAYOUTS = [*WRITABLE_LAYOUTS, read_only, *BROADCAST_LAYOUTS]
OUT_LAYOUTS = [np.copy, *(layout for layout in WRITABLE_LAYOUTS if layout is not swapped)]


def overlapping(a, shape, dtype, shift):
    """Return a copy of ``a``, and an output that starts ``shift`` elements after it does."""
    lead = 16 * abs(shift)
    buffer = np.zeros(2 * lead + a.nbytes + math.prod(shape) * dtype.itemsize, np.uint8)
    out = np.ndarray(shape, dtype, buffer, lead + shift * min(dtype.itemsize, 16))
    return _holding(np.ndarray(a.shape, a.dtype, buffer, lead), a), out


def _forbid(address, size):
    if sys.platform == "win32":
        no_access, previous = 1, ctypes.c_ulong()
        assert ctypes.windll.kernel32.VirtualProtect(
            address, size, no_access, ctypes.byref(previous)
        )
    else:
        assert ctypes.pythonapi.mprotect(address, size, 0) == 0


def fenced(a, side):
    """Return a copy whose "start" or "end" touches a page that can be neither read nor written."""
    page = mmap.PAGESIZE
    room = -(-a.nbytes // page) * page
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
    for fence in (0, page + room):
        _forbid(ctypes.c_void_p(memory.ctypes.data + fence), ctypes.c_size_t(page))
    offset = page if side == "start" else page + room - a.nbytes
    return _holding(np.ndarray(a.shape, a.dtype, memory, offset), a)


class Tensor:
    """Another library's CPU tensor, which offers its shape and DLPack and nothing else."""

    def __init__(self, array):
        self._array, self.shape = array, array.shape

    def __dlpack__(self, **options):
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self._array.__dlpack_device__()
