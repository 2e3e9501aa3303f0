"""Threads, the cache of result buffers, and what this build can do."""

import platform
from typing import SupportsIndex

import numpy as np

import cykernels

from .._inputs.arguments import as_integer, as_size
from .._runtime import buffers, dispatch, threads

_MOST_THREADS = 1024  # OpenMP ends the process when it cannot start a thread.


def set_num_threads(n: SupportsIndex) -> None:
    """Let each call use at most `n` threads, from 1 to 1024. Results do not depend on it.

    The setting holds for this process: a forked child starts with one thread, and may call this
    too. A build without OpenMP always uses one thread.
    """
    count = as_integer("set_num_threads", "n", n)
    if not 1 <= count <= _MOST_THREADS:
        raise ValueError(f"set_num_threads: n is {count}; it must lie in [1, {_MOST_THREADS}]")
    threads.request_threads(count)


def get_num_threads() -> int:
    """The most threads that a call may use.

    Until `set_num_threads` is called, this follows CPU affinity, a container's CPU quota,
    ``OMP_NUM_THREADS`` and ``threadpoolctl``.
    """
    return threads.thread_limit()


def set_cache_limit(nbytes: SupportsIndex) -> None:
    """Keep at most `nbytes` of freed result buffers for reuse: 256 MiB at first, 0 for none."""
    buffers.set_limit(as_size("set_cache_limit", "nbytes", nbytes))


def empty_cache() -> None:
    """Return the freed result buffers to the operating system."""
    buffers.release_all()


def show_config() -> None:
    """Print what a bug report needs: versions, the SIMD target, OpenMP, threads and the cache."""
    pauses, paused = threads.backoff_state()
    cached, limit = buffers.cache_state()
    available = ", ".join(dispatch.available_targets())
    print(f"cykernels:   {cykernels.__version__}")
    print(f"Python:      {platform.python_version()} on {platform.system()} {platform.machine()}")
    print(f"NumPy:       {np.__version__}")
    print(f"SIMD target: {dispatch.current_target()} (this CPU has {available})")
    print(f"screen:      {dispatch.current_screen() or 'none'}")
    print(f"OpenMP:      {threads.openmp_runtime()}")
    print(f"threads:     {get_num_threads()}")
    print(f"busy cores:  threads paused {pauses} times{', and are now' if paused else ''}")
    print(f"buffer cache: {cached / 2**20:.1f} of {limit / 2**20:.1f} MiB")
