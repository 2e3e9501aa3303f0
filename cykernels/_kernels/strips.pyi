# Only Cython code uses this module: see strips.pxd.
