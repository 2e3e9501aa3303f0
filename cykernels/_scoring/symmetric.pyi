"""Only for Cython: see symmetric.pxd."""
