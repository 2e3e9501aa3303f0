"""Only for Cython: see reductions.pxd."""
