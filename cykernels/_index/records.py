"""A file of `.npy` records, each of which starts at a multiple of 64 bytes."""

from __future__ import annotations

import math
import mmap
import os
from collections.abc import Iterable
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from .._inputs.arguments import Array, DType
from .._runtime.arrays import empty
from .chunks import slices

ALIGNMENT = 64  # NumPy pads a record's header to a multiple of it too.


def write_record(
    file: IO[bytes], dtype: DType, shape: tuple[int, ...], parts: Iterable[Array]
) -> None:
    """`parts` hold the array between them."""
    file.write(bytes(-file.tell() % ALIGNMENT))
    npy.write_array_header_1_0(file, {"descr": dtype.str, "fortran_order": False, "shape": shape})
    for part in parts:
        data = np.ascontiguousarray(part, dtype).reshape(-1).view(np.uint8)
        for each in slices(len(data), 1):
            file.write(data[each].data)


def read_record(file: Any, mapping: mmap.mmap | None, max_bytes: float = math.inf) -> Array:
    """The next array: a view of the file's `mapping`, or else a copy. It raises ValueError."""
    file.seek(-file.tell() % ALIGNMENT, os.SEEK_CUR)
    try:
        npy.read_magic(file)
        shape, is_fortran, dtype = npy.read_array_header_1_0(file)
    except OSError:
        raise
    except Exception:  # Parsing a damaged header raises many kinds.
        raise ValueError("it has no .npy record where one should start") from None
    start, n_bytes = file.tell(), math.prod(shape) * dtype.itemsize
    is_plain = dtype.kind in "biufSV" and not (dtype.hasobject or dtype.shape or is_fortran)
    if not is_plain or start % ALIGNMENT or not all(0 <= size < 2**48 for size in shape):
        raise ValueError("it has a .npy record of another kind")
    if start + n_bytes > os.fstat(file.fileno()).st_size:
        raise ValueError("it is cut short")
    if n_bytes > max_bytes:
        raise ValueError("SearchIndex.save did not write it")
    if mapping is not None:
        data = np.frombuffer(mapping, np.uint8, n_bytes, start)
        file.seek(n_bytes, os.SEEK_CUR)
    else:
        data = empty((n_bytes,), np.dtype(np.uint8))
        if sum(file.readinto(data[each]) for each in slices(n_bytes, 1)) < n_bytes:
            raise ValueError("it is cut short")
    return data.view(dtype).reshape(shape)
