"""Only for Cython: see operands.pxd."""
