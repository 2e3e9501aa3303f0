"""Only for Cython: see row_lists.pxd."""
