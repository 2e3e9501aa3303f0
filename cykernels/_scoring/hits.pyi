"""Only for Cython: see hits.pxd."""
