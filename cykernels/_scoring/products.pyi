"""Only for Cython: see products.pxd."""
