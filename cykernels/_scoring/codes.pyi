"""Only for Cython: see codes.pxd."""
