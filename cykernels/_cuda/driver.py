"""Compiling and launching through CuPy, which is imported at the first call on a GPU."""

import functools
import struct
from array import array
from typing import Any

from .kernels import COMPILER_OPTIONS, Chip, Launch


@functools.cache
def cupy() -> Any:
    try:
        import cupy
    except ImportError as error:
        raise ImportError(
            "cykernels compiles its GPU kernels through CuPy; install cykernels[cuda13] or "
            "cykernels[cuda12], to match your CUDA"
        ) from error
    return cupy


@functools.cache
def chip_of(device: int) -> Chip:
    found = cupy().cuda.runtime.getDeviceProperties(device)
    return Chip(10 * found["major"] + found["minor"], found["sharedMemPerBlockOptin"])


@functools.cache
def _context_of(device: int) -> int:
    with cupy().cuda.Device(device):
        cupy().cuda.runtime.setDevice(device)  # It gives a new thread its context.
        return cupy().cuda.driver.ctxGetCurrent()  # type: ignore[no-any-return]


@functools.cache
def _compiled(device: int, name: str, source: str, uses_shared_memory: bool) -> Any:
    with cupy().cuda.Device(device):
        kernel = cupy().RawKernel(source, name, COMPILER_OPTIONS)
        kernel.compile()
        if uses_shared_memory:
            most = chip_of(device).shared_bytes - kernel.shared_size_bytes
            kernel.max_dynamic_shared_size_bytes = most
        return kernel.kernel


class Launcher:
    """A launch that is compiled and packed, and lacks only the stream and the addresses."""

    def __init__(self, launch: Launch, device: int) -> None:
        self._function = _compiled(device, launch.kernel, launch.source(), launch.shared_bytes > 0)
        self._geometry = (launch.blocks, 1, 1, launch.threads, 1, 1, launch.shared_bytes)
        packed = (
            struct.pack("d", word) if isinstance(word, float) else struct.pack("Q", word % 2**64)
            for word in launch.words
        )
        self._words = array("Q", b"".join(packed))
        self._context = _context_of(device)
        self._driver = cupy().cuda.driver

    def __call__(self, stream: int, *addresses: int) -> None:
        if self._driver.ctxGetCurrent() != self._context:
            self._call_from_elsewhere(stream, addresses)
            return
        # The driver takes a list of pointers to the parameters. The only one points at the struct,
        # which follows it here.
        words = array("Q", (0, *addresses)) + self._words
        parameters = words.buffer_info()[0]
        words[0] = parameters + words.itemsize
        self._driver.launchKernel(self._function.ptr, *self._geometry, stream, parameters, 0)

    def _call_from_elsewhere(self, stream: int, addresses: tuple[int, ...]) -> None:
        """For a thread that is on another device, or has not used CUDA yet."""
        previous = self._driver.ctxGetCurrent()
        self._driver.ctxSetCurrent(self._context)
        try:
            self(stream, *addresses)
        finally:
            if previous:
                self._driver.ctxSetCurrent(previous)
