"""Only for Cython: see list_sorting.pxd."""
