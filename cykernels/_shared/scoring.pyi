"""Only for Cython: see scoring.pxd."""
