"""Only for Cython: see metrics.pxd."""
