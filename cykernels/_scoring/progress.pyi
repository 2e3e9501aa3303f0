"""Only for Cython: see progress.pxd."""
