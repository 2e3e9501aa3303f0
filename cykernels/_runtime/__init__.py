"""How many threads, which SIMD target, and where results live."""

from . import host

# OpenMP reads its settings as it loads, which importing this module makes it do.
with host.brief_spinning():
    from . import threads

__all__ = ["threads"]
