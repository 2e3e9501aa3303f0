"""How many threads, which SIMD target, and where results live."""

from . import host  # It looks for an inherited OpenMP, so it must load before ours does.

__all__ = ["host"]
