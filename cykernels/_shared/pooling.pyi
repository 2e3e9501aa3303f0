"""Only for Cython: see pooling.pxd."""
