"""Only for Cython: see engine.pxd."""
