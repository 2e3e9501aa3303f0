"""Only for Cython: see tiling.pxd."""
