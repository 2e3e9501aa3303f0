"""Only for Cython: see tasks.pxd."""
