"""Only for Cython: see filters.pxd."""
