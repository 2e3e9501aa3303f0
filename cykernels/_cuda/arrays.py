"""An array on a GPU, described in NumPy's terms whichever library owns it."""

import functools
import math
from typing import Any, Protocol, final

import numpy as np

DType = np.dtype[Any]
Shape = tuple[int, ...]

WIDEST_ACCESS = 16
MOST_DIMENSIONS = 64  # As in NumPy.


@final
class Layout:
    """All that a launch depends on but the address. It hashes by identity, which is quick."""

    def __init__(self, shape: Shape, strides: Shape, dtype: DType, misalignment: int) -> None:
        self.shape, self.dtype = shape, dtype
        self.strides = tuple(s if n > 1 else 0 for n, s in zip(shape, strides, strict=True))
        self.alignment = math.gcd(misalignment, WIDEST_ACCESS)
        self.size = math.prod(shape)
        self.nbytes = self.size * dtype.itemsize
        steps = [(n, s) for n, s in zip(shape, strides, strict=True) if n > 1 and self.size]
        self.contiguous = not self.size or self.strides == dense_strides(shape, dtype)
        self.repeats = any(not stride for _, stride in steps)
        self.aligned = not math.gcd(misalignment, *self.strides) % math.gcd(dtype.itemsize, 8)
        self.start = sum((n - 1) * s for n, s in steps if s < 0)
        self.end = sum((n - 1) * s for n, s in steps if s > 0) + dtype.itemsize


def dense_strides(shape: Shape, dtype: DType) -> Shape:
    return tuple(
        math.prod(shape[axis + 1 :]) * dtype.itemsize if size > 1 else 0
        for axis, size in enumerate(shape)
    )


@functools.lru_cache(4096)
def dense_layout(shape: Shape, dtype: DType, misalignment: int = 0) -> Layout:
    if len(shape) > MOST_DIMENSIONS or math.prod(filter(None, shape)) * dtype.itemsize >= 2**62:
        raise MemoryError  # The libraries' own arithmetic would overflow.
    return Layout(shape, dense_strides(shape, dtype), dtype, misalignment)


class Library(Protocol):
    """What CuPy and PyTorch each do in their own way."""

    name: str

    def describe(self, op: str, name: str, value: Any) -> "DeviceArray | None":
        """None if `value` is not on a GPU."""

    def allocate(self, shape: Shape, dtype: DType, device: int) -> tuple[Any, int]:
        """A new C-ordered array and its address, or a MemoryError."""

    def current_stream(self, device: int) -> int: ...

    def numpy_dtype(self, dtype: Any) -> Any:
        """NumPy's equivalent if `dtype` is one of the library's own, or else `dtype`."""

    def note_write(self, value: Any) -> None:
        """Tell the library that an existing array has changed."""


@final
class DeviceArray:
    """It has the attributes of an ndarray that the argument checks read."""

    __slots__ = ("address", "device", "dtype", "layout", "library", "ndim", "owner", "shape")

    def __init__(
        self, owner: Any, library: Library, device: int, address: int, layout: Layout
    ) -> None:
        self.owner = owner
        self.library = library
        self.device = device
        self.address = address
        self.layout = layout
        self.shape = layout.shape
        self.dtype = layout.dtype
        self.ndim = len(layout.shape)

    @property
    def whereabouts(self) -> str:
        return f"a {self.library.name} on GPU {self.device}"

    def new(self, shape: Shape, dtype: DType) -> "DeviceArray":
        """An uninitialised array of the same library, on the same device."""
        layout = dense_layout(shape, dtype)  # CUDA's allocators align to 256 bytes or more.
        owner, address = self.library.allocate(shape, dtype, self.device)
        return DeviceArray(owner, self.library, self.device, address, layout)

    def stream(self) -> int:
        return self.library.current_stream(self.device)

    def may_overlap(self, other: "DeviceArray") -> bool:
        return (
            self.address + self.layout.start < other.address + other.layout.end
            and other.address + other.layout.start < self.address + self.layout.end
        )

    def has_same_places(self, other: "DeviceArray") -> bool:
        mine = self.address, self.dtype, self.layout.strides
        return mine == (other.address, other.dtype, other.layout.strides)
