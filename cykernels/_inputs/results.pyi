"""Only for Cython: see results.pxd."""
