"""Only for Cython: see dot_products.pxd."""
