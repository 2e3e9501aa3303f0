"""Only for Cython: see searches.pxd."""
