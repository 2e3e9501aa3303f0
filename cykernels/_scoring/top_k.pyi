"""Only for Cython: see top_k.pxd."""
