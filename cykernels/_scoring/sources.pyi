"""Only for Cython: see sources.pxd."""
